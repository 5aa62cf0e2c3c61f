// Where one Chat Completions server differs from another. The errors are worded as the servers word them.
import { describe, expect, test } from 'vitest';
import { isSummaryRequest } from '../../prompt/work.ts';
import { startChat } from '../../support/chat.ts';
import { IMAGE } from '../../support/tools.ts';

const callsIn = ({ messages }) => messages.flatMap(({ tool_calls }) => tool_calls ?? []);
const hasUserAfterTool = ({ roles }) => roles.join().includes('tool,user');
const WRONG_ORDER = "Unexpected role 'user' after role 'tool'";

describe('a server is refused once, with no event, and then always gets', () => {
  const extra = (...loc) => {
    return { status: 422, body: { object: 'error', message: { detail: [{ type: 'extra_forbidden', loc }] } } };
  };

  test.for([
    [
      'max_completion_tokens',
      ({ body }) => body.max_tokens,
      "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
      ({ body }) => body.max_completion_tokens === 32_000,
    ],
    [
      'the output limit that it names',
      ({ body }) => body.max_tokens > 16_384,
      'max_tokens is too large: 32000. This model supports at most 16384 completion tokens, whereas you provided 32000.',
      ({ body }) => body.max_tokens === 16_384,
    ],
    ['no stream_options', ({ body }) => body.stream_options, extra('body', 'stream_options')],
    ['no effort', ({ body }) => body.reasoning_effort, 'Unrecognized request argument supplied: reasoning_effort'],
    [
      'a lower effort',
      ({ body }) => body.reasoning_effort === 'xhigh',
      "Unsupported value: 'reasoning_effort' does not support 'xhigh' with this model.",
      ({ body }) => body.reasoning_effort === 'high',
    ],
    [
      'a lower effort, if it calls that a value',
      ({ body }) => body.reasoning_effort === 'xhigh',
      `invalid reasoning value: 'xhigh' (must be "high", "medium", "low", or "none")`,
      ({ body }) => body.reasoning_effort === 'high',
    ],
    [
      'a lower effort, if only its param names the field',
      ({ body }) => body.reasoning_effort === 'xhigh',
      { status: 400, body: { error: { message: "Invalid value: 'xhigh'.", param: 'reasoning_effort' } } },
      ({ body }) => body.reasoning_effort === 'high',
    ],
    ['no reasoning', ({ raw }) => raw.includes('reasoning_content'), extra('messages', 2, 'reasoning_content')],
    [
      'reasoning with every call',
      ({ messages }) => messages.some((each) => each.tool_calls && !each.reasoning_content),
      'thinking is enabled but reasoning_content is missing in assistant tool call message at index 4',
      ({ messages }) => messages[2].reasoning_content === 'Hm.',
    ],
    [
      'ids of nine characters',
      (request) => callsIn(request).some(({ id }) => !/^[a-z\d]{9}$/i.test(id)),
      'Tool call id was call_1_1 but must be a-z, A-Z, 0-9, with a length of 9.',
    ],
    [
      'short ids',
      (request) => callsIn(request).some(({ id }) => id.length > 40),
      "Invalid 'messages[4].tool_calls[0].id': string too long. Expected a string with maximum length 40.",
    ],
    ["a reply between a result and a user's message", hasUserAfterTool, WRONG_ORDER],
    [
      'roles that alternate for its template',
      hasUserAfterTool,
      { status: 500, message: 'Jinja Exception: conversation roles must alternate user and assistant roles' },
    ],
  ])('%s', async ([, isWrong, error, isRight = () => true]) => {
    const { app, chat } = await startChat();
    chat.rejects = (request) => isWrong(request) && error;
    for (const _ of [1, 2]) {
      const session = await app.session({ effort: 'xhigh' });
      const stream = await session.events();
      const picture = { ...app.hold.returns({ content: [IMAGE] }), id: 'long'.repeat(11) };
      chat.script({ reasoning: 'Hm.', tools: [app.hold.returns('a')] }, { tools: [picture] });
      await session.start();
      expect((await stream.next('turn.ended')).turn).toMatchObject({ status: 'completed', steps: 3 });
      expect([stream.of('model.retrying'), isRight(chat.last)]).toEqual([[], true]);
    }
    expect(chat.rejections).toBe(1);
  });
});

test("a steer in the tool's result is never refused by a server that takes no user's message there", async () => {
  const { app, chat, busy } = await startChat();
  chat.rejects = (request) => hasUserAfterTool(request) && WRONG_ORDER;
  const session = await app.session({ steer_placement: 'in_tool_result' });
  const { finish } = await busy(session);
  await session.note('use pnpm');
  expect([(await finish()).status, chat.rejections]).toEqual(['completed', 0]);
  expect(chat.last.messages.at(-1)).toMatchObject({ role: 'tool', content: expect.stringContaining('use pnpm') });
});

test('an error that names every option fails its turn, and teaches nothing', async () => {
  const { app, chat } = await startChat();
  const names = 'use max_completion_tokens, stream_options, reasoning_effort, missing reasoning_content';
  chat.rejects = ({ raw }) => raw.includes('poison') && `${names}, ${WRONG_ORDER}, tool call id too long`;
  const ends = [];
  for (const text of ['fine', 'poison', 'fine']) ends.push(await (await app.session({ effort: 'low' })).run(text));
  const [before, after] = chat.requests.map(({ body: { messages, ...options } }) => options);
  expect([ends[1].status, after]).toEqual(['failed', before]);
});

