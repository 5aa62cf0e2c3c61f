import { describe, expect, test } from 'vitest';
import { compact, fork, isSummaryRequest } from '../../prompt/work.ts';
import { play, startChat } from '../../support/chat.ts';
import { gate } from '../../support/gate.ts';
import { markersOf } from '../../support/prompt.ts';
import { event } from '../../support/responses.ts';
import { shownText } from '../../support/stream.ts';
import { canary, IMAGE, PNG } from '../../support/tools.ts';

const RESPONSES = { provider: 'openai-responses' };
const WORKS = { reasoning: 'Hm.', text: 'Looking.', tools: [{ name: 'hold', input: { output: 'ran' } }] };
const WITH_REASONING = ['user', 'reasoning', 'assistant', 'function_call', 'function_call_output'];
const WITHOUT_REASONING = WITH_REASONING.filter((kind) => kind !== 'reasoning');

const idsIn = ({ messages }) => messages.flatMap(({ id }) => id ?? []);
const of = (type: string) => (each) => each.type === `response.${type}`;
const without = (pattern: RegExp) => (events) => events.filter(({ type }) => !pattern.test(type));
/** An edit that gives each field of these names, at any depth, the value that `change` returns. */
const changing = (names: string[], change: (value) => unknown) => (events) =>
  JSON.parse(JSON.stringify(events, (name, value) => (names.includes(name) ? change(value) : value)));
/** A reply that breaks off in its text, with these events. */
const breaksOff = (...last) => ({
  text: 'Half a',
  edit: (events) => [...events.slice(0, events.findLastIndex(of('output_text.delta')) + 1), ...last],
});
const fails = (error) => event('failed', { response: { status: 'failed', error } });
const failsAtOnce = (error) => ({ chunks: [event('created', { response: {} }), fails(error)] });

test('a turn is streamed, counted, stored in the one shape, and sent back item by item', async () => {
  const { app, chat } = await startChat(RESPONSES);
  const session = await app.session({ tools: ['hold'], instructions: 'Be brief.', effort: 'high' });
  const tools = [app.hold.returns('fine'), app.hold.returns({ content: 'no such file', is_error: true })];
  chat.script({ reasoning: 'One.\n\nTwo.', text: 'Let me look.', tools }, { text: 'Done.', reasoning: false });
  const [stream, { usage, ...turn }] = [await session.events(), await session.run()];
  await stream.next('turn.ended');
  expect(turn).toMatchObject({ reason: 'answered', stop_reason: 'end_turn', output: 'Done.' });
  expect(usage).toEqual({
    input_tokens: 120,
    cache_read_input_tokens: 1280,
    cache_creation_input_tokens: 400,
    output_tokens: 22,
  });
  const thoughts = stream.of('thinking.delta').map(({ text }) => text);
  expect([thoughts.join(''), shownText(stream.events)]).toEqual(['One.\n\nTwo.', 'Let me look.Done.']);

  const { body, system, messages } = chat.last;
  expect([body.reasoning, system.endsWith('\n\nBe brief.')]).toEqual([{ effort: 'high', summary: 'auto' }, true]);
  expect(messages.slice(1)).toMatchObject([
    { role: 'user', content: 'go' },
    { id: 'rs_1', summary: [{ text: 'One.' }, { text: 'Two.' }] },
    { id: 'msg_rs_1', phase: 'commentary', content: [{ text: 'Let me look.' }] },
    { id: 'fc_1_rs_1', call_id: 'call_1_1', name: 'hold', arguments: '{"output":"fine"}' },
    { id: 'fc_2_rs_1', call_id: 'call_1_2' },
    { call_id: 'call_1_1', output: 'fine' },
    { call_id: 'call_1_2', output: 'Error: no such file' },
  ]);
});

test('images go in the prompt and in the output of a call', async () => {
  const { app, chat } = await startChat(RESPONSES);
  const content = [{ type: 'text', text: 'a chart' }, IMAGE];
  chat.script({ tools: [app.hold.returns({ content })] });
  await (await app.session()).ok('POST', '/turns?wait=true', { content });
  const parts = [{ text: 'a chart' }, { image_url: `data:image/png;base64,${PNG}` }];
  expect([chat.last.messages[1].content, chat.last.messages.at(-1).output]).toMatchObject([parts, parts]);
});

