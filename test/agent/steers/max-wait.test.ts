import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { gate } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { firstResultOf, noticesOf, withMovedCall } from '../../support/jobs.ts';
import { SHARED_POSTGRES } from '../../support/postgres.ts';
import { assertExtends, markersOf, resultsOf, textOf } from '../../support/prompt.ts';
import { LONG_WAIT } from '../../support/session.ts';
import { canary, HeldTool } from '../../support/tools.ts';

const LOOKUP = { name: 'lookup', input_schema: { type: 'object' } };
const HOUR = 3_600_000;

async function setUp(fields = {}, options = {}) {
  const app = await start(options);
  const session = await app.session(fields);
  return { app, session, events: await session.events() };
}

const statusOf = async (session, steer) => (await session.get(`/steers/${steer.id}`)).status;

describe('a steer whose time is up', () => {
  test('moves the running call with its output so far, skips the rest, and reaches the model', async () => {
    const { app, session, events } = await setUp();
    const { run } = await session.busy({ others: [app.hold.returns('second')] });
    run.context.output('half done');
    const words = canary();
    expect(await session.settled(await session.note(words, { max_wait_ms: 5 }))).toMatchObject({
      status: 'delivered',
      max_wait_ms: 5,
    });
    const [job] = await session.list('/jobs');
    expect(job).toMatchObject({ name: 'hold', status: 'running', detached: false, ended_at: null });
    expect(resultsOf(app.model.last).map(({ is_error }) => is_error)).toEqual([undefined, true]);
    expect(firstResultOf(app.model.last)).toMatch(new RegExp(`${job.id}.*half done`, 's'));
    await events.next('tool.finished', 2);
    expect(events.of('tool.finished').map(({ outcome }) => outcome)).toEqual(['background', 'skipped']);
    expect([markersOf(app.model.last).length, run.context.signal.aborted, app.hold.runs.length]).toEqual([1, false, 1]);
    app.assertNotWritten(words);
  });

  test('moves all the read-only calls that run together', async () => {
    const peek = new HeldTool('peek', { read_only: true });
    const { app, session } = await setUp({}, { tools: [peek.tool] });
    app.model.script({ tools: [peek.call(), peek.call()] });
    await session.start();
    await peek.started(2);
    await session.settled(await session.note('now', { max_wait_ms: 0 }));
    expect(await session.list('/jobs')).toMatchObject([{ status: 'running' }, { status: 'running' }]);
  });

  test('lets the reply being written finish, and then moves its first call', async () => {
    const { app, session, events } = await setUp();
    const rest = gate();
    app.model.script({ text: ['Half', rest], tools: [app.hold.call()] });
    await session.start();
    await events.next('text.delta');
    const steer = await session.note('now', { max_wait_ms: 0 });
    expect(await statusOf(session, steer)).toBe('pending');
    rest.open();
    expect((await session.settled(steer)).step).toBe(2);
    expect((await app.hold.started(1)).context.signal.aborted).toBe(false);
  });

  test('leaves an approval waiting, and moves the call once it runs', async () => {
    const { app, session } = await setUp({ approval: ['hold'] });
    app.model.script({ tools: [app.hold.call()] });
    const [{ call_id }] = (await session.run()).waiting_for;
    const steer = await session.note('now', { max_wait_ms: 0 });
    expect([await statusOf(session, steer), (await session.get()).status]).toEqual(['pending', 'waiting']);
    await session.ok('POST', `/tool_calls/${call_id}/approval`, { approved: true });
    expect((await session.settled(steer)).status).toBe('delivered');
  });

  test('waits while the session has all the jobs that it may, until one ends', async () => {
    const { app, session } = await setUp({}, { maxJobs: 1 });
    const { run } = await withMovedCall(session);
    app.model.script({ tools: [app.hold.call()] });
    await session.note('another');
    await app.hold.started(2);
    const steer = await session.note('now', { max_wait_ms: 0 });
    expect(await statusOf(session, steer)).toBe('pending');
    run.finish();
    expect((await session.settled(steer)).status).toBe('delivered');
    expect(await session.list('/jobs')).toMatchObject([{ status: 'ok' }, { status: 'running' }]);
  });
});

// These move the clock on by hours, which would end a node's lease.
describe.skipIf(SHARED_POSTGRES)("a steer's clock", () => {
  /** Hours pass at a word. Timers stay real, so a pause and a resume make the turn look at its clock. */
  function passingTime() {
    const real = performance.now.bind(performance);
    let skipped = 0;
    const spy = vi.spyOn(performance, 'now').mockImplementation(() => real() + skipped);
    onTestFinished(() => spy.mockRestore());
    return (hours: number) => {
      skipped += hours * HOUR;
    };
  }

  test('counts neither the time before it came nor a pause, and adds up over calls', async () => {
    const pass = passingTime();
    const { app, session } = await setUp();
    const { release } = await session.busy({ others: [app.hold.call()] });
    pass(10);
    const steer = await session.note('soon', { max_wait_ms: 3 * HOUR });
    pass(2);
    await session.pause();
    pass(10);
    await session.resume();
    release();
    await app.hold.started(2);
    expect(await statusOf(session, steer)).toBe('pending');
    pass(1);
    await session.pause();
    await session.resume();
    expect((await session.settled(steer)).status).toBe('delivered');
    expect(await session.list('/jobs')).toHaveLength(1);
  });

  test('goes with the steer when that is retracted', async () => {
    const pass = passingTime();
    const { session } = await setUp();
    const { finish } = await session.busy();
    await session.ok('DELETE', `/steers/${(await session.note('soon', { max_wait_ms: HOUR })).id}`);
    pass(2);
    await session.pause();
    await session.resume();
    await finish();
    expect(await session.list('/jobs')).toEqual([]);
  });
});

