// The server's side of `grep` and `glob`. A search can take any time and memory, so each is a process of its own.
import fs from 'node:fs/promises';
import { launch } from '../../../exec/launcher/launch.ts';
import { ownProgram } from '../../../exec/programs.ts';
import { findTrustedProgram } from '../../../exec/sandbox/workdirs.ts';
import { messageOf } from '../../../protocol/text.ts';
import { Slots } from '../../../slots.ts';
import type { Folders } from '../../../workspace/layout.ts';
import { checkWorkdir } from '../../../workspace/workspace.ts';
import type { Tool, ToolContext } from '../../tool.ts';
import type { Search } from './main.ts';

const TIMEOUT_MS = 30_000;
const OUTPUT_LIMIT = 100 * 1024;

/** A reply may ask for any number at once. */
const SEARCHES_PER_WORKDIR = 4;
/** Each takes tens of megabytes. One session can hold only an eighth of these. */
const allSearches = new Slots(8 * SEARCHES_PER_WORKDIR);

/** How a version manager's script ends when it has no ripgrep to pass on to. */
const NOT_FOUND = [126, 127];

type Resolve = (at: { workdir: string }, file: string) => Promise<string>;

export const glob: Tool['run'] = async (input, context) => {
  checkWorkdir(context.workdir);
  return resultOf('glob', await runOwn({ tool: 'glob', workdir: context.workdir, input }, context));
};

export const grepWith =
  (resolve: Resolve, own: Folders): Tool['run'] =>
  async (input, context) => {
    checkWorkdir(context.workdir);
    const pattern = String(input.pattern);
    if (!pattern) throw new Error('grep: pattern is required');
    const path = await admitPath(String(input.path || '.'), context.workdir, resolve);
    // No argument can hold a NUL.
    const rg = !pattern.includes('\0') && findTrustedProgram('rg', own);
    // ripgrep 13 drops a leading `=`.
    const options = ['--no-config', '-n', '--no-heading', `--regexp=${pattern.replace(/^=/, '[=]')}`, '--', path];
    const found = rg && (await run([rg, ...options], '', context));
    if (found && !NOT_FOUND.includes(found.code ?? 0)) return resultOf('grep', found);
    return resultOf('grep', await runOwn({ tool: 'grep', pattern, path }, context));
  };

/** The real path of what to search, if that is a file or a folder in the workdir. */
async function admitPath(given: string, workdir: string, resolve: Resolve): Promise<string> {
  const real = await resolve({ workdir }, given).catch((error) => {
    throw new Error(`grep: ${messageOf(error).replace(/^resolvePath: /, '')}`);
  });
  const stats = await fs.stat(real).catch(() => undefined);
  if (!stats) throw new Error(`grep: ${given} does not exist`);
  if (stats.isFIFO()) throw new Error(`grep: ${given} is a FIFO, not a file or a folder`);
  return real;
}

const runOwn = (search: Search, context: ToolContext) =>
  run(ownProgram('search'), `${JSON.stringify(search)}\n`, context);

async function run(argv: string[], input: string, { workdir, signal }: ToolContext) {
  const enough = new AbortController();
  const stop = () => enough.abort();
  let text = '';
  const output = (more: string) => {
    if (!enough.signal.aborted) text += more;
    if (text.length > OUTPUT_LIMIT) stop();
  };
  const options = { input, output, signal: enough.signal, timeoutMs: TIMEOUT_MS };
  const ending = await inTurn(workdir, () => {
    signal.throwIfAborted();
    signal.addEventListener('abort', stop);
    return launch({ argv, cwd: '/', env: {} }, options).finally(() => signal.removeEventListener('abort', stop));
  });
  signal.throwIfAborted();
  return { ...ending, text };
}

/** The exit status is grep's: 1 means that nothing was found. */
function resultOf(tool: string, { code, signal, stopped, text }: Awaited<ReturnType<typeof run>>): string {
  if (text.length > OUTPUT_LIMIT) return `${text.slice(0, OUTPUT_LIMIT)}\n[output truncated at ${OUTPUT_LIMIT} bytes]`;
  const lines = text.replace(/\n$/, '');
  if (code === 0) return lines;
  if (code === 1 && !lines) return 'no matches';
  if (stopped !== 'timeout') throw new Error(`${tool}: ${lines || `the search ended with ${signal ?? code}`}`);
  if (lines) return `${lines}\n[the search was cut short after ${TIMEOUT_MS} ms]`;
  throw new Error(`${tool}: timed out after ${TIMEOUT_MS / 1000}s. Give a simpler pattern, or a narrower path.`);
}

const slotsByWorkdir = new Map<string, Slots>();

async function inTurn<T>(workdir: string, search: () => Promise<T>): Promise<T> {
  const slots = slotsByWorkdir.get(workdir) ?? new Slots(SEARCHES_PER_WORKDIR);
  slotsByWorkdir.set(workdir, slots);
  const [free, freeShared] = [await slots.take(), await allSearches.take()];
  try {
    return await search();
  } finally {
    freeShared();
    free();
    if (slots.isUnused) slotsByWorkdir.delete(workdir);
  }
}
