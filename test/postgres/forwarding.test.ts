import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { resumed, story } from '../sessions/events/story.ts';
import { gate } from '../support/gate.ts';
import { expectProblem } from '../support/harness.ts';
import { background } from '../support/jobs.ts';
import { query } from '../support/postgres.ts';
import { assertExtends, markersOf, resultsOf, textOf } from '../support/prompt.ts';
import { shownText } from '../support/stream.ts';
import { bash, canary } from '../support/tools.ts';
import { Cluster, eventually, ownPostgres } from './cluster.ts';

const pair = async (fields = {}, variables = {}) => (await Cluster.create(variables)).pair(fields);

describe('a node that is not the owner', () => {
  test('takes, shows, edits and retracts steers, and sends the database none of their words', async () => {
    const postgres = await ownPostgres('log_statement=all');
    const cluster = await Cluster.create({ MIDTURN_DATABASE_URL: postgres.url });
    const { owner, session, via, model } = await cluster.pair();
    const [prompt, first, edited, retracted, context] = ['prompt', 'first', 'edited', 'retracted', 'context'].map(
      canary,
    );
    const { finish } = await session.busy({ prompt, fields: { context } });
    expect(await via.get()).toMatchObject({ node: owner.id, on_restart: 'resume' });

    const [steer, other] = [await via.note(first), await via.note(retracted)];
    await via.ok('PATCH', `/steers/${steer.id}`, { text: edited });
    await via.ok('DELETE', `/steers/${other.id}`);
    expect((await via.list('/steers')).map(({ text }) => text)).toEqual([edited, retracted]);
    const refusal = expectProblem(await via.call('DELETE', `/steers/${other.id}`), 409, 'steer_not_pending');
    expect(refusal.steer.status).toBe('retracted');
    const settled = via.settled(steer);
    await finish();

    expect([(await settled).status, markersOf(model.last)]).toEqual(['delivered', [{ intent: 'note', text: edited }]]);
    expect((await via.get()).node).toBe(null);
    expect([prompt, first, edited, retracted, context].filter((text) => postgres.log.includes(text))).toEqual([prompt]);
  });

  test("shows a call's output so far, a forgotten steer, and an owner's events alone", async () => {
    const { owner, other, session, via } = await pair({ owner: 'acme' });
    const { token } = await owner.ok('POST', '/tokens', { owner: 'acme' }, 201);
    const feed = await other.stream('GET', '/events', undefined, { token });
    await (await owner.session({ owner: 'globex' })).run();
    const { finish } = await session.busy();
    const [{ call_id }] = await via.list('/tool_calls');
    expect((await via.get(`/tool_calls/${call_id}`)).output).toBe('holding\n');
    const steer = await session.note('secret', { persist: true });
    await finish();
    const events = await via.events('?after=now');
    await session.ok('POST', `/steers/${steer.id}/forget`);
    for (const stream of [events, feed]) expect((await stream.next('steer.forgotten')).steer.text).toBeNull();
    expect(new Set(feed.events.map(({ session_id }) => session_id))).toEqual(new Set([session.id]));
  });

  test('reads and writes files itself, even while the owner is frozen', async () => {
    const { owner, session, via } = await pair({}, { MIDTURN_LEASE_MS: '3600000' });
    const { finish } = await session.busy();
    owner.child.kill('SIGSTOP');
    const { headers } = await via.call('PUT', '/files/a', 'shared');
    expect(await via.list('/files')).toMatchObject([{ path: 'a' }]);
    owner.child.kill('SIGCONT');
    const answer = await session.call('GET', '/files/a');
    expect([answer.text, answer.headers.get('etag')]).toEqual(['shared', headers.get('etag')]);
    await finish();
  });

  test('streams a queued turn, and ends the stream with it', async () => {
    const { other, session, model } = await pair();
    const { release } = await session.busy();
    model.script({ text: 'First.' }, { text: ['Sécond ', '🙂'.repeat(50_000)] });
    const stream = await other.stream('POST', `${session.path}/turns`, { text: 'next' });
    release();
    expect(await stream.ended).toBe('closed');
    expect([shownText(stream.events), stream.types.at(-1)]).toEqual([`Sécond ${'🙂'.repeat(50_000)}`, 'turn.ended']);
  });

  test("lets go of the owner's stream when its client wants only the headers", async () => {
    const { owner, session, via } = await pair({}, { MIDTURN_IDLE_EVICT_MS: '50' });
    const { finish } = await session.busy();
    expect((await via.call('HEAD', '/events')).status).toBe(200);
    await finish();
    await eventually(() => owner.gauge('live_sessions')).toBe(0);
  });

  test("shows a running job's output, and the job keeps its session's owner until it is killed", async () => {
    const { owner, session, via, model } = await pair({ background_jobs: true });
    model.script({ tools: [background('echo alive; sleep 60')] });
    await session.run();
    const [{ id }] = await via.list('/jobs');
    await eventually(async () => (await via.get(`/jobs/${id}`)).output).toBe('alive\n');
    expect(await via.get()).toMatchObject({ status: 'idle', node: owner.id });
    await via.ok('DELETE', `/jobs/${id}`);
    expect((await via.get()).node).toBe(null);
  });

  test("deletes a running session, with its workspace, and both nodes' viewers hear of it", async () => {
    const { session, via } = await pair();
    await session.busy();
    const streams = [await session.events(), await via.events()];
    await via.ok('DELETE', '', undefined, 204);
    for (const stream of streams)
      expect([await stream.ended, stream.types.at(-1)]).toEqual(['closed', 'session.deleted']);
    expect(fs.existsSync(session.workdir)).toBe(false);
    expectProblem(await session.post('/steer', { text: 'late' }), 404, 'not_found');
  });
});