describe('max_wait_ms', () => {
  test("is the session's by default, which is the server's", async () => {
    const { session } = await setUp({}, { steerMaxWaitMs: 2 * HOUR });
    await session.busy();
    const waitOf = async (more = {}) => (await session.note('a', more)).max_wait_ms;
    expect([await waitOf(), await waitOf({ max_wait_ms: 2 ** 40 })]).toEqual([2 * HOUR, 2 ** 40]);
    await session.ok('PATCH', '', { steer_max_wait_ms: HOUR });
    expect(await waitOf()).toBe(HOUR);
    expect((await session.ok('PATCH', '', { steer_max_wait_ms: null })).steer_max_wait_ms).toBe(2 * HOUR);
    expect(await session.list('/jobs')).toEqual([]);
  });

  test('is null when nothing sets it, and a PATCH of it alone hurries the steer, from a form too', async () => {
    const { app, session } = await setUp();
    await session.busy();
    const steer = await session.note('whenever');
    expect(steer).toMatchObject({ status: 'pending', max_wait_ms: null });
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    expect((await session.call('PATCH', `/steers/${steer.id}`, 'max_wait_ms=0', { headers })).status).toBe(200);
    await session.settled(steer);
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'whenever' }]);
  });

  test.for([-1, 1.5, '5', true])('cannot be %j', async (max_wait_ms) => {
    const { session } = await setUp();
    const answer = await session.post('/steer', { text: 'a', max_wait_ms });
    expect(expectProblem(answer, 400, 'invalid_request').detail).toContain('max_wait_ms');
  });
});

describe('a redirect', () => {
  test('kills the running call, keeps its output, and brings earlier steers along', async () => {
    const { app, session } = await setUp();
    const { turn, run } = await session.busy({ others: [app.hold.returns('second')] });
    run.context.output('half done');
    await session.note('first');
    await session.steer('wrong branch', { intent: 'redirect' });
    expect((await session.wait(turn)).reason).toBe('answered');
    expect([run.context.signal.aborted, app.hold.runs.length]).toEqual([true, 1]);
    expect(firstResultOf(app.model.last)).toMatch(/half done.*killed/s);
    expect(markersOf(app.model.last).map(({ intent }) => intent)).toEqual(['note', 'redirect']);
  });

  test('kills a moved call', async () => {
    const { app, session } = await setUp();
    const { turn, run, job } = await withMovedCall(session);
    await session.steer('wrong branch', { intent: 'redirect' });
    expect((await session.wait(turn)).reason).toBe('answered');
    expect([run.context.signal.aborted, noticesOf(app.model.last)]).toEqual([true, [`${job.id} killed`]]);
  });

  test('brings the notice of what it killed, although it cut a reply that had not begun', async () => {
    const { app, session } = await setUp();
    const { turn, run } = await session.busy();
    app.model.script({ before: gate() });
    await session.note('first', { max_wait_ms: 0 });
    await app.model.request(2);
    await session.steer('wrong branch', { intent: 'redirect' });
    await session.wait(turn);
    expect([run.context.signal.aborted, app.model.requests.length, noticesOf(app.model.last).length]).toEqual([
      true,
      3,
      1,
    ]);
    assertExtends(app.model.requests[1], app.model.last);
  });

  test("does not wait for a plugin's check of a call", async () => {
    const asked = gate();
    const pre_tool_call = () => {
      asked.open();
      return gate();
    };
    const { app, session } = await setUp(
      {},
      { hookTimeoutMs: HOUR, plugins: [{ name: 'slow', hooks: { pre_tool_call } }] },
    );
    app.model.script({ tools: [app.hold.call()] });
    await session.start();
    await asked;
    expect((await session.settled(await session.steer('no', { intent: 'redirect' }))).status).toBe('delivered');
  });

  test('kills at once in a paused turn, which stays paused', async () => {
    const { app, session } = await setUp();
    const { turn, run } = await session.busy();
    await session.pause();
    const steer = await session.steer('wrong branch', { intent: 'redirect' });
    expect([run.context.signal.aborted, steer.status, (await session.get()).status]).toEqual([
      true,
      'pending',
      'paused',
    ]);
    await session.resume();
    await session.wait(turn);
    expect(markersOf(app.model.last)).toHaveLength(1);
  });

  test("tells the model that the outcome of a client's call is unknown", async () => {
    const { app, session } = await setUp({ client_tools: [LOOKUP] });
    app.model.script({ tools: [{ name: 'lookup' }] });
    const turn = await session.run();
    await session.steer('never mind', { intent: 'redirect' });
    expect((await session.ended(turn)).waiting_for).toEqual([]);
    expect(firstResultOf(app.model.last)).toContain('outcome unknown');
  });
});

test('no stored result points at a steer that later turns do not have', async () => {
  const { app, session } = await setUp();
  const { finish } = await session.busy({ others: [app.hold.call()] });
  await session.steer('not that', { intent: 'constraint', max_wait_ms: LONG_WAIT });
  await finish();
  expect(textOf((await session.list('/messages'))[2].content)).toMatch(
    /Skipped: the user stepped in [^.]*\. To run it [^.]*\.$/,
  );
});
