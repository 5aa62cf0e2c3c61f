// Runs the ripgrep that Midturn is installed with: confined to the workdir, under git's ignore rules, and within limits.
import fs from 'node:fs';
import path from 'node:path';
import { launch } from '../../exec/launcher/launch.ts';
import type { Program } from '../../exec/launcher/messages.ts';
import { NO_LIMITS } from '../../exec/limits.ts';
import { bashArgv } from '../../exec/programs.ts';
import type { Sandbox } from '../../exec/sandbox/sandbox.ts';
import { FairSlots } from '../../slots.ts';
import { type Folders, isInOwnFolder } from '../../workspace/layout.ts';
import { isWithin } from '../../workspace/paths.ts';
import type { ToolContext } from '../tool.ts';

const TIMEOUT_MS = 30_000;
const MAX_OUTPUT = 100 * 1024;

/** A reply may ask for any number at once. One workdir can hold only an eighth of all the slots. */
const searches = new FairSlots({ perKey: 4, total: 32 });

export interface SearchInput {
  pattern: string;
  path?: string;
  include_ignored?: boolean;
}

export type SearchContext = ToolContext & { sandbox: Sandbox | undefined; own: Folders };

/**
 * The ignore rules are dropped for a folder that is itself ignored, or is in one that is, within its own repository.
 * ripgrep tells that only in its debug log. Error messages are held back until after a last NUL, so that they cannot
 * break into the output.
 */
const scriptFor = (command: string): string => `
ulimit -d ${2 ** 20} 2>/dev/null
top=$1 flags=(--no-config --hidden --no-ignore-dot --no-ignore-global --no-ignore-messages "\${@:2}")
rg() { "$RG" "\${flags[@]}" "$@" -- "$top"; }
at=$top
while [[ $at = "$PWD"/* && -d $at && ! -e $at/.git ]]; do
  log=$("$RG" "\${flags[@]}" --files --debug --max-depth=1 -- "\${at%/*}" 2>&1 >/dev/null)
  [[ $log = *"ignoring $at: "* ]] && flags+=(--no-ignore) && break
  at=\${at%/*}
done
{ errors=$({ ${command}; } 2>&1 >&3); } 3>&1
code=$?; printf '\\0%s' "$errors"; exit $code`;

/** Runs a bash `command`, in which `rg` searches `top`, `$RG` is plain ripgrep and `$PATTERN` is set. */
export async function ripgrep(command: string, top: string, input: SearchInput, context: SearchContext) {
  const { workdir, gitDir, sandbox, own } = context;
  const { rgPath } = await import('@vscode/ripgrep');
  // The rules of a repository around the server's data folder are not those of a workspace in it.
  const folders = foldersToRepository(top).filter((at) => isWithin(workdir, at) || !isInOwnFolder(workdir, own));
  const git = `${folders.at(-1) ?? top}/.git`;
  const ignoring = ['--glob=!.git', '--glob=!node_modules/', ...(fs.existsSync(git) ? [] : ['--no-ignore-parent'])];
  const bare = bashArgv(scriptFor(command), [top, ...(input.include_ignored ? ['--no-ignore'] : ignoring)]);
  const rules = [git, `${git}/HEAD`, `${git}/info/exclude`, ...folders.map((at) => `${at}/.gitignore`)];
  if (gitDir) rules.push(`${gitDir}/commondir`, path.resolve(gitDir, '../../info/exclude'));
  // Outside the sandbox, ripgrep would follow a link that a command swaps for a folder while it searches.
  const argv = sandbox?.wrapReader(bare, workdir, [rgPath, ...rules]) ?? bare;
  const env = { RG: rgPath, PATTERN: input.pattern.replaceAll('\0', '\\x00') };
  return searches.run(workdir, () => collect({ argv, cwd: workdir, env, limits: NO_LIMITS }, context.signal));
}

/** The folders from `top` up to the root of its git repository. There are none outside a repository. */
function foldersToRepository(top: string): string[] {
  if (fs.existsSync(`${top}/.git`)) return [top];
  const above = top === '/' ? [] : foldersToRepository(path.dirname(top));
  return above.length > 0 ? [top, ...above] : [];
}

/** `notes` says what the output lacks. Its last line may have been cut. */
async function collect(program: Program, interrupt: AbortSignal): Promise<{ output: string; notes: string[] }> {
  interrupt.throwIfAborted();
  const enough = new AbortController();
  let text = '';
  const output = (more: string) => {
    if (text.length <= MAX_OUTPUT) text += more;
    if (text.length > MAX_OUTPUT) enough.abort();
  };
  const options = { output, signal: AbortSignal.any([interrupt, enough.signal]), timeoutMs: TIMEOUT_MS };
  const { code, signal, stopped } = await launch(program, options);
  interrupt.throwIfAborted();
  if (stopped) {
    const limit = stopped === 'timeout' ? `${TIMEOUT_MS / 1000} s` : `${MAX_OUTPUT} characters`;
    const note = `The search stopped at its limit of ${limit}. Give a narrower pattern or path.`;
    if (!text) throw new Error(note);
    return { output: text.slice(0, MAX_OUTPUT), notes: [note] };
  }
  const end = text.lastIndexOf('\0');
  const errors = text.slice(end + 1);
  // A message that opens with a path is about that file alone. Status 1 means that nothing was found.
  const hasFailed = errors ? !errors.startsWith(`rg: ${program.cwd}`) : code !== 0 && code !== 1;
  if (hasFailed) throw new Error(errors.replace(/^rg: /, '') || `the search ended with ${signal ?? code}`);
  return { output: text.slice(0, end), notes: errors ? [`Not searched: ${errors.replace(/^rg: /gm, '')}`] : [] };
}
