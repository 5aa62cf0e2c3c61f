import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { evicted } from '../../prompt/work.ts';
import { gate } from '../../support/gate.ts';
import { start, startProcess } from '../../support/harness.ts';
import { assertExtends, markersOf, resultsOf, textOf } from '../../support/prompt.ts';
import { StoreSpy } from '../../support/store.ts';
import { shownText } from '../../support/stream.ts';
import { canary } from '../../support/tools.ts';

const PAY = { name: 'pay', input_schema: { type: 'object' } };
const resultTexts = (request) => resultsOf(request).map(({ content }) => textOf(content));

async function setUp(fields = {}, options = {}) {
  const app = await start(options);
  const session = await app.session({ on_restart: 'resume', client_tools: [PAY], ...fields });
  const answer = (id, what, body) => session.post(`/tool_calls/${id}/${what}`, body);
  const approve = ({ waiting_for }) => answer(waiting_for[0].call_id, 'approval', { approved: true });
  return { app, model: app.model, session, answer, approve, now: (turn) => session.get(`/turns/${turn.id}`) };
}

test("on_restart is the server's default, unless it is given or changed", async () => {
  const app = await start();
  expect((await (await app.session()).get()).on_restart).toBe('interrupt');
  await app.restart({ onRestart: 'resume' });
  const session = await app.session({ on_restart: 'interrupt' });
  const { turn } = await session.busy();
  expect((await session.ok('PATCH', '', { on_restart: null })).on_restart).toBe('resume');
  await app.crash();
  expect((await session.ended(turn)).reason).toBe('answered');
});

