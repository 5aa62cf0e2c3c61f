import { describe, expect, test } from 'vitest';
import { delta, play, startChat, USAGE } from '../../support/chat.ts';
import { gate } from '../../support/gate.ts';
import { shownText } from '../../support/stream.ts';
import { canary } from '../../support/tools.ts';

const HALF = delta({ content: 'Half a' });

describe('usage', () => {
  const written = { ...USAGE, prompt_tokens_details: { cached_tokens: 640, cache_write_tokens: 200 } };

  test.for([
    ['has cached tokens apart from input_tokens', {}, [260, 640, 0, 11]],
    ['has writes to the cache apart too', { usage: written }, [60, 640, 200, 11]],
    [
      'may come with the reason',
      { chunks: [{ ...delta({ content: 'ok' }, 'stop'), usage: USAGE }] },
      [260, 640, 0, 11],
    ],
    ['has reasoning that is only in the total', { usage: { ...USAGE, total_tokens: 1000 } }, [260, 640, 0, 100]],
    ['may be only a total', { usage: { completion_tokens: 11, total_tokens: 1000 } }, [0, 0, 0, 11]],
    ['may say nothing of a cache', { usage: { prompt_tokens: 900, prompt_tokens_details: null } }, [900, 0, 0, 0]],
    ['may be nonsense', { usage: { prompt_tokens: 'many', completion_tokens: -1 } }, [0, 0, 0, 0]],
    ['may be missing', { chunks: [delta({ content: 'ok' }, 'stop')] }, [0, 0, 0, 0]],
  ])('%s', async ([, reply, counts]) => {
    const { status, usage } = (await play([{ text: 'ok', ...reply }])).turn;
    const kinds = ['input', 'cache_read_input', 'cache_creation_input', 'output'];
    expect([status, kinds.map((kind) => usage[`${kind}_tokens`])]).toEqual(['completed', counts]);
  });
});

describe('two calls are told apart', () => {
  const [A, B] = ['{"output":"a"}', '{"output":"b"}'];
  const part = (fields, json, name = undefined) => ({ ...fields, function: { name, arguments: json } });
  const first = (fields, json) => part(fields, json, 'hold');

  // biome-ignore format: one row a line
  test.for([
    ['with no index', [first({ id: 'x' }, A.slice(0, 4)), part({}, A.slice(4)), first({ id: 'y' }, B)]],
    ['with no id', [first({ index: 0 }, A), first({ index: 1 }, B)]],
    ['with neither', [first({}, A), first({}, B.slice(0, 4)), part({ id: '' }, B.slice(4), '')]],
    ['with one index', [first({ index: 0, id: 'x' }, A), first({ index: 0, id: 'y' }, B)]],
    ['with one index and no id', [first({ index: 0 }, A), first({ index: 0, id: '' }, B)]],
    ['with one id and no index', [first({ id: 'x' }, A), first({ id: 'x' }, B)]],
    ['with one id', [first({ index: 0, id: 'x' }, A), first({ index: 1, id: 'x' }, B)]],
    ['with their parts mixed', [first({ index: 1 }, ''), first({ index: 2 }, ''), part({ index: 2 }, B), part({ index: 1 }, A)]],
    ['with the name in each part', [first({ index: 0, id: 'x' }, A.slice(0, 4)), first({ index: 0, id: 'x' }, A.slice(4)), first({ index: 1 }, B)]],
    ['with the name last', [part({ index: 0 }, A), first({ index: 0 }, null), first({ index: 1 }, B)]],
    ['with objects for arguments', [first({ index: 0 }, JSON.parse(A)), first({ index: 1 }, JSON.parse(B))]],
  ])('%s', async ([, parts]) => {
    const chunks = [...parts.map((each) => delta({ tool_calls: [each] })), delta({}, 'stop')];
    const { chat, turn } = await play([{ chunks }]);
    expect(turn).toMatchObject({ status: 'completed', steps: 2 });
    expect(chat.last.messages.slice(3).map(({ content }) => content)).toEqual(['a', 'b']);
  });
});

test.for([
  ['with its id', { id: 'x' }],
  ['with no id', {}],
])('a call that is sent again whole at its index, %s, runs once', async ([, fields]) => {
  const whole = delta({
    tool_calls: [{ index: 0, ...fields, function: { name: 'hold', arguments: '{"output":"a"}' } }],
  });
  const { app, chat } = await play([{ chunks: [whole, whole, delta({}, 'tool_calls')] }]);
  expect([app.hold.runs.length, chat.last.roles]).toEqual([1, ['user', 'assistant', 'tool']]);
});

