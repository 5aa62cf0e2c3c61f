import { getTableColumns, sql } from 'drizzle-orm';
import type { SQLiteTable } from 'drizzle-orm/sqlite-core';
import type { Logger } from '../../log.ts';
import { Refusal } from '../../protocol/errors.ts';
import { messageOf } from '../../protocol/text.ts';
import type { Dialect } from '../dialect.ts';
import { createReads } from '../reads.ts';
import { tables } from '../schema.ts';
import { createSliceReads } from '../slices.ts';
import type { Store } from '../store.ts';
import { type Change, SAVES, type Save, statementsOf } from '../writes.ts';
import { Erasures } from './erasures.ts';
import type { Database } from './open.ts';
import type { WalSync } from './wal-sync.ts';
import type { SqliteWriter } from './writer.ts';

const SCRUB_RETRY_MS = 10_000;

/** Free pages go back to the disk this many at a time, and a few are kept for the next rows. */
const SHRINK_PAGES = 32;
const SPARE_PAGES = 64;

/** A commit with one of these may use the last of the disk, since it leads to more. */
const FREEING = new Set<Change['type']>(['delete_session', 'delete_slice', 'abandon_fork', 'finish_removal']);

interface Commit {
  changes: readonly Change[];
  resolve(outcome?: Promise<void>): void;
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

function prepareWrites(db: Database, dialect: Dialect): (change: Change) => void {
  const saves = new Map(Object.entries(SAVES).map(([type, save]) => [type, prepareSave(db, save)]));
  return (change) => {
    if ('row' in change) return void saves.get(change.type)?.(change.row);
    for (const { query, check } of statementsOf(change, dialect)) {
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
  readonly read: Store['read'];
  readonly #writer: SqliteWriter;
  readonly #walSync: WalSync | undefined;
  readonly #erasures: Erasures;
  readonly #log: Logger;
  readonly #onFailure: () => void;
  readonly #apply: (change: Change) => void;
  readonly #queued: Commit[] = [];
  #nextScrub: NodeJS.Timeout | undefined;
  #shrinking: Promise<void> | undefined;

  /** With no `walSync`, a commit does not wait for the disk. */
  constructor(db: Database, writer: SqliteWriter, log: Logger, onFailure: () => void, walSync?: WalSync) {
    const dialect: Dialect = { db, tables, callKey: 'call_id' };
    this.read = { ...createReads(dialect), ...createSliceReads(dialect) };
    this.#writer = writer;
    this.#walSync = walSync;
    this.#erasures = new Erasures(writer);
    this.#log = log;
    this.#onFailure = onFailure;
    this.#apply = prepareWrites(db, dialect);
  }

  async commit(changes: readonly Change[]): Promise<void> {
    await new Promise<void>((resolve) => {
      const isFirst = this.#queued.push({ changes, resolve }) === 1;
      if (isFirst) process.nextTick(() => this.#commitTogether(this.#queued.splice(0)));
    });
    await this.#walSync?.synced().catch((error) => this.#fail(error));
  }

  /** Long work ends with a `commit`, whose sync covers its slices too. */
  commitSlice(changes: readonly Change[]): Promise<void> {
    return this.#writer.inTurn(() => this.#commitAlone(changes));
  }

  async scrub(deleted?: string): Promise<void> {
    if (deleted) await this.#erasures.erase(deleted);
    // These may be other sessions' doing, so nobody waits for them unless room is needed.
    void this.#tidy('erase from the recall index', () => this.#erasures.eraseAll());
    this.#shrinking ??= this.#tidy('shrink the database', () => this.#shrink()).finally(() => {
      this.#shrinking = undefined;
    });
    if (deleted && this.#writer.room.isShort) await this.#shrinking;
    await this.#emptyLog();
  }

  async close(): Promise<void> {
    clearTimeout(this.#nextScrub);
    await this.#writer.checkpoints.close();
    await this.#walSync?.close();
  }

  /** `work` gives whether it wrote anything. If it fails, the next scrub tries again. */
  async #tidy(purpose: string, work: () => Promise<boolean>): Promise<void> {
    try {
      if (await work()) await this.#emptyLog();
    } catch (error) {
      if (this.#writer.sqlite.open) this.#log.warn({ error: messageOf(error) }, `could not ${purpose}`);
    }
  }

  /** The write-ahead log contains older copies of erased text until it is overwritten. */
  async #emptyLog(): Promise<void> {
    const isEmpty = await this.#writer.checkpoints.run('TRUNCATE');
    clearTimeout(this.#nextScrub);
    // Another reader, such as a backup, keeps the log as it is until it has finished.
    if (!isEmpty && this.#writer.sqlite.open)
      this.#nextScrub = setTimeout(() => void this.#emptyLog(), SCRUB_RETRY_MS).unref();
  }

  /** A database that was made without `auto_vacuum` can only use its free pages again. */
  async #shrink(): Promise<boolean> {
    const { sqlite } = this.#writer;
    const hasTooMany = () => Number(sqlite.pragma('freelist_count', { simple: true })) > SPARE_PAGES;
    if (!sqlite.pragma('auto_vacuum', { simple: true }) || !hasTooMany()) return false;
    await this.#writer.writeSlices(() => {
      sqlite.exec(`pragma incremental_vacuum(${SHRINK_PAGES})`);
      return hasTooMany();
    }, true);
    return true;
  }

  #commitTogether(commits: Commit[]): void {
    // One session's write may be the only one that does not fit.
    const isDone = commits.length > 1 && this.#tryAll(commits.flatMap(({ changes }) => changes));
    for (const { changes, resolve } of commits) resolve(isDone ? undefined : this.#commitAlone(changes));
  }

  #tryAll(changes: Change[]): boolean {
    try {
      this.#writer.attempt(() => changes.forEach(this.#apply));
      return true;
    } catch {
      return false;
    }
  }

  async #commitAlone(changes: readonly Change[]): Promise<void> {
    const frees = changes.some(({ type }) => FREEING.has(type));
    await this.#writer.write(() => changes.forEach(this.#apply), frees).catch((error) => this.#fail(error));
  }

  #fail(error: unknown): never {
    this.#log.error({ error: messageOf(error) }, 'a commit failed');
    this.#onFailure();
    throw new Refusal('unavailable', `The change could not be stored (${messageOf(error)}). Try again shortly.`);
  }
}
