// What a steer with no options does. intents.test.ts has what each intent does when it is made to wait.
import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { assertExtends, count, LABEL, markersOf, textOf } from '../../support/prompt.ts';
import { canary } from '../../support/tools.ts';

const rolesOf = ({ messages }) => messages.map(({ role }) => role);
const optionsOf = ({ intent, persist, max_wait_ms }) => [intent, persist, max_wait_ms];

/** A turn whose reply has stopped in mid-sentence. */
async function writing(fields = {}, options = {}) {
  const app = await start(options);
  const session = await app.session(fields);
  const rest = gate();
  app.model.script({ text: ['I will drop the table', rest] });
  const turn = await session.start();
  await session.event('text.delta');
  return { app, session, turn, rest };
}

describe('a plain steer', () => {
  test('is read while a call goes on as a job, and the calls after that are skipped', async () => {
    const app = await start();
    const session = await app.session();
    const { run, finish } = await session.busy({ others: [app.hold.returns('second')] });
    const words = canary();
    expect(await session.settled(await session.steer(words))).toMatchObject({ status: 'delivered', via: 'marker' });
    expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: words }]);
    assertExtends(...app.model.requests);
    expect(run.context.signal.aborted).toBe(false);
    expect((await finish()).reason).toBe('answered');
    expect(await session.list('/tool_calls')).toMatchObject([{ outcome: 'background' }, { outcome: 'skipped' }]);
    expect(await session.list('/jobs')).toMatchObject([{ status: 'ok' }]);
    app.assertNotWritten(words, LABEL);
  });

  test.for(['after_tool_results', 'in_tool_result'])(
    'that cuts off a reply gets a message that is only in requests, %s',
    async (steer_placement) => {
      const { app, session, turn } = await writing({ steer_placement });
      app.model.script({ tools: [app.hold.returns('ran')] }, { text: 'I kept it.' });
      const words = canary();
      const steer = await session.settled(await session.steer(words));
      expect(await session.wait(turn)).toMatchObject({ reason: 'answered', output: 'I kept it.' });
      const [first, second, third] = app.model.requests;
      expect([rolesOf(second), textOf(second.messages[1].content)]).toEqual([
        ['user', 'assistant', 'user'],
        'I will drop the table',
      ]);
      assertExtends(first, second);
      assertExtends(second, third);
      const messages = await session.list('/messages');
      expect(messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'assistant', 'user', 'assistant']);
      expect(steer).toMatchObject({ via: 'marker', after_message_id: messages[1].id, message_id: null });
      expect((await session.run()).reason).toBe('answered');
      expect(app.model.last.raw).not.toContain(words);
      app.assertNotWritten(words, LABEL);
    },
  );

  test('makes markers of the steers that are delivered with it, in order', async () => {
    const { app, session, turn } = await writing();
    const [before, words, after] = [canary(), canary(), canary()];
    await session.pause();
    await session.note(before);
    await session.steer(words);
    await session.steer(after, { intent: 'correction' });
    await session.resume();
    await session.wait(turn);
    expect(markersOf(app.model.last).map(({ text }) => text)).toEqual([before, words, after]);
    app.assertNotWritten(before, words, after);
  });

  test('makes a marker even of a steer that was on its way as a message', async () => {
    const { app, session, turn } = await writing();
    const [before, words] = [canary(), canary()];
    app.model.script({ before: gate() });
    await session.steer(before, { intent: 'correction' });
    expect(markersOf(await app.model.request(2))).toEqual([]);
    await session.steer(words);
    await session.wait(turn);
    expect(markersOf(app.model.last).map(({ text }) => text)).toEqual([before, words]);
    expect(await session.list('/steers')).toMatchObject([{ via: 'marker' }, { via: 'marker' }]);
    app.assertNotWritten(before, words);
  });

  test('that is persisted after a reply is still answered after a crash, and stays in its place', async () => {
    const { app, session, turn } = await writing({}, { onRestart: 'resume' });
    app.model.script({ thinking: ['Hmm', gate()] }, { text: 'I kept it.' });
    await session.settled(await session.steer('keep it', { persist: true }));
    await app.crash();
    expect(await session.ended(turn)).toMatchObject({ reason: 'answered', output: 'I kept it.' });
    await session.run();
    expect(rolesOf(app.model.last)).toEqual(['user', 'assistant', 'user', 'assistant', 'user']);
    expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'keep it' }]);
  });

  test('does not wait for a plugin that is checking a call', async () => {
    const asked = gate();
    const pre_tool_call = () => {
      asked.open();
      return gate();
    };
    const app = await start({ plugins: [{ name: 'slow', hooks: { pre_tool_call } }], hookTimeoutMs: 600_000 });
    const session = await app.session();
    app.model.script({ tools: [app.hold.call()] });
    await session.start();
    await asked;
    expect((await session.settled(await session.steer('wait'))).status).toBe('delivered');
    expect([await session.list('/tool_calls'), app.hold.runs]).toMatchObject([[{ outcome: 'skipped' }], []]);
  });

  test('is a message in a session without tools, and a prompt in an idle one', async () => {
    const { session, turn } = await writing({ tools: [] });
    expect((await session.settled(await session.steer('keep it'))).via).toBe('message');
    await session.wait(turn);
    expect(await session.steer('go on')).toMatchObject({ intent: 'instruction', status: 'promoted' });
  });
});

