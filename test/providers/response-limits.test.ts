import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { ReadableStream } from 'node:stream/web';
import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { limited } from '../../src/providers/response-limits.ts';
import { delta } from '../support/chat.ts';
import { start } from '../support/harness.ts';
import { shownText } from '../support/stream.ts';

const frame = (type: string, data = {}) => `event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`;
const opens = (content_block: object) => frame('content_block_start', { index: 0, content_block });
const adds = (delta: object) => frame('content_block_delta', { index: 0, delta });
const says = (text: string) => adds({ type: 'text_delta', text });
const chunk = (value: object, finish = null) => `data: ${JSON.stringify(delta(value, finish))}\n\n`;

const BEGIN = frame('message_start', { message: {} });
const TEXT = BEGIN + opens({ type: 'text', text: '' });
const THINKING = BEGIN + opens({ type: 'thinking' });
const CALL = { type: 'tool_use', id: 'a', name: 'bash' };
const END = frame('message_delta', { delta: { stop_reason: 'end_turn' } }) + frame('message_stop');
const streams = (kind: string, delta: string) => frame(`response.${kind}.delta`, { delta });
const WHOLE = {
  openai: chunk({ content: 'ok' }, 'stop'),
  'openai-responses': streams('output_text', 'ok') + frame('response.completed', { response: {} }),
};
const WORDS = 'and on '.repeat(100);

/** A response that sends `head`, and then `again` for ever: at full speed, or one to a turn of the event loop. */
interface Endless {
  head: string;
  again: string;
  status?: number;
  isSlow?: boolean;
}

async function* bytesOf({ head, again, isSlow }: Endless) {
  yield Buffer.from(head);
  const more = Buffer.from(again.repeat(isSlow ? 1 : 50_000 / again.length));
  for (;;) yield isSlow ? await nextTurnOfLoop(more) : more;
}

