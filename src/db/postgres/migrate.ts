import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { readMigrationFiles } from 'drizzle-orm/migrator';
import type pg from 'pg';
import { packaged } from '../../package.ts';
import { causeOf, Pool, sqlStateOf } from './connect.ts';
import { SCHEMA } from './schema.ts';
import { withTlsAdvice } from './tls.ts';

const migrations = { migrationsFolder: fileURLToPath(packaged('migrations/postgres')) };

const APPLIED = `${SCHEMA}.__drizzle_migrations`;
const CREATE_APPLIED = `create schema if not exists ${SCHEMA};
  create table if not exists ${APPLIED} (id serial primary key, hash text not null, created_at bigint)`;

/** Any number that other programs are unlikely to lock. */
const MIGRATION_LOCK = 0x6d_69_64_74;

/** Running nodes queue behind a migration that waits for a lock, so it gives way long before `deadlock_timeout`. */
const LOCK_TIMEOUT_MS = 100;
/** Autovacuum gives way only to a lock that has waited for `deadlock_timeout`, which is a second by default. */
const VACUUM_TIMEOUT_MS = 5000;
const LOCK_NOT_AVAILABLE = '55P03';
const RETRY_PAUSE_MS = 400;
const RETRY_FOR_MS = 120_000;

/** Brings a database up to date. Of nodes that start together, one applies a migration while the others wait. */
export async function prepareDatabase(url: string): Promise<void> {
  const pool = new Pool(url, { idleMs: 60_000 });
  try {
    let isCurrent = false;
    while (!isCurrent) isCurrent = await retryWhileLocked(() => pool.transaction(applyNextMigration));
  } catch (error) {
    throw new Error(`Cannot open the PostgreSQL database: ${withTlsAdvice(causeOf(error))}`);
  } finally {
    await pool.close();
  }
}

async function retryWhileLocked<Result>(work: () => Promise<Result>): Promise<Result> {
  let deadline: number | undefined;
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (sqlStateOf(error) !== LOCK_NOT_AVAILABLE) throw error;
      deadline ??= performance.now() + RETRY_FOR_MS;
      if (performance.now() > deadline)
        throw new Error('a long transaction, such as a backup, keeps its tables locked. Start again after it');
      await delay(RETRY_PAUSE_MS);
    }
  }
}

/**
 * Returns true if no migration was left. drizzle's migrator would apply them all in one transaction, and so hold the
 * table locks of one through the backfills of the next.
 */
async function applyNextMigration(client: pg.PoolClient): Promise<boolean> {
  const { rows } = await client.query('show server_encoding');
  if (rows[0].server_encoding !== 'UTF8') throw new Error('its encoding is not UTF8. Create one that is');
  await client.query(`set local lock_timeout = 0; select pg_advisory_xact_lock(${MIGRATION_LOCK})`);
  const [applied, known] = [await lastMigration(client), readMigrationFiles(migrations)];
  if (known.every(({ folderMillis }) => folderMillis < applied))
    throw new Error('it was written by a newer release of Midturn. Upgrade this node');
  const next = known.find(({ folderMillis }) => folderMillis > applied);
  if (!next) return true;
  if (applied === 0) await client.query(CREATE_APPLIED);
  await stopAutovacuum(client, next.sql.join());
  // The commit is in the same message, so the tables' locks never wait for this node, which may freeze or be cut off.
  const statements = [
    `set local lock_timeout = ${LOCK_TIMEOUT_MS}`,
    ...next.sql,
    `insert into ${APPLIED} (hash, created_at) values ('${next.hash}', ${next.folderMillis})`,
    'commit and chain',
  ];
  await client.query(statements.join('\n;'));
  return false;
}

/** Takes the lock that autovacuum holds, on each table that a migration names in quotes. It stops no read or write. */
async function stopAutovacuum(client: pg.PoolClient, migration: string): Promise<void> {
  const { rows } = await client.query('select tablename from pg_tables where schemaname = $1', [SCHEMA]);
  const named = rows.map(({ tablename }) => `"${SCHEMA}"."${tablename}"`).filter((name) => migration.includes(name));
  if (named.length > 0)
    await client.query(`set local lock_timeout = ${VACUUM_TIMEOUT_MS}; lock ${named} in share update exclusive mode`);
}

async function lastMigration(client: pg.PoolClient): Promise<number> {
  const found = "select from pg_tables where schemaname = $1 and tablename = '__drizzle_migrations'";
  if (!(await client.query(found, [SCHEMA])).rowCount) return 0;
  return Number((await client.query(`select max(created_at) from ${APPLIED}`)).rows[0].max);
}
