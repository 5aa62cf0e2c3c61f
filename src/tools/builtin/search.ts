// `grep` and `glob`, which both run ripgrep.

import fs from 'node:fs';
import path from 'node:path';
import type { Sandbox } from '../../exec/sandbox/sandbox.ts';
import type { Folders } from '../../workspace/layout.ts';
import { isStillReal } from '../../workspace/paths.ts';
import { resolveInWorkdir } from '../../workspace/workspace.ts';
import type { Tool } from '../tool.ts';
import { defineTool } from './define.ts';
import { ripgrep, type SearchContext, type SearchInput } from './ripgrep.ts';

const MAX_FILES = 200;

const IGNORED =
  'What git ignores (even a tracked file), .git and node_modules are left out. Set `include_ignored` to search them.';

const ONE_LINE =
  'Each line is searched alone, so \\n and \\r match no line end. Use ^ and $, or a command to search across lines.';

const BRACKETS = 'In a glob, [id] is one of those letters. For a name with brackets, write \\[id\\].';

/** Extended globs and ranges. `*(1).txt` is left alone, since such names are common. */
const UNSUPPORTED = /[+@!]\([^()]*\)|[*?]\([^()|]*\||\{-?\w+\.\.[\w.-]+\}/;

/** Signs in a result, and how to get what they stand for. */
const GREP_NOTES = Object.entries({
  ': binary file matches (': 'To see the lines of a file that holds a NUL, give it as `path`.',
  ' [... cut. First match at column ':
    'To see more of a long line, read it with `start_column`. Columns here count bytes, so start earlier if it is not ASCII.',
});

/** `--max-count` is beyond the limit on output, and bounds what ripgrep holds of one file before it prints. */
const GREP_FLAGS = `--with-filename --line-number --line-buffered --crlf --engine=auto --no-mmap \
  --column --field-match-separator='\\x1f' \
  --max-count=20000 --max-columns=2000 --max-columns-preview --regexp "$PATTERN"`;

export function searchTools(own: Folders, sandbox: Sandbox | undefined): Tool[] {
  const properties = {
    pattern: { type: 'string', minLength: 1 },
    path: { type: 'string', description: 'Where to search, even if it is ignored. Defaults to the workdir' },
    include_ignored: { type: 'boolean' },
  };
  return [
    {
      name: 'glob',
      search: glob,
      purpose: 'Find files, newest first, by a glob such as `src/**/*.{ts,js}`. Folders and symlinks are not listed.',
    },
    { name: 'grep', search: grep, purpose: "Search the contents of files for a regex, in ripgrep's syntax." },
  ].map(({ name, search, purpose }) => {
    const tool: Tool<SearchInput> = {
      name,
      description: `${purpose} ${IGNORED}`,
      input_schema: { type: 'object', properties, required: ['pattern'] },
      read_only: true,
      run: (input, context) => search(input, { ...context, sandbox, own }),
    };
    return defineTool(tool);
  });
}

async function grep(input: SearchInput, context: SearchContext): Promise<string> {
  const top = await resolve(input.path, context);
  const stats = await fs.promises.stat(top);
  if (!stats.isFile() && !stats.isDirectory()) throw new Error(`${input.path} is a FIFO, a socket or a device`);
  const { output, notes } = await ripgrep(
    `rg ${stats.isFile() ? '--text' : '--binary'} ${GREP_FLAGS}`,
    top,
    input,
    context,
  );
  const lines = output
    .slice(0, output.lastIndexOf('\n') + 1)
    .split(/\r?\n/)
    .slice(0, -1)
    .map(showMatch);
  const advice = GREP_NOTES.flatMap(([sign, note]) => (lines.some((line) => line.includes(sign)) ? note : []));
  if (seeksLineEnd(input.pattern)) advice.push(ONE_LINE);
  return present(lines, [...advice, ...notes], input);
}

/** Gives a line of ripgrep's as `file:line:text`. The column is kept only where the text was cut. */
function showMatch(line: string): string {
  const [file, number, column, ...rest] = line.split('\x1f');
  if (rest.length === 0) return line;
  const cut = / \[\.\.\. (\d+ more match(es)?|omitted end of long line)\]$/;
  return `${file}:${number}:${rest.join('\x1f').replace(cut, ` [... cut. First match at column ${column}]`)}`;
}

/** A set such as `[^\n]` seeks no line end, and neither does an escaped backslash before an `n`. */
const seeksLineEnd = (pattern: string): boolean =>
  (pattern.match(/\[\^[^\]]*\]|\\?./gs) ?? []).some((token) => /^(\\[nr]|[\n\r])$/.test(token));

