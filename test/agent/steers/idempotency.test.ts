import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { expectProblem, start } from '../../support/harness.ts';
import { markersOf } from '../../support/prompt.ts';
import { shownText } from '../../support/stream.ts';
import { canary } from '../../support/tools.ts';

const keyed = (key = 'key-1') => ({ headers: { 'idempotency-key': key } });
const isReplay = (answer) => answer.headers.get('idempotent-replayed') === 'true';

const idle = (route, body) => async (session) => {
  await session.run();
  return [session.path + route, body];
};
const busy = (route, body) => async (session) => {
  await session.busy();
  return [session.path + route, body];
};
const waiting = (name, route, body) => async (session, app) => {
  app.model.script({ tools: [{ name, input: { file_path: 'a.txt' } }] });
  const [call] = (await session.run()).waiting_for;
  return [`${session.path}/tool_calls/${call.call_id}/${route}`, body];
};

/** Each brings a session to where the POST can be made, and gives its path and body. */
const POSTS = {
  sessions: async () => ['/sessions', { title: 'mine' }],
  messages: idle('/messages', { text: 'CI is red' }),
  fork: idle('/fork', {}),
  compact: idle('/compact', {}),
  turns: idle('/turns', { text: 'go' }),
  steer: busy('/steer', { text: 'the words' }),
  interrupt: busy('/interrupt', {}),
  pause: busy('/pause', {}),
  resume: busy('/resume', {}),
  approval: waiting('read', 'approval', { approved: false }),
  result: waiting('scan', 'result', { text: 'scanned' }),
  forget: async (session) => {
    const { finish } = await session.busy();
    const steer = await session.note('a rule', { persist: true });
    await finish();
    return [`${session.path}/steers/${steer.id}/forget`, {}];
  },
};

describe.each(Object.keys(POSTS))('a POST to %s with an Idempotency-Key', (name) => {
  test('acts once, though repeated at the same moment, later and after a crash', async () => {
    const app = await start();
    const client_tools = [{ name: 'scan', input_schema: { type: 'object' } }];
    const session = await app.session({ approval: ['read'], client_tools });
    const [path, body] = await POSTS[name](session, app);
    const post = () => app.call('POST', path, body, keyed());
    const answers = [...(await Promise.all([post(), post(), post()])), await post()];
    await app.crash();
    await session.idle();
    const before = await app.list('/sessions');
    answers.push(await post());
    expect(await app.list('/sessions')).toEqual(before);
    const [original, ...others] = answers.filter((answer) => !isReplay(answer));
    expect(others).toEqual([]);
    expect(original.status, original.text).toBeLessThan(300);
    const identity = ({ status, body }) => [status, body.id ?? body.call_id];
    expect(answers.map(identity)).toEqual(Array(5).fill(identity(original)));
  });
});

describe('an Idempotency-Key', () => {
  test('gives a steer as it now stands, which reached the model once and the disk never', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const text = canary();
    const post = () => session.post('/steer', { text }, keyed());
    await Promise.all(Array.from({ length: 10 }, post));
    await finish();
    expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text }]);
    expect((await post()).body).toMatchObject({ status: 'delivered', text: null });
    expect(await session.list('/turns')).toHaveLength(1);
    app.assertNotWritten(text);
  });

  test('keeps a repeated interrupt, pause or resume from reaching a later state', async () => {
    const session = await (await start()).session();
    const { turn } = await session.busy();
    await session.post('/interrupt', {}, keyed());
    await session.busy();
    expect((await session.post('/interrupt', {}, keyed())).body.id).toBe(turn.id);
    await session.post('/pause', {}, keyed());
    await session.post('/resume', {}, keyed());
    expect((await session.post('/pause', {}, keyed())).body.status).toBe('running');
    await session.pause();
    expect((await session.post('/resume', {}, keyed())).body.status).toBe('paused');
  });

  test("gives a turn's stream again from its start, or waits for it", async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ text: 'Looking. ', tools: [app.hold.call()] }, { text: 'Found.' });
    const open = () => app.stream('POST', `${session.path}/turns`, { text: 'go' }, keyed());
    const first = await open();
    const run = await app.hold.started(1);
    const during = await open();
    const waited = session.post('/turns?wait=true', { text: 'go' }, keyed());
    run.finish();
    expect((await waited).body.output).toBe('Found.');
    const streams = [first, during, await open()];
    await Promise.all(streams.map(({ ended }) => ended));
    expect(streams.map(({ events }) => shownText(events))).toEqual(Array(3).fill('Looking. Found.'));
    expect(streams.map(isReplay)).toEqual([false, true, true]);
  });

  test('refuses another body, but not the same one spelled differently', async () => {
    const session = await (await start()).session();
    await session.busy();
    await session.post('/steer', { text: 'a', intent: 'note' }, keyed());
    expectProblem(await session.post('/steer', { text: 'b', intent: 'note' }, keyed()), 409, 'idempotency_conflict');
    expect(isReplay(await session.post('/steer', '{ "intent": "note", "text": "a" }', keyed()))).toBe(true);
    expect(await session.list('/steers')).toHaveLength(1);
  });

  test('belongs to one path', async () => {
    const app = await start();
    const [one, two] = [await app.session(), await app.session()];
    const body = { text: 'go' };
    const answers = [];
    for (const path of [`${one.path}/turns`, `${two.path}/turns`, `${one.path}/steer`]) {
      answers.push(await app.call('POST', path, body, keyed()));
    }
    expect(answers.map((answer) => [answer.status, isReplay(answer)])).toEqual(Array(3).fill([202, false]));
  });

  test('is not used up by a request that was refused', async () => {
    const session = await (await start()).session();
    const post = () => session.post('/steer', { text: 'enough', intent: 'stop' }, keyed());
    expectProblem(await post(), 409, 'no_active_turn');
    await session.busy();
    const answer = await post();
    expect([answer.status, isReplay(answer)]).toEqual([202, false]);
  });

  test('lasts for 24 hours', async () => {
    const app = await start();
    const post = () => app.call('POST', '/sessions', {}, keyed());
    const began = Date.now();
    await post();
    onTestFinished(() => void vi.useRealTimers());
    const replayedAfter = async (hours) => {
      vi.setSystemTime(began + hours * 3_600_000);
      return isReplay(await post());
    };
    expect([await replayedAfter(23.9), await replayedAfter(24.1), await replayedAfter(24.2)]).toEqual([
      true,
      false,
      true,
    ]);
  });
});