describe('reasoning', () => {
  test('goes back in later turns, after a restart and in a fork', async () => {
    const { app, chat, session } = await play([WORKS], RESPONSES);
    const before = chat.last.messages;
    await app.restart();
    for (const each of [await fork(app, session), session]) {
      await each.run('next');
      expect(chat.last.roles).toEqual([...WITH_REASONING, 'reasoning', 'assistant', 'user']);
      expect(chat.last.messages.slice(1, before.length)).toEqual(before.slice(1));
    }
  });

  test('that follows a steer goes back for the rest of its turn, and is never written', async () => {
    const { app, chat, busy } = await startChat(RESPONSES);
    const [session, text] = [await app.session(), canary()];
    const { finish } = await busy(session);
    await session.note(text);
    const quotes = ({ messages }) => ({ status: 503, message: `Bad ${messages.at(-4).encrypted_content}` });
    chat.script({ ...WORKS, reasoning: `They said ${text}` }, quotes);
    await finish();
    const { id, encrypted_content } = chat.last.messages.at(-4);
    expect([id, markersOf(chat.last).at(-1)]).toEqual(['rs_2', { intent: 'note', text }]);
    await session.run();
    expect(idsIn(chat.last)).toEqual(['rs_1', 'msg_rs_1', 'fc_1_rs_1']);
    expect(chat.last.messages.flatMap(({ phase }) => phase ?? [])).toEqual([
      'commentary',
      'commentary',
      'final_answer',
    ]);
    app.assertNotWritten(text, encrypted_content);
  });

  test.for([
    [400, 'The encrypted content gAAA...Xk= could not be verified. Reason: Encrypted content could not be decrypted.'],
    [400, "Item 'rs_1' of type 'reasoning' was provided without its required following item."],
    [404, "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false."],
  ])('is left out, with no summary, after %i %s', async ([status, message]) => {
    const { chat, turn } = await play([WORKS, { status, message }], RESPONSES);
    expect([turn.reason, chat.requests.length]).toEqual(['answered', 3]);
    expect([chat.last.roles, idsIn(chat.last)]).toEqual([WITHOUT_REASONING, []]);
  });

  test('stays behind when the provider changes, either way', async () => {
    const { app, chat, session } = await play([WORKS], RESPONSES);
    for (const [provider, fake] of [
      ['anthropic', app.model],
      ['openai', chat],
      ['openai-responses', chat],
    ]) {
      await session.ok('PATCH', '', { provider, model: 'local' });
      fake.script(WORKS);
      expect((await session.run()).reason).toBe('answered');
      const { raw } = fake.requests.at(-2);
      expect([raw.includes('Looking.'), /Hm\.|rs_\d|signature/.test(raw)]).toEqual([true, false]);
    }
  });
});

describe('a reply is the same from a server that', () => {
  const encryptsLate = (events) => [...changing(['encrypted_content'], () => null)(events.slice(0, -1)), events.at(-1)];
  const twice = (pattern: RegExp) => (events) =>
    events.flatMap((each) => (pattern.test(each.type) ? [each, each] : each));

  test.for([
    ['gives the encrypted reasoning only at the end', encryptsLate],
    ['sends no deltas', without(/delta/)],
    ['sends only the end', (events) => events.slice(-1)],
    ['says of no item that it is done', without(/done/)],
    ['adds no item', without(/item.added/)],
    ['has no output at the end', changing(['output'], () => [])],
    ['gives no index', changing(['output_index'], () => undefined)],
    ['gives each delta another id', changing(['item_id'], () => canary())],
    ['has an empty error in each response', changing(['error'], () => ({ code: '', message: '' }))],
    ['repeats what is added and done', twice(/output_item/)],
    ['ends twice', twice(/completed/)],
    ['sends events of its own', (events) => events.flatMap((each) => [{ type: 'keepalive' }, each])],
  ])('%s', async ([, edit]) => {
    const { app, chat, stream } = await play([{ ...WORKS, edit }], RESPONSES);
    expect([chat.last.roles, app.hold.runs.length]).toEqual([WITH_REASONING, 1]);
    expect([shownText(stream.events), stream.of('model.retrying')]).toEqual(['Looking.ok', []]);
  });

  test('gives no encrypted reasoning, except that its ids stay behind', async () => {
    const { chat } = await play([{ ...WORKS, edit: changing(['encrypted_content'], () => null) }], RESPONSES);
    expect([chat.last.roles, idsIn(chat.last)]).toEqual([WITHOUT_REASONING, []]);
  });
});

test('two calls both run although they have one id in every field', async () => {
  const tools = ['a', 'b'].map((output) => ({ name: 'hold', input: { output } }));
  const edit = changing(['id', 'item_id', 'call_id'], () => 'same');
  const { chat } = await play([{ tools, reasoning: false, edit }], RESPONSES);
  expect(chat.last.messages.flatMap(({ output }) => output ?? [])).toEqual(['a', 'b']);
});

test("a message's phase goes back as it came, with no reasoning too", async () => {
  const edit = changing(['phase'], () => 'final_answer');
  const { chat } = await play([{ ...WORKS, reasoning: false, edit }], RESPONSES);
  expect([chat.last.messages[2].phase, idsIn(chat.last)]).toEqual(['final_answer', []]);
});

test('a refusal ends the turn with its words', async () => {
  const edit = changing(['content'], () => [{ type: 'refusal', refusal: 'I cannot.' }]);
  const { turn } = await play([{ text: '', edit }], RESPONSES);
  expect(turn).toMatchObject({ reason: 'refused', stop_details: { explanation: 'I cannot.' } });
});