describe('an idle session', () => {
  test('goes to whichever node is asked, which sees all that the other changed', async () => {
    const { session, via, model } = await pair();
    await session.run('one');
    await via.ok('POST', '/messages', { text: 'two' }, 201);
    await via.run('three');
    await via.ok('PATCH', '', { approval: ['bash'] });
    expectProblem(await via.post('/pause'), 409, 'no_active_turn');
    await eventually(async () => (await via.get()).node).toBe(null);
    model.script({ tools: [bash('true')] });
    expect((await session.run('four')).status).toBe('waiting');
    expect(model.last.messages.map(({ content }) => textOf(content)).join()).toMatch(/one,ok,two\s*three,ok,four/);
    assertExtends(model.requests[1], model.last);
  });

  test('keeps its viewers on one connection as it moves, until it is deleted', async () => {
    const { session, via } = await pair();
    const streams = [await session.events(), await via.events('?after=now')];
    for (const side of [session, via, via, session, via]) await side.run();
    const last = (await session.get()).last_event_id;
    const whole = story(await resumed(session, '0', last));
    for (const stream of streams) {
      await stream.next('turn.ended', 5);
      await stream.until('idle', () => stream.of('session.updated').at(-1)?.session.last_event_id === last);
      expect(story(stream.events)).toEqual(whole);
    }
    await session.ok('DELETE', '', undefined, 204);
    for (const stream of streams)
      expect([await stream.ended, stream.types.at(-1)]).toEqual(['closed', 'session.deleted']);
  });

  test('runs turns one at a time when two nodes are sent them at once', async () => {
    const { session, via, model } = await pair();
    const turns = await Promise.all(Array.from({ length: 20 }, (_, i) => (i % 2 ? via : session).run(`turn ${i}`)));
    expect(turns.map(({ reason }) => reason)).toEqual(Array(20).fill('answered'));
    expect(model.requests.map(({ messages }) => messages.length)).toEqual(turns.map((_, i) => 2 * i + 1));
  });
});

