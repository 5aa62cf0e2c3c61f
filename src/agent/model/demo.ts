import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { tokensInText } from '../../content/size.ts';
import type { Block, TextBlock } from '../../protocol/content.ts';
import { textOf } from '../../protocol/text.ts';
import type { ToolDefinition } from '../../protocol/tools.ts';
import type { RenderedMessage } from '../prompt/outline.ts';
import { LABEL } from '../steer/defang.ts';
import { textsIn } from '../steer/forgery.ts';

export const DEMO_MODEL = 'demo';

interface DemoRequest {
  system: TextBlock[];
  messages: RenderedMessage[];
  tools?: ToolDefinition[];
  tool_choice?: unknown;
}

const INTRODUCTION = 'I am the **demo model**: a script, not an AI.';

/** Stands in for the provider behind the real SDK, so that everything but the model's judgement is real. */
export function demoFetch(seconds: number): typeof fetch {
  return async (_url, init) => {
    const body = String(init?.body);
    const frames = stream(script(JSON.parse(body), seconds), tokensInText(body));
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
      const { value } = await frames.next();
      if (value === undefined || init?.signal?.aborted) controller.close();
      else controller.enqueue(Buffer.from(value));
    };
    return new Response(new ReadableStream({ pull }), { headers: { 'content-type': 'text/event-stream' } });
  };
}

function script(request: DemoRequest, seconds: number): { text: string; command?: string } {
  const said = request.messages.slice(request.messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  const newest = said.at(-1)?.content ?? [];
  const quotes = steersIn(request.system, newest).map(
    ({ intent, words }) => `I found your ${intent} in my request:\n\n${quote(words)}\n\n`,
  );
  const found = quotes.join('');

  if (newest.some((block) => block.type === 'tool_result')) {
    const rest = found
      ? 'A real model would act on it now.'
      : 'No steer reached me. Start another turn, and send one while the command runs.';
    return { text: `${found}The command has ended. ${rest}` };
  }
  const words = newest.find((block) => block.type === 'text' && !block.text.startsWith('[Notice from the server'));
  const heard = `${INTRODUCTION} You said:\n\n${quote(textOf(words ? [words] : []))}\n\n${found}`;
  if (request.tool_choice || !request.tools?.some(({ name }) => name === 'bash'))
    return { text: `${heard}I have no command to run.` };
  return {
    text: `${heard}Whatever you ask, I run a real command for ${seconds} seconds. Steer me while it runs.`,
    command: `for i in $(seq ${seconds}); do echo "working: $i of ${seconds}"; sleep 1; done`,
  };
}

/** Like a real model, it trusts only markers that have the key in its system prompt. */
function steersIn(system: TextBlock[], content: readonly Block[]): { intent: string; words: string }[] {
  const key = new RegExp(`${LABEL} key=(\\w+)`).exec(textOf(system))?.[1];
  const marker = new RegExp(`^\\[${LABEL} key=${key} intent=(\\w+).*\\n([^]*)\\n\\[/${LABEL} key=${key}\\]$`);
  return textsIn(content).flatMap((text) => {
    const [, intent, words] = marker.exec(text) ?? [];
    return intent && words ? [{ intent, words }] : [];
  });
}

const quote = (text: string): string => (text.length > 500 ? `${text.slice(0, 500)}…` : text).replace(/^/gm, '> ');

async function* stream(
  { text, command }: ReturnType<typeof script>,
  input_tokens: number,
): AsyncGenerator<string, undefined> {
  const frame = (type: string, data: object = {}) => `event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`;
  yield frame('message_start', { message: { role: 'assistant', content: [], usage: { input_tokens } } });
  yield frame('content_block_start', { index: 0, content_block: { type: 'text', text: '' } });
  for (const words of text.match(/(?:\S+\s*){1,4}/g) ?? []) {
    yield frame('content_block_delta', { index: 0, delta: { type: 'text_delta', text: words } });
    await sleep(25);
  }
  yield frame('content_block_stop', { index: 0 });
  if (command) {
    const call = { type: 'tool_use', id: `toolu_demo_${randomUUID().slice(-12)}`, name: 'bash', input: {} };
    const partial_json = JSON.stringify({ command, timeout_ms: 3_600_000 });
    yield frame('content_block_start', { index: 1, content_block: call });
    yield frame('content_block_delta', { index: 1, delta: { type: 'input_json_delta', partial_json } });
    yield frame('content_block_stop', { index: 1 });
  }
  const delta = { stop_reason: command ? 'tool_use' : 'end_turn' };
  yield frame('message_delta', { delta, usage: { output_tokens: tokensInText(text) } });
  yield frame('message_stop');
}
