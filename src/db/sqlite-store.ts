import { getTableColumns, sql } from 'drizzle-orm';
import type { SQLiteTable } from 'drizzle-orm/sqlite-core';
import type { Logger } from '../log.ts';
import { Refusal } from '../protocol/errors.ts';
import { messageOf } from '../protocol/text.ts';
import { finishErasures } from './erasures.ts';
import type { Database } from './open.ts';
import { createReads, type Reads } from './reads.ts';
import { tables } from './schema.ts';
import type { Store } from './store.ts';
import { type Change, SAVES, type Save, statementsOf } from './writes.ts';

const SCRUB_RETRY_MS = 10_000;

interface Commit {
  changes: readonly Change[];
  resolve(): void;
  reject(error: Refusal): void;
}

function prepareSave(db: Database, { table: name, key, fixed = [] }: Save) {
  const table: SQLiteTable = tables[name];
  const columns = Object.values(getTableColumns(table)).filter(({ name }) => name !== 'seq');
  const insert = db.insert(table).values(Object.fromEntries(columns.map(({ name }) => [name, sql.placeholder(name)])));
  const target = columns.filter(({ name }) => key?.includes(name));
  const changing = columns.filter(({ name }) => !key?.includes(name) && !fixed.includes(name));
  const set = Object.fromEntries(changing.map(({ name }) => [name, sql`excluded.${sql.identifier(name)}`]));
  // drizzle writes the SQL and encodes the values. Its own binding of placeholders takes half as long as the write.
  const statement = db.$client.prepare((key ? insert.onConflictDoUpdate({ target, set }) : insert).toSQL().sql);
  return (row: Record<string, unknown>) =>
    statement.run(columns.map((column) => column.mapToDriverValue(row[column.name])));
}

function prepareWrites(db: Database): (change: Change) => void {
  const saves = new Map(Object.entries(SAVES).map(([type, save]) => [type, prepareSave(db, save)]));
  return (change) => {
    if ('row' in change) return void saves.get(change.type)?.(change.row);
    for (const { query, check } of statementsOf(change, { db, tables })) {
      const { changes } = db.run(query);
      check?.(changes);
    }
  };
}

/**
 * The store on SQLite. Commits that are asked for at the same moment share one transaction. They need no fence, since
 * one server has the folder.
 */
export class SqliteStore implements Store {
  readonly read: Reads;
  readonly #db: Database;
  readonly #log: Logger;
  readonly #onFailure: () => void;
  readonly #transact: (changes: Change[]) => void;
  readonly #queued: Commit[] = [];
  #nextScrub: NodeJS.Timeout | undefined;

  constructor(db: Database, log: Logger, onFailure: () => void) {
    this.read = createReads({ db, tables });
    this.#db = db;
    this.#log = log;
    this.#onFailure = onFailure;
    const apply = prepareWrites(db);
    this.#transact = db.$client.transaction((changes: Change[]) => changes.forEach(apply)).immediate;
  }

  commit(changes: readonly Change[]): Promise<void> {
    return new Promise((resolve, reject) => {
      const isFirst = this.#queued.push({ changes, resolve, reject }) === 1;
      if (isFirst) process.nextTick(() => this.#commitTogether(this.#queued.splice(0)));
    });
  }

  /** Empties the write-ahead log, which contains older copies of erased text until it is overwritten. */
  async scrub(): Promise<void> {
    try {
      await finishErasures(this.#db);
      const isBusy = this.#db.$client.open && this.#db.$client.pragma('wal_checkpoint(TRUNCATE)', { simple: true });
      // Another reader, such as a backup, keeps the log as it is until it has finished.
      clearTimeout(this.#nextScrub);
      if (isBusy) this.#nextScrub = setTimeout(() => void this.scrub(), SCRUB_RETRY_MS).unref();
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, 'could not empty the write-ahead log');
    }
  }

  close(): void {
    clearTimeout(this.#nextScrub);
    this.#db.$client.close();
  }

  #commitTogether(commits: Commit[]): void {
    try {
      this.#transact(commits.flatMap(({ changes }) => changes));
      for (const { resolve } of commits) resolve();
    } catch (error) {
      // One session's write may be the only one that does not fit.
      if (commits.length > 1) for (const one of commits) this.#commitTogether([one]);
      else {
        this.#log.error({ error: messageOf(error) }, 'a commit failed');
        this.#onFailure();
        const detail = `The change could not be stored (${messageOf(error)}). Try again shortly.`;
        commits[0]?.reject(new Refusal('unavailable', detail));
      }
    }
  }
}
