import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { resumed, story } from '../sessions/events/story.ts';
import { gate } from '../support/gate.ts';
import { expectProblem } from '../support/harness.ts';
import { background, noticesOf } from '../support/jobs.ts';
import { query } from '../support/postgres.ts';
import { assertExtends, count, markersOf, resultsOf, textOf } from '../support/prompt.ts';
import { shownText } from '../support/stream.ts';
import { bash, canary } from '../support/tools.ts';
import { Cluster, eventually } from './cluster.ts';

const PATIENT = { MIDTURN_SHUTDOWN_GRACE_MS: '600000' };
const NO_GRACE = { MIDTURN_SHUTDOWN_GRACE_MS: '0' };

/** Sends SIGTERM, and waits until the node has taken it in. */
async function beginShutdown(node): Promise<void> {
  node.child.kill('SIGTERM');
  await eventually(async () => (await node.call('GET', '/health')).status).toBe(503);
}

describe('at a shutdown', () => {
  test.for(['resume', 'interrupt'])(
    'a turn goes on elsewhere after its tool, with all its additions (%s)',
    async (on_restart) => {
      const cluster = await Cluster.create(PATIENT);
      const [plugin, context, system, delivered, pending, late] = 'plugin context system delivered pending late'
        .split(' ')
        .map(canary);
      const hook = `({ resumed }) => resumed ? 'asked twice' : '${plugin}'`;
      fs.writeFileSync(
        `${cluster.dir}/notes.mjs`,
        `export default { name: 'notes', hooks: { pre_llm_call: ${hook} } };`,
      );
      cluster.variables.MIDTURN_PLUGINS = `${cluster.dir}/notes.mjs`;
      const { owner, other, session, via, model } = await cluster.pair({ on_restart });
      const { turn, release } = await session.busy({ fields: { context, ephemeral_system_prompt: system } });
      const [here, there] = [await session.events(), await via.events()];
      await session.note(delivered);
      const [last, end] = [bash('until [ -e go ]; do sleep 0.02; done; echo whole'), gate()];
      model.script(
        { thinking: 'Signed over additions.', tools: [last, bash('echo second')] },
        { text: ['Done.', end] },
      );
      release();
      await there.next('tool.started', 2);
      await via.note(pending);
      const [waiting, waitingHere] = [via.wait(turn), session.wait(turn)];

      await beginShutdown(owner);
      await session.note(late);
      const queued = await session.start('queued');
      session.write('go', '');
      expect([await owner.exited, await here.ended]).toEqual([0, 'closed']);
      expect((await waitingHere).status).toBe('running');
      const request = await model.request(3);
      expect((await via.get()).node).toBe(other.id);
      end.open();

      expect([(await waiting).reason, (await via.wait(queued)).reason]).toEqual(['answered', 'answered']);
      assertExtends(model.requests[1], request);
      expect(resultsOf(request).map(({ content }) => textOf(content).trim())).toEqual(['whole', 'second']);
      expect(markersOf(request).map(({ text }) => text)).toEqual([delivered, pending, late]);
      expect([plugin, context, system].map((text) => count(request.raw, text))).toEqual([1, 1, 1]);
      expect(cluster.written(plugin, context, system, delivered, pending, late, 'queued')).toEqual(['queued']);

      await there.next('turn.ended', 2);
      const rest = await resumed(via, here.events.findLast(({ $id }) => $id).$id, (await via.get()).last_event_id);
      expect(story([...here.events, ...rest])).toEqual(story(there.events));
      expect(there.types.filter((type) => /recovered|paused|dropped/.test(type))).toEqual([]);
    },
  );

  test('turns that wait go at once, in memory or not, and a paused one stays paused', async () => {
    const cluster = await Cluster.create({ ...PATIENT, MIDTURN_IDLE_EVICT_MS: '50' });
    const { owner, other, model } = await cluster.pair();
    model.fallback = (request) => (request.messages.length === 1 ? { tools: [bash('true')] } : { text: 'ok' });
    const sessions = await Promise.all(Array.from({ length: 40 }, () => owner.session({ approval: ['bash'] })));
    const turns = await Promise.all(sessions.map((session, i) => session.run('go', i < 4 ? { context: 'kept' } : {})));
    for (const session of sessions) await session.note(`for ${session.id}`);
    await sessions[0].pause();
    await eventually(() => owner.gauge('live_sessions')).toBe(4);

    expect(await owner.stop()).toBe(0);
    const moved = sessions.map((session) => other.wrap(session));
    expect((await moved[0].get()).status).toBe('paused');
    await moved[0].resume();
    for (const [i, session] of moved.entries()) {
      await session.ok('POST', `/tool_calls/${turns[i].waiting_for[0].call_id}/approval`, { approved: true });
      expect((await session.wait(turns[i])).reason).toBe('answered');
      expect(markersOf(model.last).map(({ text }) => text)).toEqual([`for ${session.id}`]);
    }
  });

  test('a tool that outlasts the grace period is killed, and the model is told', async () => {
    const { owner, session, via, model } = await (await Cluster.create(NO_GRACE)).pair({ on_restart: 'interrupt' });
    const { turn } = await session.busy({ others: [bash('touch second')] });
    await session.note('still here');
    expect(await owner.stop()).toBe(0);
    expect((await via.wait(turn)).reason).toBe('answered');
    const results = resultsOf(model.last).map(({ content }) => textOf(content));
    expect(results).toEqual([expect.stringMatching(/holding[\s\S]*unknown/), expect.stringMatching(/^Skipped/)]);
    expect([markersOf(model.last).length, session.has('second')]).toEqual([1, false]);
  });

  test.for(['before', 'text'])('a reply that outlasts it is asked for again, with its steers (%s)', async (stalled) => {
    const { owner, session, via, model } = await (await Cluster.create(NO_GRACE)).pair();
    const stream = await via.events();
    const { turn, release } = await session.busy();
    const steer = await session.note('keep this');
    model.script(stalled === 'text' ? { text: ['Half', gate()] } : { before: gate() }, { text: 'Whole.' });
    release();
    await model.request(2);
    if (stalled === 'text') await stream.next('text.delta', ({ text }) => text === 'Half');
    await owner.stop();
    await stream.next('turn.ended');
    expect([(await via.wait(turn)).output, (await via.settled(steer)).status]).toEqual(['Whole.', 'delivered']);
    expect([shownText(stream.events), stream.of('steer.delivered').length]).toEqual(['Working.Whole.', 1]);
    assertExtends(model.requests[1], model.last);
    expect(markersOf(model.last)).toHaveLength(1);
  });

  test('a call that a steer moved keeps its turn working here, until it ends', async () => {
    const { owner, other, session, via, model } = await (await Cluster.create(PATIENT)).pair();
    const { turn, release } = await session.busy();
    await beginShutdown(owner);
    await via.settled(await via.note('meanwhile', { max_wait_ms: 0 }));
    expect((await via.get()).node).toBe(owner.id);
    const end = gate();
    model.fallback = (request) => ({ text: ['ok', noticesOf(request).length > 0 ? end : ''] });
    release();
    expect([await owner.exited, (await via.get()).node]).toEqual([0, other.id]);
    end.open();
    expect([(await via.wait(turn)).reason, (await via.list('/jobs'))[0].status]).toEqual(['answered', 'ok']);
  });

  test('a detached job ends with its node, and the turn that started it does not wait for it', async () => {
    const cluster = await Cluster.create(PATIENT);
    const { owner, session, via, model } = await cluster.pair({
      background_jobs: true,
      client_tools: [{ name: 'ask', input_schema: { type: 'object' } }],
    });
    model.script({ tools: [background('sleep 600'), { name: 'ask' }] });
    const turn = await session.run();
    expect(await owner.stop()).toBe(0);
    await via.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/result`, { text: 'yes' });
    expect([(await via.wait(turn)).reason, (await via.list('/jobs'))[0].status]).toEqual(['answered', 'lost']);
    expect(noticesOf(model.last)).toHaveLength(1);
  });

  test('a node that is about to exit still follows a session to its next owner', async () => {
    const cluster = await Cluster.create({ MIDTURN_LEASE_MS: '60000' });
    const [{ owner, other, session, via, model }] = await Promise.all([cluster.pair(), cluster.node()]);
    await session.busy();
    await owner.stop('SIGKILL');

    // A lock on its last commit, which ends a job, keeps the node from exiting.
    const last = await other.session({ background_jobs: true });
    model.script({ tools: [background('sleep 600')] });
    await last.run();
    const locker = new pg.Client(cluster.url);
    await locker.connect();
    onTestFinished(() => locker.end());
    await locker.query('begin');
    await locker.query('select from midturn.session_counters where node = $1 for update', [other.id]);
    await beginShutdown(other);
    const blocked = "select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()";
    await eventually(() => query(cluster.url, blocked)).toHaveLength(1);

    const held = via.post('/turns', { text: 'late' });
    await sleep(300);
    await query(cluster.url, 'delete from midturn.nodes where id = $1', [owner.id]);
    expect((await held).status).toBe(202);
    await locker.query('commit');
    expect(await other.exited).toBe(0);
  });

  test('a request that is held for a dead owner is answered before the node exits', async () => {
    const cluster = await Cluster.create({ MIDTURN_LEASE_MS: '60000' });
    const [{ owner, other, session, via }] = await Promise.all([cluster.pair(), cluster.node()]);
    await session.busy();
    await owner.stop('SIGKILL');
    const held = via.post('/steer', { text: 'late' });
    await sleep(300);
    expect(await other.stop()).toBe(0);
    expectProblem(await held, 503, 'unavailable');
  });

  test('a node that was waiting for a tool alone hands its turn to one that starts meanwhile', async () => {
    const cluster = await Cluster.create(PATIENT);
    const owner = await cluster.node();
    const session = await owner.session();
    const { turn, release } = await session.busy({ fields: { context: 'kept' } });
    await beginShutdown(owner);
    const other = await cluster.node();
    const end = gate();
    cluster.model.script({ text: ['Done.', end] });
    release();
    expect(await owner.exited).toBe(0);
    end.open();
    expect([(await other.wrap(session).wait(turn)).reason, cluster.model.last.raw.includes('kept')]).toEqual([
      'answered',
      true,
    ]);
  });

  test('a hand-over that fails is tried again, with nothing lost', async () => {
    const cluster = await Cluster.create(PATIENT);
    const { owner, session, via, model } = await cluster.pair({ approval: ['bash'] });
    model.script({ tools: [bash('true')] });
    await session.run();
    await session.note('kept');
    const fail = "begin if nextval(''claims'') = 1 then raise disk_full; end if; return new; end";
    const trigger = 'before update on midturn.session_counters for each row when (new.epoch > old.epoch)';
    await query(
      cluster.url,
      `create sequence claims; create function fail() returns trigger language plpgsql as '${fail}'`,
    );
    await query(cluster.url, `create trigger fail ${trigger} execute function fail()`);
    expect([await owner.stop(), owner.log.includes('did not take')]).toEqual([0, true]);
    expect(await via.list('/steers')).toMatchObject([{ status: 'pending', text: 'kept' }]);
  });

  test('a frozen node does not keep turns from one that is well', async () => {
    const cluster = await Cluster.create({ ...NO_GRACE, MIDTURN_LEASE_MS: '6000' });
    const [{ owner, other }, frozen] = await Promise.all([cluster.pair(), cluster.node()]);
    const turns = new Map();
    for (let i = 0; i < 8; i++) {
      const session = await owner.session();
      turns.set(session, (await session.busy({ fields: { context: 'only in memory' } })).turn);
    }
    frozen.child.kill('SIGSTOP');
    await owner.stop();
    for (const [session, turn] of turns) expect((await other.wrap(session).wait(turn)).reason).toBe('answered');
  });

  test('if the only other node is dead, the turn goes on here', async () => {
    const { owner, other, session, model } = await (await Cluster.create(PATIENT)).pair();
    const { release } = await session.busy({ fields: { context: 'kept' } });
    other.child.kill('SIGSTOP');
    await beginShutdown(owner);
    release();
    expect([await owner.exited, model.requests.length, model.last.raw.includes('kept')]).toEqual([0, 2, true]);
    expect(owner.log).toMatch(/"reason":"answered"/);
  });

  test('nodes that all stop leave their turns for the next, which need not wait for a lease', async () => {
    const cluster = await Cluster.create({ ...NO_GRACE, MIDTURN_LEASE_MS: '3600000' });
    const { owner, other, session } = await cluster.pair();
    const { turn } = await session.busy();
    const before = gate();
    cluster.model.fallback = { text: 'ok', before };
    expect(await Promise.all([owner.stop(), other.stop()])).toEqual([0, 0]);
    before.open();
    expect((await (await cluster.node()).wrap(session).wait(turn)).reason).toBe('answered');
  });
});