test("GET /events has every node's events once, and only the owner's plugins and metrics count them", async () => {
  const cluster = await Cluster.create();
  const { owner, other, session, via } = await cluster.pair();
  const feeds = await Promise.all([owner, other].map((node) => node.stream('GET', '/events')));
  const late = await cluster.node();
  const turns = [await session.run(), await via.run(), await late.wrap(session).run()];
  await late.session();
  for (const feed of feeds) {
    await feed.next('session.created', (event) => event.session_id !== session.id);
    await feed.next('turn.ended', 3);
    expect(
      feed
        .of('turn.ended')
        .map(({ turn }) => turn.id)
        .sort(),
    ).toEqual(turns.map(({ id }) => id).sort());
  }
  expect(cluster.nodes.map(({ log }) => log.match(/turn ended/g).length)).toEqual([1, 1, 1]);
});

test('one Idempotency-Key on two nodes at once makes one session, one fork and one steer', async () => {
  const cluster = await Cluster.create();
  const { owner, other, session } = await cluster.pair();
  const everywhere = async (route: string, body) => {
    const send = (node) => node.call('POST', route, body, { headers: { 'idempotency-key': 'key' } });
    const answers = await Promise.all([owner, other, owner, other].map(send));
    expect(answers.map(({ status }) => status < 300)).toEqual([true, true, true, true]);
    expect(new Set(answers.map(({ body }) => body.id)).size).toBe(1);
    expect(answers.filter(({ headers }) => !headers.has('idempotent-replayed'))).toHaveLength(1);
  };
  await everywhere('/sessions', {});
  await everywhere(`${session.path}/fork`, {});
  await session.busy();
  await everywhere(`${session.path}/steer`, { text: 'once' });
  const workspaces = fs.readdirSync(cluster.variables.MIDTURN_WORKSPACES_DIR).filter((name) => name.startsWith('ses_'));
  expect(workspaces.sort()).toEqual((await owner.list('/sessions')).map(({ id }) => id).sort());
  expect(workspaces).toHaveLength(3);
});

test("a revoked token ends its streams and waits on other nodes, without waiting for their lease's renewal", async () => {
  const { owner, other, session, via, model } = await pair({}, { MIDTURN_LEASE_MS: '3600000' });
  const { id, token } = await session.ok('POST', '/tokens', { scopes: ['read'] }, 201);
  model.script({ before: gate() });
  const turn = await session.start();
  const waiting = via.call('GET', `/turns/${turn.id}?wait=true`, undefined, { token });
  const stream = await via.events('', { token });
  await session.ok('DELETE', `/tokens/${id}`, undefined, 204);
  expect(await stream.ended).toBe('closed');
  expectProblem(await waiting, 401, 'unauthorized');
  expect([await other.gauge('open_streams'), await owner.gauge('open_streams')]).toEqual([0, 0]);
});

test("the nodes' own route takes neither the operator's token nor what the database has", async () => {
  const cluster = await Cluster.create();
  const node = await cluster.node();
  const [{ salt }] = await query(cluster.url, 'select salt from midturn.nodes');
  for (const token of [null, node.token, salt])
    expect((await node.call('POST', `/nodes/${node.id}/events`, [], { token })).status).toBe(401);
});

test("a command gets neither the database's URL nor another session's files", async () => {
  const cluster = await Cluster.create();
  const node = await cluster.node({ DATABASE: cluster.url, MIDTURN_TOOL_ENV: 'DATABASE,MIDTURN_DATABASE_URL' });
  const [session, neighbour] = [await node.session(), await node.session()];
  neighbour.write('private', 'the words of another');
  cluster.model.script({ tools: [bash(`env; cat ${neighbour.workdir}/private; touch ~/mine`)] });
  await session.run();
  const output = textOf(resultsOf(cluster.model.last)[0].content);
  expect([output.includes('PATH='), output.includes('postgres:'), node.log.includes('postgres:')]).toEqual([
    true,
    false,
    false,
  ]);
  expect(output.includes('the words of another')).toBe(!(await session.get()).sandboxed);
  expectProblem(await node.call('POST', '/sessions', { workdir: neighbour.workdir }), 400, 'invalid_request');
});
