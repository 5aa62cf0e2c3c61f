// A new node migrates the database while nodes of the previous release write to it.
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { prepareDatabase } from '../../src/db/postgres/migrate.ts';
import { load } from '../db/fixtures/release.ts';
import { createDatabase, query, restore, SHARED_POSTGRES } from '../support/postgres.ts';
import { eventually, ownPostgres } from './cluster.ts';
import { relayTo } from './relay.ts';

const then = load('format-3-postgres');

async function setUp(server = SHARED_POSTGRES) {
  const url = await createDatabase(server);
  restore(url, then.database);
  const old = new pg.Client(url);
  await old.connect();
  onTestFinished(() => old.end());
  await old.query('set search_path = midturn');
  const waiting = "select pid from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
  /** Waits for a try of the migration to be kept waiting. Each try has a connection of its own. */
  async function blockedTry(earlier?: number): Promise<number> {
    for (;;) {
      const [blocked] = await query(url, waiting);
      if (blocked && blocked.pid !== earlier) return blocked.pid;
    }
  }
  return { url, old, blockedTry };
}

const TABLES = ['sessions', 'session_counters', 'turns', 'idempotency_keys', 'recall_passages'];

test.for(TABLES)('a migration gives way to a commit that began with %s, and tries again', async (first) => {
  const { url, old, blockedTry } = await setUp();
  await old.query(`begin; delete from ${first} where false`);
  const migrated = prepareDatabase(url);
  await blockedTry(await blockedTry());
  for (const table of TABLES) await old.query(`delete from ${table} where false`);
  await old.query('commit');
  await migrated;
  expect(await query(url, 'select distinct project_notes from midturn.sessions')).toEqual([{ project_notes: true }]);
});

test('the backfills lock no table, and miss no history that is stored meanwhile', async () => {
  const { url, old, blockedTry } = await setUp();
  await old.query('begin; lock events in share mode');
  const migrated = prepareDatabase(url);
  await blockedTry();
  await old.query(`lock ${TABLES} in row exclusive mode nowait`);
  await old.query(`update session_counters set history = '{"length":0}'`);
  const histories = 'select distinct history from session_counters';
  expect((await old.query(histories)).rows).toEqual([{ history: '{"bytes":0,"length":0}' }]);
  await old.query('commit');
  await migrated;
});

test('a node that goes silent in a migration keeps no table locked', async () => {
  const { url, old } = await setUp();
  const relay = await relayTo(Number(new URL(url).port));
  const held = relay.holdNext(/ALTER TABLE/);
  const migrated = prepareDatabase(relay.urlFor(url)).catch((error) => error.message);
  await (await held).deliver();
  await eventually(() => query(url, 'select project_notes from midturn.sessions').catch(() => [])).not.toEqual([]);
  await old.query(`begin; lock ${TABLES} in row exclusive mode nowait; commit`);
  relay.cut();
  expect(await migrated).toMatch(/Cannot open/);
});

test('a migration does not wait for the end of a long autovacuum', async () => {
  const { url, old } = await setUp((await ownPostgres('autovacuum_naptime=1')).url);
  await old.query(`alter table summaries set (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
    insert into summaries select (json_populate_record(s, json_build_object('seq', n, 'through', n))).*
    from (select * from summaries limit 1) one, summaries s, generate_series(1000, 50000) n
    where s.session_id = one.session_id and s.through = one.through`);
  const vacuums = "select from pg_stat_progress_vacuum where relid = 'summaries'::regclass";
  await eventually(async () => (await old.query(vacuums)).rowCount).toBe(1);
  await expect(prepareDatabase(url)).resolves.toBeUndefined();
});

test('the backfills pass over damaged JSON', async () => {
  const { url, old } = await setUp();
  await old.query('delete from calls where session_id = $1', [then.sessions.fork]);
  await old.query("update messages set content = '[{bad' where session_id = $1", [then.sessions.fork]);
  await expect(prepareDatabase(url)).resolves.toBeUndefined();
});