describe.for(['crash', 'restart'])('after a %s, a turn that', (how) => {
  test('waited for an approval still does, and its call is checked again and runs once', async () => {
    const checked = [];
    const plugins = [{ name: 'audit', hooks: { pre_tool_call: ({ input }) => void checked.push(input) } }];
    const { app, model, session, approve, now } = await setUp({ approval: ['hold'] }, { plugins });
    model.script({ tools: [app.hold.returns('ran')] });
    const turn = await session.run();
    for (let i = 0; i < 5; i++) await app[how]();
    expect(await now(turn)).toEqual(turn);
    await approve(turn);
    expect((await session.ended(turn)).reason).toBe('answered');
    expect([app.hold.runs.length, checked]).toEqual([1, [{ output: 'ran' }, { output: 'ran' }]]);
    assertExtends(...model.requests);
    const stream = await session.events();
    await stream.next('turn.ended');
    expect([stream.of('turn.started').length, stream.of('turn.recovered').at(-1).lost_steers]).toEqual([1, []]);
  });

  test('was paused with an approved call is still paused, and the approval stands', async () => {
    const { app, model, session, approve, now } = await setUp({ approval: ['hold'] });
    model.script({ tools: [app.hold.returns('ran')] });
    const turn = await session.run();
    await session.pause();
    await approve(turn);
    await app[how]();
    await session.event('turn.recovered');
    expect([(await now(turn)).status, app.hold.runs.length]).toEqual(['paused', 0]);
    await session.resume();
    expect([(await session.wait(turn)).reason, app.hold.runs.length]).toEqual(['answered', 1]);
  });

  test.for([false, true])("waited for a client's result still takes it, moved: %s", async (moved) => {
    const { app, model, session, answer } = await setUp();
    model.script({ tools: [{ name: 'pay', id: 'call_1' }] });
    const turn = await session.run();
    if (moved) await session.settled(await session.note('meanwhile', { persist: true, max_wait_ms: 0 }));
    await session.wait(turn);
    await app[how]();
    expect(await session.wait(turn)).toMatchObject({ status: 'waiting', waiting_for: [{ call_id: 'call_1' }] });
    expect((await answer('call_1', 'result', { text: 'paid' })).status).toBe(200);
    expect((await session.ended(turn)).reason).toBe('answered');
    expect(model.last.raw).toContain(moved ? 'with the status \\"ok\\"' : 'paid');
  });

  test('ran a tool keeps finished results, never runs that one again, and skips the rest', async () => {
    const { app, model, session } = await setUp();
    model.script({ tools: [app.hold.returns('kept'), app.hold.call(), app.hold.returns('never')] });
    const turn = await session.start();
    await app.hold.started(2);
    await app[how]();
    expect([(await session.ended(turn)).reason, app.hold.runs.length]).toEqual(['answered', 2]);
    expect(resultTexts(model.last)).toEqual([
      'kept',
      expect.stringMatching(/unknown/),
      expect.stringMatching(/^Skipped/),
    ]);
  });

  test('waited for a job hears that its outcome is unknown', async () => {
    const { app, model, session } = await setUp();
    const { turn } = await session.busy();
    await session.note('meanwhile', { persist: true, max_wait_ms: 0 });
    await session.event('message.completed', 4);
    await app[how]();
    expect([(await session.ended(turn)).reason, app.hold.runs.length]).toEqual(['answered', 1]);
    expect(textOf(model.last.last)).toMatch(/"lost".*unknown/);
  });

  test('wrote a reply has it discarded and asks again, with new context from plugins', async () => {
    const pre_llm_call = ({ resumed, user_message, sender_id }) =>
      resumed ? `again: ${user_message} ${sender_id}` : null;
    const { app, model, session } = await setUp({}, { plugins: [{ name: 'notes', hooks: { pre_llm_call } }] });
    const stream = await session.events();
    model.script({ tools: [app.hold.returns('done')] }, { text: ['Half', gate()] }, { text: 'Whole.' });
    const turn = await session.start('the task', { sender_id: 'u7' });
    await stream.next('text.delta');
    await app[how]();
    const rest = await session.events(`?after=${stream.events.findLast(({ $id }) => $id).$id}`);
    expect((await rest.next('turn.ended')).turn).toMatchObject({ id: turn.id, steps: 2 });
    expect(shownText([...stream.events, ...rest.events])).toBe('Whole.');
    expect(textOf(model.last.messages[0].content)).toContain('again: the task u7');
  });

  test('held persisted steers has each once, where it was', async () => {
    const { app, model, session } = await setUp();
    const { turn, release } = await session.busy();
    await session.note('delivered', { persist: true });
    model.script({ tools: [app.hold.call()] });
    release();
    await app.hold.started(2);
    const pending = await session.note('pending', { persist: true });
    await app[how]();
    await session.ended(turn);
    assertExtends(model.requests[1], model.last);
    expect(markersOf(model.last).map(({ text }) => text)).toEqual(['delivered', 'pending']);
    expect(await session.settled(pending)).toMatchObject({ status: 'delivered', turn_id: turn.id });
  });

  test('held steers in memory alone is paused and names them, once', async () => {
    const { app, model, session, now } = await setUp();
    const words = [canary(), canary()];
    const { turn, release } = await session.busy();
    const delivered = await session.note(words[0]);
    model.script({ tools: [app.hold.call()] }, { tools: [app.hold.call()] });
    release();
    await app.hold.started(2);
    const pending = await session.note(words[1]);
    await app[how]();
    expect([(await now(turn)).status, model.requests.length]).toEqual(['paused', 2]);
    expect((await session.event('turn.recovered')).lost_steers).toEqual([delivered.id, pending.id]);
    const [read, unread] = await session.list('/steers');
    expect([read.status, unread.status, read.reason]).toEqual(['delivered', 'dropped', unread.reason]);
    expect((await now(turn)).paused_by_restart).toBe(true);
    expect(await session.resume()).not.toHaveProperty('paused_by_restart');
    await app.hold.started(3);
    await app[how]();
    expect((await session.ended(turn)).reason).toBe('answered');
    app.assertNotWritten(...words);
  });

  test('lost a steer is not set going by a stop that it already had, but is by a new one', async () => {
    const { app, model, session, now } = await setUp();
    const { turn } = await session.busy();
    await session.note('do not name the customer');
    await session.steer('wrap up', { intent: 'stop', persist: true });
    await app[how]();
    expect([(await now(turn)).status, model.requests.length]).toEqual(['paused', 1]);
    await session.steer('wrap up, with no names', { intent: 'stop' });
    expect((await session.ended(turn)).reason).toBe('stopped');
  });

  test('waited for an approval beside a detached job loses the job alone', async () => {
    const { app, model, session, approve } = await setUp({ background_jobs: true, approval: ['hold'] });
    model.script({
      tools: [{ name: 'bash', input: { command: 'sleep 600', background: true } }, app.hold.returns('ran')],
    });
    const turn = await session.run();
    await app[how]();
    expect((await approve(turn)).status).toBe(200);
    await session.ended(turn);
    expect([app.hold.runs.length, (await session.list('/jobs'))[0].status]).toEqual([1, 'lost']);
  });

  test('lost the only steer after its answer waits to be resumed, and then ends', async () => {
    const { app, model, session, now } = await setUp();
    model.script({ text: ['Done.', () => session.note('one more thing')] }, { before: gate() });
    const turn = await session.start();
    await model.request(2);
    // A request can overtake the commit of the reply before it. Listing steers waits for that commit.
    await session.list('/steers');
    await app[how]();
    expect((await now(turn)).status).toBe('paused');
    await session.resume();
    expect([(await session.wait(turn)).reason, model.requests.length]).toEqual(['answered', 2]);
  });

  test.for(['context', 'ephemeral_system_prompt'])("held the caller's %s is interrupted", async (field) => {
    const { app, model, session, now } = await setUp();
    const { turn } = await session.busy({ fields: { [field]: 'only in memory' } });
    await app[how]();
    expect([(await now(turn)).status, model.requests.length]).toEqual(['interrupted', 1]);
  });
});