/** A provider that gives every request the endless response, until it is told to mend. */
async function startWith(client: string, endless: Endless, options = {}) {
  const provider = { calls: 0, isMended: false };
  const answer = (method: string): [number, Readable] => {
    if (method === 'POST') provider.calls++;
    const whole = WHOLE[client] ?? TEXT + says('ok') + END;
    if (provider.isMended) return [200, Readable.from([Buffer.from(whole)])];
    if (method === 'GET') return [200, Readable.from(bytesOf({ head: '[', again: '1,\n\n' }))];
    return [endless.status ?? 200, Readable.from(bytesOf(endless))];
  };
  const server = http.createServer((request, response) => {
    const [status, body] = answer(String(request.resume().method));
    pipeline(body, response.writeHead(status)).catch(() => undefined);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const inMemory = async (init) => {
    const [status, body] = answer(init.method);
    return new Response(ReadableStream.from(body), { status });
  };
  const endpoint = { apiKey: 'dummy', baseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const clients = {
    anthropic: { anthropic: endpoint },
    openai: { provider: 'openai', model: 'local', openai: endpoint },
    'openai-responses': { provider: 'openai-responses', model: 'local', openai: endpoint },
    "a caller's fetch": { anthropic: { ...endpoint, fetch: (_, init) => inMemory(init) } },
    "a caller's middleware": { anthropic: { ...endpoint, middleware: [inMemory] } },
  };
  const session = await (await start({ ...clients[client], ...options })).session();
  const [stream, turn] = [await session.events(), await session.run()];
  const { calls } = provider;
  provider.isMended = true;
  expect(await session.run()).toMatchObject({ status: 'completed', output: 'ok' });
  await stream.next('turn.ended', 2);
  return { turn, calls, stream };
}

const BYTES = 'limit of 100000 bytes (MIDTURN_MAX_REPLY_BYTES)';
const [BLOCKS, PIECE] = ['limit of 10000 blocks', 'over 8 MB in one piece'];

const MESSAGES = [
  ['text', TEXT, says(WORDS), BYTES],
  ['blank text', TEXT, says(' '.repeat(20)), BYTES],
  ['thinking', THINKING, adds({ type: 'thinking_delta', thinking: WORDS }), BYTES],
  ['a signature', THINKING, adds({ type: 'signature_delta', signature: WORDS }), BYTES],
  ["a call's input", BEGIN + opens(CALL), adds({ type: 'input_json_delta', partial_json: WORDS }), BYTES],
  ['whole calls', BEGIN, opens({ ...CALL, input: { command: WORDS } }), BYTES],
  ['empty blocks', BEGIN, opens({ type: 'text' }), BLOCKS],
  ['one line', `${TEXT}data: `, WORDS, PIECE],
  ['comments', TEXT, `: ${WORDS}\n\n`, PIECE],
];

const CHAT = [
  ['text', '', chunk({ content: WORDS }), BYTES],
  ['reasoning', '', chunk({ reasoning_content: WORDS }), BYTES],
  ['a refusal', '', chunk({ refusal: WORDS }), BYTES],
  ["a call's input", '', chunk({ tool_calls: [{ index: 0, function: { name: 'a', arguments: WORDS } }] }), BYTES],
  ['calls', '', chunk({ tool_calls: [{ function: { name: 'a' } }] }), BLOCKS],
  ['signed pieces', '', chunk({ reasoning_details: [{ type: 'reasoning.text', text: WORDS }] }), BYTES],
  ['one line', 'data: ', WORDS, PIECE],
];

const RESPONSES = [
  ['text', '', streams('output_text', WORDS), BYTES],
  ["a call's input", '', streams('function_call_arguments', WORDS), BYTES],
  [
    'reasoning',
    '',
    frame('response.output_item.done', { item: { type: 'reasoning', encrypted_content: WORDS } }),
    BYTES,
  ],
  ['empty items', '', frame('response.output_item.added', { item: { type: '' } }), BYTES],
];

describe.for<[string, string[][], string, string[]]>([
  ['anthropic', MESSAGES, TEXT + says('Half'), [frame('ping'), ':\n\n', says('')]],
  ["a caller's fetch", [MESSAGES[0], MESSAGES[7]], TEXT + says('Half'), [frame('ping')]],
  ["a caller's middleware", [MESSAGES[0], MESSAGES[7]], TEXT + says('Half'), [frame('ping')]],
  ['openai', CHAT, chunk({ content: 'Half' }), [':\n\n', chunk({ content: '' })]],
  [
    'openai-responses',
    RESPONSES,
    frame('response.output_item.added', { item: { type: 'message' } }) + streams('output_text', 'Half'),
    [frame('keepalive')],
  ],
])('through %s', ([client, floods, half, idles]) => {
  test.for(floods)(
    'a reply fails at once, and leaves nothing, if it has no end of %s',
    async ([, head, again, words]) => {
      const { turn, calls, stream } = await startWith(client, { head, again }, { maxReplyBytes: 100_000 });
      expect(turn.error).toEqual({ code: 'response_too_large', message: expect.stringContaining(words) });
      expect([turn.status, calls]).toEqual(['failed', 1]);
      expect(shownText(stream.events)).toBe('ok');
    },
  );

  test.for(idles)('a reply that goes on with only %j gets five attempts', async (again) => {
    const { turn, calls } = await startWith(client, { head: half, again, isSlow: true }, { modelTimeoutMs: 250 });
    expect([turn.status, turn.error.message, calls]).toEqual(['failed', expect.stringMatching(/nothing|timed out/), 5]);
  });

  test('an error with no end is cut off', async () => {
    const { turn } = await startWith(client, { status: 403, head: '', again: `data: ${WORDS}\n\n` });
    expect(turn.error.message).toContain(PIECE);
  });

  test('an error that trickles for ever is cut off', async () => {
    const { turn } = await startWith(
      client,
      { status: 403, head: '', again: ' ', isSlow: true },
      { modelTimeoutMs: 250 },
    );
    expect(turn.error.message).toMatch(/took over|timed out/i);
  });
});

test('a stream that is always ready lets other work run, and arrives whole', async () => {
  const sent = Buffer.from(says('é').repeat(1000) + says(WORDS.repeat(100)) + says('cut').slice(0, -1));
  const read: Uint8Array[] = [];
  const readBeforeOtherWork = nextTurnOfLoop().then(() => Buffer.concat(read).length);
  const limits = { modelTimeoutMs: 1000, maxReplyBytes: 1024 };
  for await (const piece of limited(Readable.from([sent]), { ok: true }, 'POST', limits)) read.push(piece);
  expect(await readBeforeOtherWork).toBeLessThanOrEqual(4096);
  expect(Buffer.concat(read).equals(sent)).toBe(true);
});
