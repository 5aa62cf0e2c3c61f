// Nothing here is kept on a connection between transactions, so that a pooler can stand in between.
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { DrizzleQueryError } from 'drizzle-orm';
import { readMigrationFiles } from 'drizzle-orm/migrator';
import { drizzle, type NodePgDatabase } from 'drizzle-orm/node-postgres';
import pg from 'pg';
import { packaged } from '../../package.ts';
import { messageOf } from '../../protocol/text.ts';
import { SCHEMA } from './schema.ts';

export type Postgres = NodePgDatabase & { $client: pg.Pool };

const migrations = { migrationsFolder: fileURLToPath(packaged('migrations/postgres')) };

const APPLIED = `${SCHEMA}.__drizzle_migrations`;
const CREATE_APPLIED = `create schema if not exists ${SCHEMA};
  create table if not exists ${APPLIED} (id serial primary key, hash text not null, created_at bigint)`;

/** Any number that other programs are unlikely to lock. */
const MIGRATION_LOCK = 0x6d_69_64_74;

/** Running nodes queue behind a migration that waits for a lock, so it gives way long before `deadlock_timeout`. */
const LOCK_TIMEOUT_MS = 100;
const LOCK_NOT_AVAILABLE = '55P03';
const RETRY_PAUSE_MS = 400;
const RETRY_FOR_MS = 120_000;

/** A query has no time limit unless it is given one. */
export function connect(connectionString: string, { max = 1, connectMs = 10_000, queryMs = 0 } = {}): Postgres {
  const timeouts = { connectionTimeoutMillis: connectMs, query_timeout: queryMs, idleTimeoutMillis: 60_000 };
  const pool = new pg.Pool({ connectionString, max, keepAlive: true, application_name: 'midturn', ...timeouts });
  // A lost connection fails its query and leaves the pool. With no listener, it would end the process too.
  pool.on('error', () => undefined).on('connect', (client) => client.on('error', () => undefined));
  return drizzle(pool);
}

/** What went wrong, in words that are safe to log. drizzle's quote the parameters, and PostgreSQL's may quote a value. */
export function causeOf(error: unknown): string {
  const cause = error instanceof DrizzleQueryError ? error.cause : error;
  if (cause instanceof pg.DatabaseError && cause.code?.startsWith('22')) return `bad data (SQLSTATE ${cause.code})`;
  return cause instanceof AggregateError ? cause.errors.map(messageOf).join(', ') : messageOf(cause);
}

/** If the client says nothing for `idleMs`, PostgreSQL ends the transaction, so that a frozen node holds no lock. */
export async function inTransaction<Result>(
  { $client: pool }: Postgres,
  idleMs: number,
  work: (client: pg.PoolClient) => Promise<Result>,
): Promise<Result> {
  const client = await pool.connect();
  try {
    await client.query(`begin; set local idle_in_transaction_session_timeout = ${Math.ceil(idleMs)}`);
    const result = await work(client);
    await client.query('commit');
    client.release();
    return result;
  } catch (error) {
    // Closing the connection rolls back, and needs no answer from a database that may be gone.
    client.release(true);
    throw error;
  }
}

/** Brings a database up to date. Of nodes that start together, one applies a migration while the others wait. */
export async function prepareDatabase(url: string): Promise<void> {
  const db = connect(url);
  try {
    let isCurrent = false;
    while (!isCurrent) isCurrent = await retryWhileLocked(() => inTransaction(db, 60_000, applyNextMigration));
  } catch (error) {
    throw new Error(`Cannot open the PostgreSQL database: ${causeOf(error)}`);
  } finally {
    await db.$client.end();
  }
}

async function retryWhileLocked<Result>(work: () => Promise<Result>): Promise<Result> {
  let deadline: number | undefined;
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof pg.DatabaseError && error.code === LOCK_NOT_AVAILABLE)) throw error;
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
  await client.query('select pg_advisory_xact_lock($1)', [MIGRATION_LOCK]);
  const [applied, known] = [await lastMigration(client), readMigrationFiles(migrations)];
  if (known.every(({ folderMillis }) => folderMillis < applied))
    throw new Error('it was written by a newer release of Midturn. Upgrade this node');
  const next = known.find(({ folderMillis }) => folderMillis > applied);
  if (!next) return true;
  if (applied === 0) await client.query(CREATE_APPLIED);
  await client.query(`set local lock_timeout = ${LOCK_TIMEOUT_MS}`);
  for (const statement of next.sql) await client.query(statement);
  await client.query(`insert into ${APPLIED} (hash, created_at) values ($1, $2)`, [next.hash, next.folderMillis]);
  return false;
}

async function lastMigration(client: pg.PoolClient): Promise<number> {
  const found = "select from pg_tables where schemaname = $1 and tablename = '__drizzle_migrations'";
  if (!(await client.query(found, [SCHEMA])).rowCount) return 0;
  return Number((await client.query(`select max(created_at) from ${APPLIED}`)).rows[0].max);
}