test('a wait keeps its first deadline, and takes no answer after it', async () => {
  const { app, model, session, approve } = await setUp({ approval: ['hold'], wait_timeout_seconds: 0.3 });
  model.script({ tools: [app.hold.returns('ran')] });
  const turn = await session.run();
  const deadline = Date.now() + 300;
  await app.kill();
  await expect.poll(Date.now).toBeGreaterThan(deadline);
  await app.listen();
  expect((await approve(turn)).status).toBe(409);
  await session.ended(turn);
  expect([resultTexts(model.last), app.hold.runs]).toEqual([[expect.stringMatching(/^Denied/)], []]);
});

describe('a turn that is cut off at work', () => {
  async function cutOff({ app, model }, how: string, times: number) {
    for (let i = 0; i < times; i++) {
      const asked = model.requests.length;
      await app[how]();
      await model.request(asked + 1);
    }
  }

  test('fails at the fourth crash in one step, however many shutdowns and earlier crashes there were', async () => {
    const world = await setUp();
    const { app, model, session } = world;
    model.fallback = { before: gate() };
    const turn = await session.start();
    await model.request(1);
    await cutOff(world, 'crash', 2);
    model.script({ tools: [app.hold.returns('a step')] });
    await app.crash();
    await model.request(5);
    await cutOff(world, 'restart', 4);
    await cutOff(world, 'crash', 3);
    await app.crash();
    expect(await session.wait(turn)).toMatchObject({ status: 'failed', error: { code: 'crash_loop' } });
  });

  test('in the check of a call whose neighbour waits for an approval fails too', async () => {
    const pre_tool_call = ({ name }) => (name === 'glob' ? gate() : undefined);
    const plugins = [{ name: 'slow', hooks: { pre_tool_call } }];
    const { app, model, session } = await setUp({ approval: ['read'] }, { plugins });
    model.script({ tools: [{ name: 'read' }, { name: 'glob' }] });
    const turn = await session.run();
    for (let i = 1; i <= 4; i++) {
      await app.crash();
      if (i < 4) await session.event('turn.recovered', i);
    }
    expect((await session.ended(turn)).error.code).toBe('crash_loop');
  });

  test('by its own hook lets the server start in the end', async () => {
    const app = await startProcess({ MIDTURN_ON_RESTART: 'resume' });
    const plugin = `${app.dir}/fatal.mjs`;
    writeFileSync(plugin, "export default { name: 'fatal', hooks: { pre_llm_call: () => process.exit(9) } };");
    const session = await app.session();
    const { turn } = await session.busy();
    await app.kill();
    for (let i = 0; i < 3; i++) {
      await app.spawn({ MIDTURN_PLUGINS: plugin }).catch(() => undefined);
      expect(await app.exited).toBe(9);
    }
    await app.spawn();
    expect((await session.wait(turn)).error.code).toBe('crash_loop');
  });
});

describe('after a failed commit', () => {
  async function failing(times: number) {
    const store = new StoreSpy();
    const world = await setUp({}, { wrapStore: store.wrap, idleEvictMs: 5 });
    const { turn, release } = await world.session.busy({ fields: { context: 'only in memory' } });
    await world.session.note('also in memory');
    let left = times;
    store.beforeCommit = (changes) => {
      if (changes.some(({ type, row }) => type === 'message' && row.role === 'assistant') && left-- > 0)
        throw new Error('full');
    };
    release();
    return { ...world, ended: await world.session.wait(turn) };
  }

  test('a turn goes on with all that was in memory', async () => {
    const { model, ended } = await failing(3);
    expect([ended.reason, model.requests.length]).toEqual(['answered', 5]);
    expect(model.last.raw).toMatch(/only in memory.*also in memory/);
  });

  test('a reply that can never be stored is not asked for for ever', async () => {
    const { model, ended } = await failing(100);
    expect([ended.error.code, model.requests.length]).toEqual(['storage_failed', 5]);
  });
});