async function glob(input: SearchInput, context: SearchContext): Promise<string> {
  if (path.isAbsolute(input.pattern) || input.pattern.split(/[/{},]/).includes('..')) {
    throw new Error('the pattern must be relative, and have no "..". Give the folder as `path`');
  }
  // The folders that a pattern opens with are part of the path, so they too can name what is ignored.
  const [, folders = '', rest = ''] = /^((?:[^*?[{\\/]+\/)*)(.*)/s.exec(path.normalize(input.pattern)) ?? [];
  const top = await resolve(path.join(input.path ?? '', folders), context);
  // A file's exact path is no pattern, though it may look like one, as `app/[id]/page.tsx` does.
  const exact = path.join(top, rest);
  if (isStillReal(exact) && fs.statSync(exact).isFile()) return exact;
  if (UNSUPPORTED.test(rest.replace(/\\./gs, '_'))) {
    throw new Error('patterns such as +(a|b) and {1..3} are not supported. Use {a,b} or [1-3]');
  }
  const pattern = `\\A${escapeRegex(top)}/${globToRegex(rest)}\\z`;
  const filter = `"$RG" --no-config --null-data --max-count=${MAX_FILES + 1} --regexp "$PATTERN"`;
  const list = async (sort = '') => {
    const command = `rg --files --null ${narrowingFlags(rest)} ${sort} | ${filter}`;
    const { output, notes } = await ripgrep(command, top, { ...input, pattern }, context);
    return { files: output.split('\0').slice(0, -1), notes };
  };
  // ripgrep sorts on one thread, and reads the time of every file. So it is asked to only when many files match.
  const unsorted = await list();
  if (unsorted.files.length === 0 && /(?<!\\)\[/.test(rest)) unsorted.notes.push(BRACKETS);
  if (unsorted.files.length <= MAX_FILES) return present(await newestFirst(unsorted.files), unsorted.notes, input);
  const { files, notes } = await list('--sortr=modified');
  const more = `Only the newest ${MAX_FILES} files are shown. Give a narrower pattern or path for the rest.`;
  return present(files.slice(0, MAX_FILES), [more, ...notes], input);
}

/** Flags that spare ripgrep from listing most of what cannot match. They take only letters and the like from the glob. */
function narrowingFlags(glob: string): string {
  const depth = glob.includes('**') ? '' : `--max-depth=${glob.split('/').length}`;
  const [ending] = (!glob.includes('\\') && /[\w.-]*(\{[\w.-]+(,[\w.-]+)*\})?$/.exec(glob.slice(-100))) || [];
  return ending ? `${depth} --type-add='ending:*${ending}' --type=ending` : depth;
}

const escapeRegex = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

/** `(?-u:` also matches a name that is not UTF-8. */
const WILDCARDS: Record<string, string> = {
  '**/': '(?-u:[^/]+/)*',
  '**': '(?s-u:.*)',
  '*': '(?-u:[^/]*)',
  '?': '[^/]',
};
const BRACES: Record<string, string> = { '{': '(?:', ',': '|', '}': ')' };

/** ripgrep's own `--glob` will not do, because it overrides the ignore rules. */
function globToRegex(glob: string): string {
  let depth = 0;
  return glob.replace(/\*\*\/|\*\*$|\[([!^]?)([^\]]+)\]|\\?(.)/gsu, (token, not, set, literal) => {
    if (set) return `[${not && '^/'}${escapeRegex(set)}]`;
    if (token === '{') depth++;
    const special = WILDCARDS[token] ?? (depth > 0 ? BRACES[token] : undefined);
    if (token === '}' && depth > 0) depth--;
    return special ?? escapeRegex(literal);
  });
}

async function newestFirst(files: string[]): Promise<string[]> {
  const timeOf = async (file: string) => (await fs.promises.lstat(file).catch(() => undefined))?.mtimeMs ?? 0;
  const timed = await Promise.all(files.sort().map(async (file) => ({ file, time: await timeOf(file) })));
  return timed.sort((a, b) => b.time - a.time).map(({ file }) => file);
}

function present(lines: string[], notes: string[], { include_ignored }: SearchInput): string {
  const all = lines.length > 0 || include_ignored ? notes : [IGNORED, ...notes];
  return [lines.join('\n') || 'no matches', ...all.map((note) => `[${note}]`)].join('\n');
}

/** Returns the real path of what to search, which must exist, in the workdir. */
async function resolve(given: string | undefined, context: SearchContext): Promise<string> {
  const real = await resolveInWorkdir(context, given || '.');
  if (!fs.existsSync(real)) throw new Error(`${given} does not exist`);
  return real;
}
