import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import type { PoolClient } from 'pg';
import { digest } from '../../ids.ts';
import type { Logger } from '../../log.ts';
import { Refusal } from '../../protocol/errors.ts';
import { Slots } from '../../slots.ts';
import type { Dialect } from '../dialect.ts';
import { createReads } from '../reads.ts';
import type { Fence, Store } from '../store.ts';
import { type Change, type Operation, statementsOf } from '../writes.ts';
import { causeOf, connect, inTransaction, type Postgres } from './connect.ts';
import { saveRows } from './saves.ts';
import { tables } from './schema.ts';

const CONNECTIONS = 10;
const TIMEOUT_MS = 30_000;

interface Options {
  url: string;
  leaseMs: number;
  log: Logger;
  /** While the node has no lease nothing is sent, so that requests fail at once and a node that was frozen writes nothing. */
  isLeased(): boolean;
  onCommitFailure(): void;
}

/** The store on PostgreSQL. */
export class PostgresStore implements Store {
  readonly read: Store['read'];
  readonly db: Postgres;
  /** How many queries have failed or been refused. Any of them may have taken effect. */
  failures = 0;
  readonly #dialect: Dialect;
  readonly #options: Options;
  readonly #clients = new Set<PoolClient>();
  readonly #locks = new Slots(CONNECTIONS / 2);

  constructor(options: Options) {
    this.#options = options;
    this.db = connect(options.url, { max: CONNECTIONS, connectMs: options.leaseMs, queryMs: TIMEOUT_MS });
    this.db.$client.on('connect', (client) => this.#clients.add(client));
    this.db.$client.on('remove', (client) => this.#clients.delete(client));
    this.#dialect = { db: this.db, tables, callKey: 'reply', forKeyShare: sql`for key share` } as unknown as Dialect;
    const guarded = Object.entries(createReads(this.#dialect)).map(([name, read]) => {
      return [name, (...values: unknown[]) => this.guard(name, () => Reflect.apply(read, undefined, values))];
    });
    this.read = Object.fromEntries(guarded);
  }

  async commit(changes: readonly Change[], fence?: Fence): Promise<void> {
    try {
      await this.guard('commit', () => this.#write(changes, fence));
    } catch (error) {
      this.#options.onCommitFailure();
      throw error;
    }
  }

  /** Nothing else waits while PostgreSQL works. */
  commitSlice(changes: readonly Change[]): Promise<void> {
    return this.commit(changes);
  }

  /** PostgreSQL overwrites deleted rows when it sees fit. */
  async scrub(): Promise<void> {}

  /** Does some work while no other node does any with this key. The lock takes a connection, so few are held at once. */
  async exclusively<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const release = await this.#locks.take();
    let outcome: Promise<Result> | undefined;
    const locked = this.guard('lock', () =>
      inTransaction(this.db, this.#options.leaseMs, async (client) => {
        await client.query('select pg_advisory_xact_lock(hashtextextended($1, 0))', [digest(key)]);
        outcome = work();
        await Promise.allSettled([outcome]);
      }),
    );
    // Work that was done has its own outcome, even if the lock's connection was lost meanwhile.
    await Promise.allSettled([locked.finally(release)]);
    return outcome ?? (locked as Promise<never>);
  }

  /** Every use of the database goes through here, so that no error of the driver's gets any further. */
  async guard<Result>(query: string, work: () => PromiseLike<Result>): Promise<Result> {
    try {
      if (this.#options.isLeased()) return await work();
    } catch (error) {
      // A damaged row is no outage. The parser's own message would quote the row.
      if (error instanceof SyntaxError) throw new SyntaxError('a row has invalid JSON');
      this.#options.log.error({ query, error: causeOf(error) }, 'a query failed');
    }
    this.failures++;
    throw new Refusal('unavailable', 'The database cannot be used just now. Try again shortly.');
  }

  /** The database has stopped answering, or has moved. Queries on its old connections fail now, and not at their timeout. */
  reconnect(): void {
    for (const client of this.#clients) client.connection.stream.destroy();
  }

  close(): Promise<void> {
    return this.db.$client.end();
  }

  /** No save depends on an operation of its commit, so the saves can go first, with the fence. */
  #write(changes: readonly Change[], fence: Fence | undefined): Promise<void> {
    const saves = changes.filter((change) => 'row' in change);
    const operations = changes.filter((change): change is Operation => !('row' in change));
    if (operations.length === 0) return saveRows(this.db.$client, saves, fence);
    return inTransaction(this.db, this.#options.leaseMs / 2, async (client) => {
      await saveRows(client, saves, fence);
      const db = drizzle(client);
      for (const { query, ifUnchanged } of operations.flatMap((operation) => statementsOf(operation, this.#dialect))) {
        const { rowCount } = await db.execute(query);
        if (!rowCount && ifUnchanged) throw new Error(ifUnchanged);
      }
    });
  }
}