describe('a shutdown', () => {
  test('waits for a turn at work until it only waits, and keeps an approval that comes meanwhile for later', async () => {
    const { app, model, session, approve } = await setUp({ approval: ['hold'] }, { shutdownGraceMs: 600_000 });
    const other = await app.session({ on_restart: 'resume', approval: ['hold'] });
    const rest = gate();
    model.script({ tools: [app.hold.returns('first')] }, { text: ['Soon', rest], tools: [app.hold.returns('second')] });
    const waiting = await session.run();
    const working = await other.start();
    await model.request(2);
    const stopped = app.stop();
    expect((await approve(waiting)).status).toBe(200);
    rest.open();
    await stopped;
    expect(app.hold.runs).toEqual([]);
    await app.listen({ shutdownGraceMs: 0 });
    expect([(await session.ended(waiting)).reason, (await other.wait(working)).status]).toEqual([
      'answered',
      'waiting',
    ]);
  });

  test("keeps a client's result that comes meanwhile for the model that waits for its job", async () => {
    const { app, model, session, answer } = await setUp({}, { shutdownGraceMs: 600_000 });
    const wait = ({ raw }) => ({ tools: [{ name: 'job', input: { action: 'wait', id: /job_\w+/.exec(raw)[0] } }] });
    model.script({ tools: [{ name: 'pay', id: 'call_1' }] }, wait);
    const turn = await session.run();
    await session.note('meanwhile', { persist: true, max_wait_ms: 0 });
    await session.event('tool.started', 2);
    const other = await (await app.session()).busy();
    const stopped = app.stop();
    await answer('call_1', 'result', { text: 'paid in full' });
    other.release();
    await stopped;
    await app.listen();
    await session.ended(turn);
    expect(resultTexts(model.last)).toEqual([expect.stringContaining('paid in full')]);
  });

  test('waits for on_event hooks, but not beyond their time limit', async () => {
    const [heard, sent] = [gate(), []];
    const on_event = async ({ event }) => {
      if (event.type !== 'turn.ended') return;
      await heard;
      sent.push(event.turn.reason);
    };
    const hangs = {
      name: 'hangs',
      hooks: { on_event: ({ signal }) => new Promise(() => signal.addEventListener('abort', heard.open)) },
    };
    const late = { name: 'late', hooks: { on_event } };
    const app = await start({ plugins: [hangs, late], hookTimeoutMs: 200 });
    await (await app.session()).busy();
    await app.stop();
    expect(sent).toEqual(['shutdown']);
  });
});

describe('a turn that only waits leaves memory', () => {
  test('with no sign of it: its additions and steers are there when it goes on', async () => {
    const [context, steer, asked] = [canary(), canary(), []];
    const plugins = [{ name: 'notes', hooks: { pre_llm_call: ({ resumed }) => asked.push(resumed) && context } }];
    const { app, model, session, answer } = await setUp({}, { plugins, idleEvictMs: 5 });
    const { turn, release } = await session.busy();
    const receipt = await session.note(steer);
    model.script({ tools: [{ name: 'pay', id: 'call_1' }] });
    release();
    await session.wait(turn);
    await evicted(app);
    expect((await session.get(`/steers/${receipt.id}`)).text).toBe(steer);
    await answer('call_1', 'result', { text: 'paid' });
    const stream = await session.events();
    await stream.next('turn.ended');
    assertExtends(model.requests[1], model.last);
    expect([asked, stream.of('turn.recovered')]).toEqual([[false], []]);
    app.assertNotWritten(context, steer);
  });

  test('and comes back by itself at its deadline', async () => {
    const { app, model, session } = await setUp({ wait_timeout_seconds: 0.5 }, { idleEvictMs: 5 });
    model.script({ tools: [{ name: 'pay' }] });
    await session.run();
    await evicted(app);
    expect(resultTexts(await model.request(2))).toEqual([expect.stringMatching(/unknown/)]);
  });
});