describe('the options in force', () => {
  test.for([
    [{}, {}, ['instruction', false, 0]],
    [{}, { intent: 'note' }, ['note', false, null]],
    [{}, { intent: 'constraint' }, ['constraint', true, 0]],
    [{}, { intent: 'correction' }, ['correction', false, 0]],
    [{}, { intent: 'stop' }, ['stop', false, null]],
    [{}, { persist: true, max_wait_ms: 9 }, ['instruction', true, 9]],
    [{ persist_steers: true, steer_max_wait_ms: 5 }, {}, ['instruction', true, 5]],
    [{ steer_max_wait_ms: 5 }, { intent: 'note' }, ['note', false, 5]],
    [{ steer_max_wait_ms: 5 }, { max_wait_ms: 0 }, ['instruction', false, 0]],
    [{ persist_steers: false }, { intent: 'constraint' }, ['constraint', true, 0]],
    [{ persist_steers: true }, { intent: 'constraint', persist: false }, ['constraint', false, 0]],
    [{ steer_intent: 'constraint' }, {}, ['constraint', true, 0]],
    [{ steer_intent: 'note' }, { intent: 'instruction' }, ['instruction', false, 0]],
  ])('in a session with %j, for a steer with %j, are %j', async ([fields, given, expected]) => {
    const session = await (await start()).session(fields);
    await session.busy();
    expect(optionsOf(await session.steer('words', given))).toEqual(expected);
  });

  test("follow the server's intent, also in a stored session, unless the session has its own", async () => {
    const app = await start();
    const [follows, own] = [await app.session(), await app.session({ steer_intent: 'correction' })];
    await app.restart({ steerIntent: 'note' });
    const intents = async (session) => [(await session.get()).steer_intent, (await session.steer('go')).intent];
    expect([await intents(follows), await intents(own)]).toEqual([
      ['note', 'note'],
      ['correction', 'correction'],
    ]);
    await own.ok('PATCH', '', { steer_intent: null });
    await follows.ok('PATCH', '', { steer_intent: 'instruction' });
    expect([(await own.get()).steer_intent, (await follows.get()).steer_intent]).toEqual(['note', 'instruction']);
    expectProblem(await own.call('PATCH', '', { steer_intent: 'shout' }), 400, 'invalid_request');
  });

  test('keep a constraint for later turns, within the limit on persisted steers', async () => {
    const app = await start({ contextWindow: 20_000 });
    const session = await app.session();
    const { finish } = await session.busy();
    const rule = canary();
    await session.steer(rule, { intent: 'constraint' });
    expectProblem(await session.post('/steer', { text: 'word '.repeat(5000), intent: 'constraint' }), 413, 'too_large');
    await finish();
    await session.run('continue');
    expect(count(app.model.last.raw, rule)).toBe(1);
  });
});

test('each reply has its step and why it ended, which is `cut` if a steer cut it off', async () => {
  const app = await start();
  const session = await app.session();
  app.model.script({ tools: [app.hold.returns('x')] }, { text: ['Half', gate()] });
  const stream = await session.events();
  const turn = await session.start();
  await stream.next('text.delta');
  await session.steer('shorter');
  await session.ended(turn);
  const replies = (await session.list('/messages')).filter(({ role }) => role === 'assistant');
  expect(replies.map(({ step, stop_reason }) => `${step} ${stop_reason}`)).toEqual([
    '1 tool_use',
    '2 cut',
    '3 end_turn',
  ]);
});
