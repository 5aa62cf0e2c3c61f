import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { expectProblem } from '../support/harness.ts';
import { query } from '../support/postgres.ts';
import { markersOf, resultsOf, textOf } from '../support/prompt.ts';
import { shownText } from '../support/stream.ts';
import { bash, canary } from '../support/tools.ts';
import { Cluster, eventually, ownPostgres, poolerFor } from './cluster.ts';

/** A command that runs until it is killed, and a way to see whether it still does. */
function endless() {
  const name = canary('endless');
  const commandOf = (id: string) => fs.promises.readFile(`/proc/${id}/cmdline`, 'utf8').catch(() => '');
  const isRunning = async () =>
    (await Promise.all(fs.readdirSync('/proc').map(commandOf))).some((line) => line.startsWith(name));
  return { call: bash(`exec -a ${name} sleep 600`), isRunning };
}

describe('when a node dies', () => {
  test("another's viewer and waiter go on through the fail-over, and a steer sent meanwhile is delivered", async () => {
    const { owner, other, session, via, model } = await (await Cluster.create()).pair();
    const end = gate();
    model.script({ text: ['Half', gate()] }, { text: ['Whole.', end] });
    const turn = await session.start();
    const [stream, waiting] = [await via.events(), via.wait(turn)];
    await stream.next('text.delta');
    await owner.kill();
    await via.ok('POST', '/steer', { text: 'meanwhile', intent: 'note' }, 202);
    expect((await via.get()).node).toBe(other.id);
    end.open();
    await stream.next('turn.ended');
    expect([(await waiting).reason, stream.of('turn.recovered').length]).toEqual(['answered', 1]);
    expect([shownText(stream.events).startsWith('Whole.'), model.last.raw.includes('meanwhile')]).toEqual([true, true]);
  });

  test('the rules are those of a restart: a lost steer pauses its turn, and `interrupt` ends it', async () => {
    const { owner, other, session, via } = await (await Cluster.create()).pair();
    const plain = await owner.session({ on_restart: 'interrupt' });
    await session.busy();
    const { turn } = await plain.busy();
    const steer = await session.note('lost');
    const feed = await other.stream('GET', '/events');
    await owner.kill();
    expect((await feed.next('turn.recovered')).lost_steers).toEqual([steer.id]);
    expect((await feed.next('turn.ended')).turn).toMatchObject({ id: turn.id, reason: 'server_restart' });
    expect([(await via.get()).status, (await other.wrap(plain).get()).node]).toEqual(['paused', null]);
  });
});

test('a frozen node that wakes kills the command that ran on, writes nothing, and takes work again', async () => {
  const { owner, session, via, model } = await (await Cluster.create()).pair();
  const command = endless();
  model.script({ tools: [command.call, bash('touch second')] });
  const turn = await session.start();
  await eventually(command.isRunning).toBe(true);
  const stream = await session.events();
  owner.child.kill('SIGSTOP');
  expect((await via.wait(turn)).reason).toBe('answered');
  const messages = await via.list('/messages');
  expect(await command.isRunning()).toBe(true);

  owner.child.kill('SIGCONT');
  await eventually(command.isRunning).toBe(false);
  await eventually(async () => (await owner.call('GET', '/health')).body.node).toBe(owner.id);
  expect([await session.list('/messages'), session.has('second'), model.requests.length]).toEqual([messages, false, 2]);
  expect((await session.run()).reason).toBe('answered');
  stream.close();
});

test('a node whose row has gone, though its own clock gives it time, kills its commands at its next renewal', async () => {
  const cluster = await Cluster.create();
  const [node, command] = [await cluster.node(), endless()];
  const session = await node.session();
  cluster.model.script({ tools: [command.call] });
  const turn = await session.start();
  await eventually(command.isRunning).toBe(true);
  await query(cluster.url, 'delete from midturn.nodes');
  await eventually(command.isRunning).toBe(false);
  expect((await session.wait(turn)).reason).toBe('answered');
});

test('a node that has just started gives one whose lease ran out, as in an outage, time to renew it', async () => {
  const cluster = await Cluster.create({ MIDTURN_LEASE_MS: '3600000' });
  const first = await cluster.node();
  await query(cluster.url, "update midturn.nodes set expires_at = now() - interval '1 minute'");
  await cluster.node();
  expect([
    first.log.includes('lease has run out'),
    (await query(cluster.url, 'select from midturn.nodes')).length,
  ]).toEqual([false, 2]);
});

test('a node that has lost a session without knowing is stopped by the fence', async () => {
  const cluster = await Cluster.create({ MIDTURN_LEASE_MS: '3600000' });
  const { owner, session, via, model } = await cluster.pair();
  const late = gate();
  model.script({ text: ['Stale.', late], tools: [bash('touch stale')] }, { text: 'Fresh.' });
  const turn = await session.start();
  await session.event('text.delta');
  await query(cluster.url, 'delete from midturn.nodes where id = $1', [owner.id]);
  owner.child.kill('SIGSTOP');
  const third = await cluster.node({ MIDTURN_LEASE_MS: '3000' });
  await third.wrap(session).wait(turn);
  owner.child.kill('SIGCONT');
  late.open();
  await owner.logged(/another node has claimed the session/);
  expect((await via.list('/messages')).map(({ content }) => textOf(content))).toEqual(['go', 'Fresh.']);
  expect([session.has('stale'), (await session.run()).reason]).toEqual([false, 'answered']);
});