describe('the window', () => {
  const other = { id: 'other', max_model_len: 1_000_000 };

  test.for([
    ['llama.cpp, under any id', [{ id: 'model.gguf', meta: { n_ctx: 8192, n_ctx_train: 131_072 } }]],
    ['vLLM', [other, { id: 'local', max_model_len: 8192 }]],
    ['OpenRouter', [null, { id: 'local', context_length: 8192, top_provider: { max_completion_tokens: null } }]],
    ['Groq', [other, { id: 'local', context_window: 8192 }]],
    ['Mistral', [other, { id: 'local', max_context_length: 8192 }]],
  ])('is read from the list of models: %s', async ([, models]) => {
    const { app, chat } = await startChat();
    chat.models = models;
    const session = await app.session();
    await session.run();
    expect(chat.last.body.max_tokens + chat.last.tokens).toBeLessThanOrEqual(8192);
    expect((await session.post('/turns', { text: 'word '.repeat(8000) })).body.detail).toContain('8192');
  });

  test.for([
    (tokens) => `request (${tokens} tokens) exceeds the available context size (8192 tokens), try increasing it`,
    (tokens) =>
      `This model's maximum context length is 8192 tokens. However, your messages resulted in ${tokens} tokens.`,
    () => {
      const message = 'Input tokens exceed the configured limit of 8192 tokens.';
      return { status: 400, body: { error: { message, code: 'context_length_exceeded' } } };
    },
  ])('is learned from an overflow, which leads to compaction (%#)', async (overflow) => {
    const { app, chat } = await startChat();
    chat.rejects = ({ tokens }) => tokens > 8192 && overflow(tokens);
    let steps = 0;
    chat.fallback = (request) => {
      const usage = { prompt_tokens: request.tokens };
      const isDone = isSummaryRequest(request) || ++steps > 20;
      return isDone ? { text: 'ok', usage } : { tools: [app.hold.returns('a line of the log '.repeat(100))], usage };
    };
    expect(await (await app.session()).run()).toMatchObject({ status: 'completed', steps: 21 });
    expect(chat.requests.filter(isSummaryRequest).length).toBeGreaterThan(Math.max(chat.rejections >> 2, 1));
  });
});

describe('a model that takes no images gets a note in their place', () => {
  test.for([
    ['after it has refused one', null, 1],
    ['if the list of models says so', [{ id: 'local', architecture: { input_modalities: ['text'] } }], 0],
  ])('%s', async ([, models, rejections]) => {
    const { app, chat } = await startChat();
    const message = 'image input is not supported - hint: if this is unexpected, you may need to provide the mmproj';
    Object.assign(chat, { models, rejects: ({ raw }) => raw.includes('image_url') && { status: 500, message } });
    const session = await app.session();
    chat.script({ tools: [app.hold.returns({ content: [IMAGE] })] });
    expect([(await session.run()).status, chat.rejections]).toEqual(['completed', rejections]);
    expect(chat.last.messages.at(-1)).toMatchObject({ role: 'tool', content: expect.stringContaining('left out') });
    expect(await session.event('history.omitted')).toMatchObject({ what: 'images' });
  });
});

test('a history that is rejected twice for no named cause is summarised', async () => {
  const { app, chat } = await startChat();
  const session = await app.session();
  chat.script({ tools: [app.hold.returns('a')] });
  await session.run();
  chat.rejects = ({ roles }) => roles.includes('tool') && 'Invalid request.';
  expect([(await session.run()).status, (await session.run()).status]).toEqual(['failed', 'completed']);
  expect(chat.requests.some(isSummaryRequest)).toBe(true);
});

test('a limit on tokens a minute that counts max_tokens gets a smaller one', async () => {
  const { app, chat } = await startChat();
  const message = 'Request too large on tokens per minute (TPM): Limit 8000, Requested 33192';
  chat.rejects = ({ body, tokens }) => tokens + body.max_tokens > 8000 && { status: 413, message };
  expect([(await (await app.session()).run()).reason, chat.rejections]).toEqual(['answered', 1]);
});

test('a reply is given most of the room that the last count leaves in a small window', async () => {
  const { app, chat } = await startChat({ contextWindow: 8192 });
  const session = await app.session({ tools: [] });
  chat.fallback = ({ tokens }) => ({ text: 'ok', usage: { prompt_tokens: tokens, completion_tokens: 1 } });
  await session.run('word '.repeat(3600));
  await session.run();
  const free = 8192 - chat.last.tokens;
  expect([chat.last.body.max_tokens > free * 0.7, chat.last.body.max_tokens <= free]).toEqual([true, true]);
});

test('an error that quotes the key, or reasoning that is not stored, is stored without it', async () => {
  const { app, chat } = await startChat();
  const reasoning = 'So the door code that they gave is 4417.';
  chat.script(
    { reasoning, tools: [app.hold.returns('ok')] },
    { status: 401, message: `Key ${app.apiKey} sent: ${reasoning}` },
  );
  const turn = await (await app.session()).run('go', { context: 'PIN=4417' });
  expect(turn.error.message).toBe('Key […] sent: […]');
  app.assertNotWritten(app.apiKey, reasoning);
});
