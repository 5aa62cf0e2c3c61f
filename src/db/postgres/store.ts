import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import type { PoolClient } from 'pg';
import { digest } from '../../ids.ts';
import type { Logger } from '../../log.ts';
import { Refusal } from '../../protocol/errors.ts';
import { FairSlots, Slots } from '../../slots.ts';
import type { Dialect } from '../dialect.ts';
import { createReads } from '../reads.ts';
import type { Fence, Store } from '../store.ts';
import { type Change, type Operation, statementsOf } from '../writes.ts';
import { causeOf, connect, isTransient, type Postgres } from './connect.ts';
import { Lanes, type Receipt } from './receipts.ts';
import { saveRows } from './saves.ts';
import { tables } from './schema.ts';

/** The node waits longer than the server, so that it gives up only on a connection that has gone silent. */
const TIMEOUTS = { statementMs: 30_000, answerMs: 35_000 };
const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 500;

interface Options {
  url: string;
  connections: number;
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
  readonly #lanes = new Lanes();
  readonly #locks: Slots;
  /** Commits that charge an owner wait for its row. They wait here, so that they cannot take every connection. */
  readonly #charges = new FairSlots({ perKey: 2, total: Number.POSITIVE_INFINITY });

  constructor(options: Options) {
    this.#options = options;
    const { url, connections, leaseMs } = options;
    this.db = connect(url, { connections, connectMs: leaseMs, idleMs: leaseMs / 2, ...TIMEOUTS });
    this.#locks = new Slots(Math.floor(connections / 2));
    this.#dialect = { db: this.db, tables, callKey: 'reply', forKeyShare: sql`for key share` } as unknown as Dialect;
    const guarded = Object.entries(createReads(this.#dialect)).map(([name, read]) => {
      return [name, (...values: unknown[]) => this.guard(name, () => Reflect.apply(read, undefined, values))];
    });
    this.read = Object.fromEntries(guarded);
  }

  async commit(changes: readonly Change[], fence?: Fence): Promise<void> {
    const charge = changes.find((change) => change.type === 'charge_owner');
    const write = () => this.once('commit', (receipt) => this.#write(changes, receipt, fence));
    try {
      await (charge ? this.#charges.run(charge.id, write) : write());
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
    const lockAndWork = async (client: PoolClient) => {
      await client.query('select pg_advisory_xact_lock(hashtextextended($1, 0))', [digest(key)]);
      outcome = work();
      await Promise.allSettled([outcome]);
    };
    // Work that was begun is not begun again, and has its own outcome, even if the lock's connection was lost meanwhile.
    const locked = this.guard('lock', async () => {
      if (!outcome) await this.db.$client.transaction(lockAndWork, this.#options.leaseMs);
    });
    await Promise.allSettled([locked.finally(release)]);
    return outcome ?? (locked as Promise<never>);
  }

  /**
   * Every use of the database goes through here, so that no error of the driver's gets any further. While the database is
   * away, `work` is tried again, so it must be safe to repeat. That ends with the lease, and after a lease's length at most.
   */
  async guard<Result>(query: string, work: () => PromiseLike<Result>): Promise<Result> {
    const { isLeased, leaseMs, log } = this.#options;
    let deadline: number | undefined;
    for (let pause = FIRST_PAUSE_MS; isLeased(); pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      try {
        return await work();
      } catch (error) {
        // A damaged row is no outage. The parser's own message would quote the row.
        if (error instanceof SyntaxError) throw new SyntaxError('a row has invalid JSON');
        const fields = { query, error: causeOf(error) };
        if (!isTransient(error) || this.db.$client.isClosed || (deadline && performance.now() > deadline)) {
          log.error(fields, 'a query failed');
          break;
        }
        if (!deadline) log.warn(fields, 'a query will be tried again');
        deadline ??= performance.now() + leaseMs;
        await sleep(pause);
      }
    }
    this.failures++;
    throw new Refusal('unavailable', 'The database cannot be used just now. Try again shortly.');
  }

  /** Like `guard`, for a write that is safe to repeat only because it stores its receipt. */
  once<Result>(query: string, write: (receipt: Receipt) => Promise<Result>): Promise<Result> {
    return this.#lanes.use((receipt) => this.guard(query, () => write(receipt)));
  }

  close(): Promise<void> {
    return this.db.$client.close();
  }

  /** No save depends on an operation of its commit, so the saves can go first, with the fence. */
  async #write(changes: readonly Change[], receipt: Receipt, fence: Fence | undefined): Promise<void> {
    const saves = changes.filter((change) => 'row' in change);
    const operations = changes.filter((change): change is Operation => !('row' in change));
    if (operations.length === 0) return void (await saveRows(this.db.$client, saves, receipt, fence));
    return this.db.$client.transaction(async (client) => {
      if (!(await saveRows(client, saves, receipt, fence))) return;
      const db = drizzle(client);
      for (const { query, ifUnchanged } of operations.flatMap((operation) => statementsOf(operation, this.#dialect))) {
        const { rowCount } = await db.execute(query);
        if (!rowCount && ifUnchanged) throw new Error(ifUnchanged);
      }
    });
  }
}