describe('a fault inside the stream', () => {
  const limited = { code: 'rate_limit_exceeded', message: 'Too many tokens, please try again in 4ms.' };

  test.for([
    ['a failed response', [fails({ code: 'server_error', message: 'Oops' })], 'server_error'],
    ['one with no cause', [fails(null)], 'connection_error'],
    ['an error event', [{ type: 'error', ...limited }], 'rate_limit_exceeded'],
    ['a nested one', [{ type: 'error', error: limited }], 'rate_limit_exceeded'],
    ['a cancelled response', [event('completed', { response: { status: 'cancelled' } })], 'incomplete_stream'],
    ['an early end', [], 'incomplete_stream'],
    ['an event of another API', [{ choices: [] }], 'invalid_stream'],
  ])('that may pass is retried, and its text discarded: %s', async ([, last, code]) => {
    const { stream, turn } = await play([breaksOff(...last)], RESPONSES);
    expect(stream.of('model.retrying')).toMatchObject([{ error: { code } }]);
    expect([turn.steps, shownText(stream.events)]).toEqual([1, 'ok']);
  });

  test.for(['insufficient_quota', 'invalid_prompt'])('that will not pass fails the turn: %s', async (code) => {
    const error = { code, message: 'What it said.' };
    const { chat, turn } = await play([failsAtOnce(error)], RESPONSES);
    expect([turn.error, chat.requests.length]).toEqual([error, 1]);
  });

  test('that is an overflow leads to a summary', async () => {
    const error = { code: 'context_length_exceeded', message: 'Your input exceeds the context window of this model.' };
    const { chat, turn } = await play([WORKS, failsAtOnce(error)], RESPONSES);
    expect([turn.reason, chat.requests.map(isSummaryRequest)]).toEqual(['answered', [false, false, true, false]]);
  });
});

const UNVERIFIED = {
  message: 'Your organization must be verified to generate reasoning summaries.',
  param: 'reasoning.summary',
  code: 'unsupported_value',
};

// biome-ignore format: one row a line
test.for([
  ['summaries', ({ body }) => body.reasoning.summary, { status: 400, body: { error: UNVERIFIED } }, { effort: 'xhigh' }],
  ['summaries, inside the stream', ({ body }) => body.reasoning.summary, failsAtOnce(UNVERIFIED), { effort: 'xhigh' }],
  ['an effort', ({ body }) => body.reasoning.effort, "Unsupported parameter: 'reasoning.effort' is not supported with this model.", { summary: 'auto' }],
  ['a high effort', ({ raw }) => raw.includes('xhigh'), "Unsupported value: 'xhigh' is not supported. (reasoning.effort)", { effort: 'high', summary: 'auto' }],
  ['reasoning', ({ body }) => body.reasoning, "Unknown parameter: 'reasoning'.", undefined],
  ['encrypted content', ({ body }) => body.include, 'Encrypted content is not supported with this model.', expect.anything()],
  ['a phase', ({ raw }) => raw.includes('"phase"'), "Unknown parameter: 'input[2].phase'.", expect.anything()],
])('a server that refuses %s is not sent that again', async ([, isWrong, error, reasoning]) => {
  const { app, chat } = await startChat(RESPONSES);
  chat.rejects = (request) => isWrong(request) && error;
  const rejections = [];
  for (const _ of [1, 2]) {
    chat.script({ ...WORKS, reasoning: false, edit: changing(['phase'], () => undefined) });
    expect(await (await app.session({ effort: 'xhigh' })).run()).toMatchObject({ reason: 'answered', steps: 2 });
    rejections.push(chat.rejections);
  }
  expect([rejections[0] > 0, rejections[1], chat.last.body.reasoning]).toEqual([true, rejections[0], reasoning]);
});

test('a correction closes the call, and the text so far is sent with it and with no ids', async () => {
  const { app, chat } = await startChat(RESPONSES);
  const [session, reply] = [await app.session(), breaksOff(() => gate())];
  chat.script({ ...reply, text: 'Half', reasoning: 'Hm.' });
  const turn = await session.start();
  await session.event('text.delta');
  await session.steer('not that', { intent: 'correction' });
  await Promise.all([chat.requests[0].closed, session.wait(turn)]);
  expect(chat.last.messages.slice(2)).toMatchObject([{ content: [{ text: 'Half' }] }, { content: 'not that' }]);
  expect(idsIn(chat.last)).toEqual([]);
});

test('a stop forbids tools, and the session goes on after a call that came all the same', async () => {
  const { app, chat, busy } = await startChat(RESPONSES);
  const session = await app.session();
  const { finish } = await busy(session);
  await session.steer('enough', { intent: 'stop', persist: true });
  chat.script(WORKS);
  expect(await finish()).toMatchObject({ reason: 'stopped', output: 'Looking.' });
  expect(chat.last.body).toMatchObject({ tool_choice: 'none', tools: chat.requests[0].body.tools });
  expect([(await session.run()).reason, app.hold.runs.length]).toEqual(['answered', 1]);
});

test('a summary is written from no reasoning, and none is sent after it', async () => {
  const { chat, session } = await play([WORKS, { text: 'Done.' }, { text: 'What happened.' }], RESPONSES);
  expect([(await compact(session)).status, /Hm\.|gAAAA/.test(chat.last.raw)]).toEqual(['completed', false]);
  await session.run('next');
  expect([chat.last.raw.includes('What happened.'), idsIn(chat.last)]).toEqual([true, []]);
});