test('arguments that are not JSON get an error, and go back as JSON', async () => {
  const { app, chat } = await play([{ tools: [{ name: 'hold', json: '{"output":' }] }]);
  const [, , reply, result] = chat.last.messages;
  expect([reply.tool_calls[0].function.arguments, app.hold.runs]).toEqual(['{}', []]);
  expect(result.content).toMatch(/^Error: .*JSON/);
});

test('text may come as a list of parts, after a chunk with no choices', async () => {
  const chunks = [{ choices: [] }, delta({ content: [{ type: 'text', text: 'In parts' }] }, 'stop')];
  expect((await play([{ chunks }])).turn.output).toBe('In parts');
});

describe('reasoning', () => {
  const call = { index: 0, id: 'x', function: { name: 'hold', arguments: '{"output":"a"}' } };

  test.for(['reasoning_content', 'reasoning'])('in %s is shown, stored, and sent back there', async (field) => {
    const chunks = [
      delta({ [field]: 'Let me' }),
      delta({ [field]: ' see' }),
      delta({ tool_calls: [call] }, 'tool_calls'),
    ];
    const { chat, stream, reply } = await play([{ chunks }]);
    expect(stream.of('thinking.delta').map(({ text }) => text)).toEqual(['Let me', ' see']);
    expect(reply[0]).toEqual({ type: 'thinking', thinking: 'Let me see', signature: field });
    const tool_calls = [expect.objectContaining({ id: 'x' })];
    expect(chat.last.messages[2]).toEqual({ role: 'assistant', content: null, tool_calls, [field]: 'Let me see' });
  });

  test('that follows an addition goes back for the rest of its turn, and is never stored', async () => {
    const { app, chat } = await startChat();
    const session = await app.session();
    const context = canary();
    chat.script({ reasoning: `They said ${context}`, tools: [app.hold.returns('a')] });
    await session.run('go', { context });
    expect(chat.last.messages[2].reasoning_content).toBe(`They said ${context}`);
    await session.run();
    expect(chat.last.raw).not.toContain(context);
    app.assertNotWritten(context);
  });
});

