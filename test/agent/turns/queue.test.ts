import { describe, expect, test } from 'vitest';
import { Refusal } from '../../../src/protocol/errors.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { markersOf, textOf } from '../../support/prompt.ts';
import { StoreSpy } from '../../support/store.ts';
import { shownText } from '../../support/stream.ts';
import { canary } from '../../support/tools.ts';

/** The prompts written as `<name>` that the model was last sent, in order. */
const promptsSent = (app) => app.model.last.raw.match(/<q\d+>/g);

describe('queued turns', () => {
  test('run one at a time in order, and only they are announced as queued', async () => {
    const app = await start();
    const session = await app.session();
    const events = await session.events();
    const { turn, release } = await session.busy();
    const [first, second] = [await session.start('<q1>'), await session.start('<q2>')];
    expect(first).toMatchObject({ status: 'queued', started_at: null });
    expect(JSON.stringify(await session.list('/messages'))).not.toContain('<q1>');
    release();
    await events.next('turn.ended', 3);
    const life = events.events.filter(({ type }) => type.startsWith('turn.'));
    expect(life.map((event) => [event.type, event.turn.id])).toEqual([
      ['turn.started', turn.id],
      ['turn.queued', first.id],
      ['turn.queued', second.id],
      ['turn.ended', turn.id],
      ['turn.started', first.id],
      ['turn.ended', first.id],
      ['turn.started', second.id],
      ['turn.ended', second.id],
    ]);
    expect(app.model.requests.slice(1).map(({ last }) => textOf(last))).toEqual(['held output', '<q1>', '<q2>']);
  });

  test('sent at the same moment all run once, in the order of the list', async () => {
    const app = await start();
    const session = await app.session();
    await Promise.all(Array.from({ length: 30 }, (_, n) => session.start(`<q${n}>`, { client_id: `<q${n}>` })));
    const turns = await session.idle();
    expect(turns.map(({ status }) => status)).toEqual(Array(30).fill('completed'));
    expect(promptsSent(app)).toEqual(turns.map((turn) => turn.client_id));
  });

  test('are overtaken by a steer', async () => {
    const app = await start();
    const session = await app.session();
    const { release } = await session.busy();
    const queued = await session.start('<q1>');
    await session.note('sent later');
    release();
    await session.wait(queued);
    expect(markersOf(app.model.requests[1])).toEqual([{ intent: 'note', text: 'sent later' }]);
    expect(app.model.requests[1].raw).not.toContain('<q1>');
  });

  test("stream their own events, and none of the turn's before them", async () => {
    const app = await start();
    const session = await app.session();
    const { release } = await session.busy();
    app.model.script({ text: 'For the first.' }, { text: 'For the second.' });
    const stream = await app.stream('POST', `${session.path}/turns`, { text: '<q1>' });
    const { turn } = await stream.next('turn.queued');
    release();
    expect(await stream.ended).toBe('closed');
    expect(shownText(stream.events)).toBe('For the second.');
    expect(stream.events.at(-1).turn).toMatchObject({ id: turn.id, status: 'completed' });
  });

  test('go on after the turn before them fails', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const queued = await session.start('<q1>');
    app.model.script({ status: 401 });
    expect((await finish()).status).toBe('failed');
    expect((await session.wait(queued)).status).toBe('completed');
  });

  test('keep their context for themselves while they wait', async () => {
    const app = await start();
    const session = await app.session();
    const { release } = await session.busy();
    const context = canary();
    const queued = await session.start('<q1>', { context });
    app.assertNotWritten(context);
    release();
    await session.wait(queued);
    expect(app.model.requests.map(({ raw }) => raw.includes(context))).toEqual([false, false, true]);
  });

  test.each([
    ['restart', /shutdown|server_restart/],
    ['crash', /server_restart/],
  ])('survive a %s, but do not run without the context that it lost', async (how, reason) => {
    const app = await start();
    const session = await app.session();
    await session.busy();
    await session.start('<q1>');
    await session.start('<q2>', { context: 'lost' });
    await session.start('<q3>', { ephemeral_system_prompt: 'lost' });
    await session.start('<q4>');
    await app[how]();
    const turns = await session.idle();
    const lost = { status: 'interrupted', reason: expect.stringMatching(reason) };
    expect(turns).toMatchObject([lost, { status: 'completed' }, lost, lost, { status: 'completed' }]);
    expect(promptsSent(app)).toEqual(['<q1>', '<q4>']);
  });
});

describe('a busy session', () => {
  test('refuses a turn with if_busy: reject, which an idle one runs', async () => {
    const session = await (await start()).session();
    const { turn, finish } = await session.busy();
    const problem = expectProblem(await session.post('/turns', { text: 'x', if_busy: 'reject' }), 409, 'session_busy');
    expect(problem.active_turn_id).toBe(turn.id);
    await finish();
    expect((await session.run('x', { if_busy: 'reject' })).status).toBe('completed');
    expect(await session.list('/turns')).toHaveLength(2);
  });

  test('refuses turns past the limit until there is room again', async () => {
    const app = await start({ maxQueuedTurns: 2 });
    const session = await app.session();
    const { release } = await session.busy();
    const first = await session.start('<q1>');
    await session.start('<q2>');
    const refused = await session.post('/turns', { text: '<q3>' });
    expectProblem(refused, 429, 'too_many_pending');
    expect(Number(refused.headers.get('retry-after'))).toBeGreaterThan(0);
    await session.ok('DELETE', `/turns/${first.id}`);
    await session.start('<q4>');
    release();
    await session.idle();
    expect(promptsSent(app)).toEqual(['<q2>', '<q4>']);
  });
});