describe('when the database goes away', () => {
  test('for less than a lease, no result is lost, no job is killed, and a request is held', async () => {
    const postgres = await ownPostgres();
    const cluster = await Cluster.create({ MIDTURN_DATABASE_URL: postgres.url, MIDTURN_LEASE_MS: '3600000' });
    const [node, job] = [await cluster.node(), endless()];
    const session = await node.session({ owner: 'team' });
    cluster.model.script(
      { tools: [{ ...job.call, input: { ...job.call.input, background: true } }] },
      { tools: [bash('touch started; until [ -e go ]; do sleep 0.01; done; echo finished')] },
    );
    const turn = await session.start();
    await eventually(() => session.has('started')).toBe(true);

    postgres.stop();
    fs.writeFileSync(`${session.workdir}/go`, '');
    const created = node.call('POST', '/sessions', {});
    // A turn goes on to check its owner's budget while its result waits to be committed.
    for (const name of ['commit', 'owner']) await node.logged(new RegExp(`"query":"${name}".*will be tried again`));
    postgres.start();
    expect([(await created).status, (await session.wait(turn)).reason]).toEqual([201, 'answered']);
    expect(textOf(resultsOf(cluster.model.last)[0].content)).toContain('finished');
    expect([await job.isRunning(), await node.gauge('commit_failures_total')]).toEqual([true, 0]);
    expect((await node.ok('GET', '/owners/team')).usage).toEqual((await session.get()).usage);
  });

  test('and comes back without its last commits, a session starts over from what is stored', async () => {
    const cluster = await Cluster.create({ MIDTURN_LEASE_MS: '3600000' });
    const node = await cluster.node();
    const [session, reply] = [await node.session(), gate()];
    cluster.model.script({ text: ['Half', reply] });
    const turn = await session.start();
    await session.event('text.delta');
    const [{ last_event }] = await query(cluster.url, 'select last_event from midturn.session_counters');
    await session.note('lost with the primary');
    await query(
      cluster.url,
      `delete from midturn.steers; delete from midturn.events where position > ${last_event};
      update midturn.session_counters set last_event = ${last_event}, steer_count = 0`,
    );
    reply.open();
    await node.logged(/the database has lost its latest commits/);
    expect((await session.wait(turn)).reason).toBe('answered');
    const events = await query(cluster.url, 'select position::int from midturn.events order by 1');
    expect(events).toEqual(events.map((_, i) => ({ position: i + 1 })));
  });

  test('for longer, requests get 503 and tools are killed, and then the turn goes on by itself with its steers', async () => {
    const postgres = await ownPostgres();
    const cluster = await Cluster.create({ MIDTURN_DATABASE_URL: postgres.url.replace('@', ':hunter2secret@') });
    const { owner, other, session, via, model } = await cluster.pair();
    const [command, words, title] = [endless(), canary('steer'), canary('title')];
    model.script({ tools: [command.call] });
    const turn = await session.start();
    await eventually(command.isRunning).toBe(true);
    await via.note(words);

    postgres.stop();
    for (const node of [owner, other]) {
      for (const answer of [await node.call('POST', '/sessions', { title }), await node.call('GET', session.path)]) {
        expectProblem(answer, 503, 'unavailable');
        expect(answer.headers.get('retry-after')).toBe('1');
      }
    }
    await eventually(command.isRunning).toBe(false);
    for (const node of [owner, other])
      await eventually(async () => (await node.call('GET', '/health')).status).toBe(503);

    postgres.start();
    const request = await model.request(2);
    expect([textOf(resultsOf(request)[0].content), markersOf(request)[0].text]).toEqual([
      expect.stringContaining('unknown'),
      words,
    ]);
    await eventually(async () => (await via.call('GET', `/turns/${turn.id}`)).body.reason).toBe('answered');
    expect(cluster.written(words, title, 'hunter2secret')).toEqual([]);
  });

  test('a node can still be shut down', async () => {
    const postgres = await ownPostgres();
    const cluster = await Cluster.create({ MIDTURN_DATABASE_URL: postgres.url, MIDTURN_SHUTDOWN_GRACE_MS: '0' });
    const { owner, session } = await cluster.pair();
    await session.busy();
    postgres.stop();
    expect(await owner.stop()).toBe(0);
  });
});

test("all of it works behind PgBouncer's transaction mode", async () => {
  const url = await poolerFor(await ownPostgres());
  const cluster = await Cluster.create({ MIDTURN_DATABASE_URL: url, MIDTURN_PLUGINS: 'recall' });
  const { owner, other, session, via, model } = await cluster.pair({ metadata: { memory_scope: 'team' } });
  await via.run('The staging host is called marmoset.');
  const fork = other.wrap(await via.ok('POST', '/fork', {}, 201));
  await fork.run('Which is the staging host?');
  expect(model.last.raw).toContain('Passages of earlier sessions');
  await fork.ok('DELETE', '', undefined, 204);
  const { turn } = await session.busy();
  await owner.kill();
  expect((await via.wait(turn)).reason).toBe('answered');
  expect(other.log).not.toMatch(/"level":50/);
});
