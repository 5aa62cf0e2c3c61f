// One search, in a process of its own. It reads what to do from stdin, prints what it finds, and exits as grep does.
import fs from 'node:fs';
import v8 from 'node:v8';
import { messageOf } from '../../protocol/text.ts';
import { grep } from './grep.ts';

export type Search =
  { tool: 'grep'; pattern: string; path: string } | { tool: 'glob'; workdir: string; input: Record<string, unknown> };

// Most patterns that would backtrack for ever are then matched in linear time.
v8.setFlagsFromString('--enable-experimental-regexp-engine-on-excessive-backtracks');

/** It blocks, so that what has been found is out before a slow line can hold the process until it is killed. */
const print = (text: string) => fs.writeFileSync(1, `${text}\n`);

async function run(search: Search): Promise<boolean> {
  if (search.tool === 'grep') return grep(search.pattern, search.path, print);
  const { betaGlobTool } = await import('@anthropic-ai/sdk/tools/agent-toolset/node');
  print(String(await betaGlobTool({ workdir: search.workdir }).run(search.input)));
  return true;
}

try {
  process.exitCode = (await run(JSON.parse(fs.readFileSync(0, 'utf8')))) ? 0 : 1;
} catch (error) {
  print(messageOf(error).replace(/^glob: /, ''));
  process.exitCode = 2;
}