describe('cancelling', () => {
  test('ends a queued turn, answers whoever waits for it, and leaves no trace in the history', async () => {
    const app = await start();
    const session = await app.session();
    const { release } = await session.busy();
    const stream = await app.stream('POST', `${session.path}/turns`, { text: '<q1>' });
    const { turn } = await stream.next('turn.queued');
    const waiting = session.wait(turn);
    await session.start('<q2>');
    const cancelled = await session.ok('DELETE', `/turns/${turn.id}`);
    expect(cancelled).toMatchObject({ status: 'cancelled', reason: 'user', started_at: null });
    expect(await waiting).toEqual(cancelled);
    await stream.ended;
    expect(stream.types).toEqual(['turn.queued', 'turn.ended']);
    release();
    await session.idle();
    await app.restart();
    await session.run('<q3>');
    expect(promptsSent(app)).toEqual(['<q2>', '<q3>']);
  });

  test('is refused for a turn that is running, has ended or does not exist', async () => {
    const session = await (await start()).session();
    const { turn, finish } = await session.busy();
    expectProblem(await session.call('DELETE', `/turns/${turn.id}`), 409, 'turn_not_queued');
    expect((await finish()).status).toBe('completed');
    expectProblem(await session.call('DELETE', `/turns/${turn.id}`), 409, 'turn_not_queued');
    expectProblem(await session.call('DELETE', '/turns/turn_none'), 404, 'not_found');
  });
});

describe('an interrupt', () => {
  test.each([
    [false, 'completed', 3],
    [true, 'cancelled', 1],
  ])('with clear_queue %s leaves the queue %s', async (clear_queue, status, requests) => {
    const app = await start();
    const session = await app.session();
    const { turn } = await session.busy();
    await session.start('<q1>');
    await session.start('<q2>');
    expect(await session.interrupt({ clear_queue })).toMatchObject({ id: turn.id, status: 'interrupted' });
    expect((await session.idle()).slice(1)).toMatchObject([{ status }, { status }]);
    expect(app.model.requests).toHaveLength(requests);
  });

  test('that names the wrong turn clears nothing', async () => {
    const session = await (await start()).session();
    await session.busy();
    const queued = await session.start();
    const answer = await session.post('/interrupt', { expected_turn_id: queued.id, clear_queue: true });
    expectProblem(answer, 409, 'turn_mismatch');
    expect(await session.list('/turns')).toMatchObject([{ status: 'running' }, { status: 'queued' }]);
  });
});

test('a queued turn is answered as it was stored, and its prompt is not read back for that', async () => {
  const store = new StoreSpy();
  const session = await (await start({ wrapStore: store.wrap })).session();
  await session.busy();
  const body = { text: 'x'.repeat(300_000), client_id: 'one', output_schema: { type: 'object' } };
  const send = () => session.post('/turns', body, { headers: { 'idempotency-key': 'one' } });
  store.reads.length = 0;
  const first = await send();
  expect(store.reads).not.toContain('turn');
  expect([first.status, first.body.status, textOf(first.body.input)]).toEqual([202, 'queued', body.text]);
  expect(await session.ok('GET', `/turns/${first.body.id}`)).toEqual(first.body);
  expect((await send()).body).toEqual(first.body);
});

describe('clearing a queue of large prompts', () => {
  async function heavyQueue() {
    const store = new StoreSpy();
    const session = await (await start({ wrapStore: store.wrap })).session();
    await session.busy();
    const queued = [];
    for (let n = 0; n < 3; n++) queued.push((await session.start('x'.repeat(300_000))).id);
    const statuses = async () => (await session.list('/turns')).map(({ status }) => status);
    return { store, session, queued, statuses };
  }
  const cancelledIn = (changes) =>
    changes.filter(({ type, row }) => type === 'turn' && row.status === 'cancelled').map(({ row }) => row.id);

  test('erases one in each commit, and answers after the last', async () => {
    const { store, session, queued, statuses } = await heavyQueue();
    const commits = [];
    store.beforeCommit = (changes) => commits.push(cancelledIn(changes));
    await session.interrupt({ clear_queue: true });
    expect(commits.filter((ids) => ids.length > 0)).toEqual(queued.toReversed().map((id) => [id]));
    expect(await statuses()).toEqual(['interrupted', 'cancelled', 'cancelled', 'cancelled']);
  });

  test('cancels nothing if it names the wrong turn', async () => {
    const { session, queued, statuses } = await heavyQueue();
    const answer = await session.post('/interrupt', { expected_turn_id: queued[0], clear_queue: true });
    expectProblem(answer, 409, 'turn_mismatch');
    expect(await statuses()).toEqual(['running', 'queued', 'queued', 'queued']);
  });

  test('leaves the first turns of the queue if a commit fails', async () => {
    const { store, session, queued } = await heavyQueue();
    store.beforeCommit = (changes) => {
      if (cancelledIn(changes).includes(queued[1])) throw new Refusal('unavailable', 'The test failed this commit.');
    };
    expectProblem(await session.post('/interrupt', { clear_queue: true }), 503, 'unavailable');
    const turns = (await session.idle()).slice(1);
    expect(turns.map(({ status }) => status === 'cancelled')).toEqual([false, false, true]);
  });
});
