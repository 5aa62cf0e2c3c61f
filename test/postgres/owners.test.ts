import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { expectProblem, start } from '../support/harness.ts';
import { Cluster } from './cluster.ts';

const acme = { owner: 'acme' };
const successes = (answers) => answers.filter(({ status }) => status < 300);

test("an owner's limits hold for requests to two nodes at once, and either node erases it", async () => {
  const cluster = await Cluster.create();
  const nodes = await Promise.all([cluster.node(), cluster.node()]);
  await nodes[0].ok('PUT', '/owners/acme', { max_sessions: 8, max_running_turns: 3 });
  const creates = Array.from({ length: 24 }, (_, i) => nodes[i % 2].call('POST', '/sessions', acme));
  const sessions = successes(await Promise.all(creates)).map(({ body }, i) => nodes[i % 2].wrap(body));
  expect(sessions).toHaveLength(8);

  await sessions[0].run();
  await nodes[0].ok('PUT', '/owners/acme', { token_budget: 1 });
  expectProblem(await sessions[1].post('/turns', { text: 'go' }), 409, 'budget_exhausted');

  await nodes[1].ok('PUT', '/owners/acme', { max_running_turns: 3 });
  cluster.model.fallback = { before: gate() };
  expect(successes(await Promise.all(sessions.map((session) => session.post('/turns', { text: 'go' }))))).toHaveLength(
    3,
  );

  const token = await nodes[0].ok('POST', '/tokens', acme, 201);
  const feed = await nodes[0].stream('GET', '/events', undefined, token);
  await nodes[1].ok('DELETE', '/owners/acme', undefined, 204);
  await feed.ended;
  expect([await nodes[0].list('/sessions'), cluster.written('acme')]).toEqual([[], []]);
});

test("an owner whose row is locked, as by a frozen node, holds up no other owner's turn", async () => {
  const app = await start();
  await app.ok('PUT', '/owners/acme', {});
  const sessions = await Promise.all(Array.from({ length: 15 }, () => app.session(acme)));
  const held = gate();
  app.model.script(...sessions.map(() => ({ text: ['Half', held] })));
  const turns = await Promise.all(sessions.map((session) => session.start()));
  await app.model.request(sessions.length);
  const frozen = new pg.Client(app.databaseUrl);
  await frozen.connect();
  onTestFinished(() => frozen.end());
  await frozen.query('begin; select from midturn.owners for update');
  held.open();
  await Promise.all(app.model.requests.map(({ closed }) => closed));
  expect((await (await app.session({ owner: 'other' })).run()).reason).toBe('answered');
  await frozen.query('rollback');
  for (const [i, session] of sessions.entries()) expect((await session.wait(turns[i])).reason).toBe('answered');
});
