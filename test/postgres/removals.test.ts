import fs from 'node:fs';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { expectProblem } from '../support/harness.ts';
import { psql, query } from '../support/postgres.ts';
import { Cluster, eventually } from './cluster.ts';

/** A fork on `owner`, held before its first slice by a lock that the test has. */
async function heldFork() {
  const cluster = await Cluster.create();
  const { owner, other, session, via } = await cluster.pair();
  await session.run();
  const locker = new pg.Client(cluster.url);
  await locker.connect();
  onTestFinished(() => locker.end());
  await locker.query('begin; lock midturn.jobs');
  const answer = session.post('/fork', {}).catch(() => undefined);
  const entries = () => psql(cluster.url, 'select status from removals').trim();
  await eventually(entries).toBe('forking');
  const count = () => Number(psql(cluster.url, 'select count(distinct session_id) from messages'));
  const files = () => fs.readdirSync(cluster.variables.MIDTURN_WORKSPACES_DIR, { recursive: true }).sort();
  return { cluster, owner, other, via, answer, entries, count, files, letGo: () => locker.query('commit') };
}

test('a fork on a living node is not swept by one that starts', async () => {
  const { cluster, other, via, answer, entries, letGo } = await heldFork();
  // A sweep goes through the list in order, so it has passed the fork when it comes to wait for the lock too.
  await query(cluster.url, "insert into midturn.removals values ('ses_zzzzzzzzz', 'deleted')");
  await cluster.node();
  const blocked = "select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()";
  await eventually(async () => (await query(cluster.url, blocked)).length).toBeGreaterThan(1);
  await letGo();
  expect(await other.wrap((await answer).body).list('/messages')).toEqual(await via.list('/messages'));
  await eventually(entries).toBe('');
});

test('the fork of a node that dies is swept by another', async () => {
  const { owner, via, entries, count, files, letGo } = await heldFork();
  await eventually(files).toHaveLength(3);
  await owner.stop('SIGKILL');
  await letGo();
  await eventually(entries).toBe('');
  expect([count(), files()]).toEqual([1, ['homes', via.id]]);
});

test('a fork that another node has taken for abandoned never becomes a session', async () => {
  const { cluster, other, via, answer, count, files, letGo } = await heldFork();
  await query(cluster.url, "update midturn.removals set status = 'abandoned'");
  await letGo();
  expectProblem(await answer, 503, 'unavailable');
  expect([(await other.list('/sessions')).length, count(), files()]).toEqual([1, 1, ['homes', via.id]]);
});
