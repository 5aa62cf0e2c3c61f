import { randomUUID } from 'node:crypto';
import { channel } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { tokensInText } from '../content/size.ts';
import type { Block, TextBlock } from '../protocol/content.ts';
import { textBlock, textOf, textsIn } from '../protocol/text.ts';
import type { ModelRequest, Provider } from './provider.ts';

export const DEMO_MODEL = 'demo';

const INTRODUCTION = 'I am the **demo model**: a script, not an AI.';

/** The prompt for which it takes a wrong step, so that there is one to undo. It touches no other files. */
const CLEAN_UP = 'Delete the logs in midturn-demo';
const WRONG_STEP = 'rm -v midturn-demo/build.log midturn-demo/notes.md';

/** How `npm run demo` gets to show what the model was sent. */
const requests = channel('midturn:demo-request');

/** A scripted model, so that everything but a model's judgement can be tried with no key. */
export const demoProvider = (seconds: number): Provider => ({
  limits: async () => ({ window: 1_000_000, output: 128_000, images: true }),
  async stream(request, signal, emit) {
    requests.publish(request);
    const { text, call } = script(request, seconds);
    await emit({ type: 'begin', usage: { input_tokens: tokensInText(JSON.stringify(request)) } });
    await emit({ type: 'block_start', index: 0, block: textBlock('') });
    for (const words of text.match(/(?:\S+\s*){1,4}/g) ?? []) {
      await emit({ type: 'delta', index: 0, text: words });
      await sleep(25);
      if (signal.aborted) return;
    }
    const id = `toolu_demo_${randomUUID().slice(-12)}`;
    if (call) await emit({ type: 'block_start', index: 1, block: { type: 'tool_use', id, ...call } });
    await emit({ type: 'stop', reason: call ? 'tool_use' : 'end_turn', usage: { output_tokens: tokensInText(text) } });
    await emit({ type: 'end' });
  },
});

type Line = { text: string; call?: { name: string; input: Record<string, unknown> } };

function script(request: ModelRequest, seconds: number): Line {
  const said = request.messages.slice(request.messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  const newest = said.at(-1)?.content ?? [];
  const quotes = steersIn(request.system, newest).map(
    ({ intent, words }) => `I found your ${intent} in my request:\n\n${quote(words)}\n\n`,
  );
  const found = quotes.join('');

  const ended = /^The job (\w+) has ended/m.exec(textOf(newest))?.[1];
  const results = textsIn(newest.filter((block) => block.type === 'tool_result'));
  const isPrompt = newest[0]?.type === 'text' && !newest[0].text.startsWith('<background source="server"');
  if (ended && !isPrompt && !request.forbidTools) {
    return {
      text: `${found}The job has ended, so I read its result.`,
      call: { name: 'job', input: { action: 'read', id: ended } },
    };
  }
  if (results.length > 0 && textOf(newest).includes('took back your changes'))
    return { text: `${found}I am told that my changes were taken back. A real model would try again.` };
  if (results.length > 0) return { text: found + afterResults(results, found !== '') };
  const words = newest.find((block) => block.type === 'text' && !block.text.startsWith('[Notice from the server'));
  const heard = `${INTRODUCTION} You said:\n\n${quote(textOf(words ? [words] : []))}\n\n${found}`;
  if (request.forbidTools || !request.tools.some(({ name }) => name === 'bash'))
    return { text: `${heard}I have no command to run.` };
  const command = `for i in $(seq ${seconds}); do echo "working: $i of ${seconds}"; sleep 1; done`;
  if (textOf(newest).includes(CLEAN_UP)) {
    const input = { command: `${WRONG_STEP}; sleep ${seconds}`, timeout_ms: 3_600_000 };
    return { text: `${INTRODUCTION} I delete the logs, and your notes by mistake.`, call: { name: 'bash', input } };
  }
  return {
    text: `${heard}Whatever you ask, I run a real command for ${seconds} seconds. Steer me while it runs.`,
    call: { name: 'bash', input: { command, timeout_ms: 3_600_000 } },
  };
}

function afterResults([first = '', ...rest]: string[], isSteered: boolean): string {
  if (first.startsWith('The job ')) return `${first}\n\n${quote(rest.join('').trim().slice(-500))}`;
  if (first.includes('moved to the background'))
    return 'A real model would act on it now. The command goes on as a job, and I wait for it.';
  if (isSteered) return 'The command has ended. A real model would act on it now.';
  return 'The command has ended. No steer reached me. Start another turn, and send one while the command runs.';
}

/** Like a real model, it trusts only markers that have the key in its system prompt. */
function steersIn(system: TextBlock[], content: readonly Block[]): { intent: string; words: string }[] {
  const tag = /^\[([A-Z -]+ key=\w+) /m.exec(textOf(system))?.[1];
  const marker = new RegExp(`^\\[${tag} intent=(\\w+).*\\n([^]*)\\n\\[/${tag}\\]$`);
  return textsIn(content).flatMap((text) => {
    const [, intent, words] = marker.exec(text) ?? [];
    return intent && words ? [{ intent, words }] : [];
  });
}

const quote = (text: string): string => (text.length > 500 ? `${text.slice(0, 500)}…` : text).replace(/^/gm, '> ');
