// One search, in a process of its own. It reads what to do from a line of stdin, prints what it finds, and exits as grep does.
import { once } from 'node:events';
import fs from 'node:fs';
import { createInterface } from 'node:readline';
import v8 from 'node:v8';
import { messageOf } from '../../../protocol/text.ts';
import { grep } from './grep.ts';

export type Search =
  { tool: 'grep'; pattern: string; path: string } | { tool: 'glob'; workdir: string; input: Record<string, unknown> };

// Most patterns that would backtrack for ever are then matched in linear time.
v8.setFlagsFromString('--enable-experimental-regexp-engine-on-excessive-backtracks');

/**
 * It blocks, so that what has been found is out before a slow line can hold the process until it is killed. The pipe
 * itself does not once anything, such as a loader, has touched `process.stdout` or `process.stderr`.
 */
function print(text: string): void {
  const bytes = Buffer.from(`${text}\n`);
  for (let written = 0; written < bytes.length; ) {
    try {
      written += fs.writeSync(1, bytes, written);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

async function run(search: Search): Promise<boolean> {
  if (search.tool === 'grep') return grep(search.pattern, search.path, print);
  const { betaGlobTool } = await import('@anthropic-ai/sdk/tools/agent-toolset/node');
  print(String(await betaGlobTool({ workdir: search.workdir }).run(search.input)));
  return true;
}

try {
  const [line] = await once(createInterface(process.stdin), 'line');
  process.exit((await run(JSON.parse(line))) ? 0 : 1);
} catch (error) {
  print(messageOf(error).replace(/^glob: /, ''));
  process.exit(2);
}
