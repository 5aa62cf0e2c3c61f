import { describe, expect, test } from 'vitest';
import { Midturn } from '../../../src/client/client.ts';
import { fork, thinkingIn } from '../../prompt/work.ts';
import { startChat } from '../../support/chat.ts';
import { expectProblem } from '../../support/harness.ts';

const CLAUDE = { provider: 'anthropic', model: 'claude-opus-5-6' };
const LOCAL = { provider: 'openai', model: 'local' };
const modelsOf = ({ requests }) => requests.map(({ body }) => body.model);

describe('a PATCH of provider, model and effort', () => {
  test.for(['no restart', 'restart', 'crash'])('applies from the next turn, with %s between', async (how) => {
    const { app, chat } = await startChat();
    const session = await app.session({ ...CLAUDE, effort: 'low', approval: ['hold'], on_restart: 'resume' });
    app.model.script({ tools: [app.hold.returns('a')] });
    const [{ waiting_for }, queued] = [await session.run(), await session.start('queued')];
    expect(await session.ok('PATCH', '', { ...LOCAL, effort: 'high' })).toMatchObject({ ...LOCAL, effort: 'high' });
    await app[how]?.();
    await session.ok('POST', `/tool_calls/${waiting_for[0].call_id}/approval`, { approved: true });
    expect((await session.ended(queued)).status).toBe('completed');
    expect(app.model.requests.map(({ body }) => [body.model, body.output_config.effort])).toEqual(
      Array(2).fill([CLAUDE.model, 'low']),
    );
    expect(thinkingIn(app.model.last)).toBe(1);
    expect(chat.requests.map(({ body }) => [body.model, body.reasoning_effort])).toEqual([['local', 'high']]);
  });

  test("restores the server's default for each that is null", async () => {
    const { app, chat } = await startChat();
    const session = await app.session({ ...CLAUDE, effort: 'max' });
    expect(await session.ok('PATCH', '', { effort: null })).toMatchObject({ ...CLAUDE, effort: null });
    expect(await session.ok('PATCH', '', { provider: null, model: null })).toMatchObject(LOCAL);
    await session.run();
    expect([modelsOf(chat), chat.last.body.reasoning_effort]).toEqual([['local'], undefined]);
  });

  test("is refused if the session's instructions would not fit the new model", async () => {
    const { app, chat } = await startChat();
    chat.models = [{ id: 'local', max_model_len: 2048 }];
    const session = await app.session({ ...CLAUDE, instructions: 'A rule. '.repeat(1000) });
    expectProblem(await session.call('PATCH', '', LOCAL), 413, 'too_large');
    expect(await session.get()).toMatchObject(CLAUDE);
  });
});

test('an unknown provider, or openai with the demo, is a 400 at creation, in a PATCH and in a fork', async () => {
  const { app } = await startChat({ provider: 'anthropic', model: 'demo' });
  const session = await app.session();
  for (const [fields, word] of [
    [{ provider: 'openai' }, 'demo'],
    [{ provider: 'ollama', model: 'local' }, 'provider'],
  ]) {
    const answers = [
      app.call('POST', '/sessions', fields),
      session.call('PATCH', '', fields),
      session.post('/fork', fields),
    ];
    for (const answer of answers) expect(expectProblem(await answer, 400, 'invalid_request').detail).toContain(word);
  }
  expect(await app.list('/sessions')).toMatchObject([{ provider: 'anthropic', model: 'demo' }]);
});

test('a fork takes another provider, model and effort, or keeps them, and its source is unchanged', async () => {
  const { app, chat } = await startChat();
  const session = await app.session({ ...CLAUDE, effort: 'low' });
  await session.run('first');
  expect(await (await fork(app, session)).get()).toMatchObject({ ...CLAUDE, effort: 'low' });
  const other = app.wrap(
    await new Midturn({ url: app.url, token: app.token }).forkSession(session.id, { ...LOCAL, effort: 'high' }),
  );
  await Promise.all([other.run('second'), session.run()]);
  expect(chat.last.body).toMatchObject({ model: 'local', reasoning_effort: 'high' });
  expect(chat.last.messages.slice(1).map(({ content }) => content)).toEqual(['first', 'ok', 'second']);
  expect(modelsOf(app.model)).toEqual([CLAUDE.model, CLAUDE.model]);
});

describe('after a change of provider', () => {
  test("each gets the other's calls and none of its thinking, and its own new thinking again", async () => {
    const { app, chat } = await startChat();
    const session = await app.session(CLAUDE);
    app.model.script(
      { thinking: 'signed', tools: [app.hold.returns('first')] },
      { thinking: 'unsigned', unsigned: true, text: 'ok' },
    );
    await session.run();
    await session.ok('PATCH', '', LOCAL);
    chat.script({ reasoning: 'pondering', tools: [app.hold.returns('second')] });
    await session.run();
    expect(chat.last.messages.flatMap((each) => each.reasoning_content ?? [])).toEqual(['pondering']);
    expect(chat.last.messages[3]).toMatchObject({ tool_call_id: 'toolu_1_1', content: 'first' });

    await session.ok('PATCH', '', CLAUDE);
    app.model.script({ thinking: 'afresh', tools: [app.hold.returns('third')] });
    expect(await session.run()).toMatchObject({ status: 'completed', steps: 2 });
    const { raw } = app.model.last;
    expect(['second', 'pondering', 'afresh'].map((text) => raw.includes(text))).toEqual([true, false, true]);
  });

  test('a call id that Anthropic refuses is replaced in requests, and stays as it is in the store', async () => {
    const { app, chat } = await startChat();
    const id = 'functions.hold:0';
    const refusal = "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'";
    app.model.rejects = ({ raw }) => raw.includes(id) && refusal;
    const session = await app.session();
    chat.script({ tools: [{ ...app.hold.returns('a'), id }] });
    await session.run();
    await session.ok('PATCH', '', CLAUDE);
    app.model.script({ tools: [app.hold.returns('b')] });
    expect([(await session.run()).status, app.model.rejections]).toEqual(['completed', 1]);
    expect(app.model.last.raw).toContain('toolu_1_1');
    expect((await session.list('/messages'))[1].content[0].id).toBe(id);
  });
});

test('OpenAPI has the three fields wherever they can be given or seen', async () => {
  const { app } = await startChat();
  const { schemas } = (await app.ok('GET', '/openapi.json')).components;
  expect(schemas.Provider.enum).toContain('openai');
  for (const name of ['CreateSession', 'UpdateSession', 'ForkSession', 'Session']) {
    const { provider, model, effort } = schemas[name].properties;
    expect([JSON.stringify(provider).includes('/Provider"'), !!model, !!effort], name).toEqual([true, true, true]);
  }
});