describe('the reason', () => {
  const tools = [{ name: 'hold', input: { output: 'ran' } }];

  test.for([
    ['length', 'max_tokens', 'So far'],
    ['model_length', 'model_context_window_exceeded', 'So far'],
  ])('%s ends the turn with %s, and runs no call', async ([finish, stop_reason, output]) => {
    const { app, turn } = await play([{ text: 'So far', tools, finish }]);
    expect([turn, app.hold.runs]).toMatchObject([{ status: 'completed', stop_reason, output }, []]);
  });

  test('is refusal if the model sends one, and what was refused is left out', async () => {
    const { chat, session, turn } = await play([{ chunks: [delta({ refusal: 'I cannot.' }), delta({}, 'stop')] }]);
    expect(turn).toMatchObject({ stop_reason: 'refusal', stop_details: { explanation: 'I cannot.' } });
    await session.run('next');
    expect(chat.last.messages[1].content).toMatch(/^\[Notice from the server: the provider refused.*\n\nnext$/);
  });
});

describe('a fault', () => {
  const never = () => gate();

  test.for([
    ['429', { status: 429, headers: { 'retry-after-ms': '3' } }, { delay_ms: 3 }],
    ['503', { status: 503, body: { error: { code: 503, type: 'unavailable_error' } } }, 'unavailable_error'],
    ['a web page', { chunks: ['<h1>Sign in</h1>'] }, 'incomplete_stream'],
    ['an end with no reason', { chunks: [HALF, 'data: [DONE]\n\n'] }, 'incomplete_stream'],
    ['the reason error', { chunks: [HALF, delta({}, 'error')] }, 'incomplete_stream'],
    ['a wait in a field', { status: 429, body: [{ error: { details: [{ retryDelay: '0.004s' }] } }] }, { delay_ms: 4 }],
    ['an error in the stream', { chunks: [HALF, { error: { code: 502, message: 'Upstream' } }] }, 'http_502'],
    ['an event that is not JSON', { chunks: [HALF, 'data: {"choices\n\n'] }, 'invalid_stream'],
    ['an event that is no chunk', { chunks: [HALF, { choices: 7 }] }, 'invalid_stream'],
    ['a reset', { chunks: [HALF, (response) => response.destroy()] }, 'connection_error'],
  ])('that may pass is retried, and its text discarded: %s', async ([, reply, told]) => {
    const { stream, turn } = await play([reply]);
    expect(stream.of('model.retrying')).toMatchObject([typeof told === 'string' ? { error: { code: told } } : told]);
    expect([turn.steps, shownText(stream.events)]).toEqual([1, 'ok']);
  });

  test('includes silence, and the silent call is closed', async () => {
    const { chat, stream, turn } = await play([{ chunks: [HALF, never] }], { modelTimeoutMs: 400 });
    expect([turn.output, stream.of('model.retrying')[0].error.code]).toEqual(['ok', 'connection_error']);
    await chat.requests[0].closed;
  });

  test.for([
    [1, 0],
    [2, 1],
  ])('is not counted for a kept connection that was dropped: %i hang-ups are %i', async ([hangUps, retries]) => {
    const first = { tools: [{ name: 'hold', input: { output: 'ran' } }] };
    const { stream, turn } = await play([first, ...Array(hangUps).fill({ hangsUp: true })]);
    expect([turn.output, stream.of('model.retrying').length]).toEqual(['ok', retries]);
  });

  test('includes a server that is not there', async () => {
    const { app, chat } = await startChat();
    chat.close();
    const { error } = await (await app.session()).run();
    expect(error).toEqual({ code: 'connection_error', message: expect.stringContaining('ECONNREFUSED') });
  });

  const message = 'What it said.';
  const inner = { message: 'Provider returned error', code: 403, metadata: { raw: message } };

  test.for([
    ["OpenAI's shape", { status: 401, body: { error: { message, code: 'invalid_api_key' } } }, 'invalid_api_key'],
    ['a spent quota', { status: 429, body: { error: { message, code: 'insufficient_quota' } } }, 'insufficient_quota'],
    ['no wrapper', { status: 404, body: { object: 'error', message, type: 'NotFound', code: 404 } }, 'NotFound'],
    ['a list', { status: 403, body: [{ error: { message } }] }, 'http_403'],
    ['a bare string', { status: 404, body: { error: message } }, 'http_404'],
    ['a detail', { status: 422, body: { detail: [{ msg: message }] } }, 'http_422'],
    ['the words of a server behind it', { status: 403, body: { error: inner } }, 'http_403'],
    ['a status in the stream', { chunks: [HALF, { error: { message, code: 402 } }] }, 'http_402'],
    ['a redirect', { status: 307, message, headers: { location: '/v1/chat/completions' } }, 'scripted_error'],
  ])("that will not pass fails the turn in the server's words: %s", async ([, reply, code]) => {
    const { chat, turn } = await play([reply]);
    expect(turn).toMatchObject({ reason: 'model_error', error: { code, message: expect.stringContaining(message) } });
    expect(chat.requests).toHaveLength(1);
  });

  test.for([
    ['one event', ['data: ', ...Array(9).fill('x'.repeat(2 ** 20))], 'over 8 MB in one piece'],
    ['a stream', Array(129).fill(`data: {"pad":"${'x'.repeat(2 ** 14)}"}\n\n`.repeat(64)), 'over 128 MB'],
  ])('includes %s that is too large', async ([, chunks, words]) => {
    const { turn } = await play([{ chunks }]);
    expect(turn.error).toEqual({ code: 'response_too_large', message: expect.stringContaining(words) });
  });
});

test('a correction closes the call, and the text so far is sent with it', async () => {
  const { app, chat } = await startChat();
  const session = await app.session();
  chat.script({ chunks: [HALF, () => gate()] });
  const turn = await session.start();
  await session.event('text.delta');
  await session.steer('not that', { intent: 'correction' });
  await Promise.all([chat.requests[0].closed, session.wait(turn)]);
  expect(chat.last.messages.slice(2)).toMatchObject([{ content: 'Half a' }, { role: 'user', content: 'not that' }]);
});

test('a whole reply is kept although its stream is never closed', async () => {
  const { stream, turn } = await play([{ chunks: [delta({ content: 'All of it' }, 'stop'), () => gate()] }]);
  expect([turn.output, stream.of('model.retrying')]).toEqual(['All of it', []]);
});
