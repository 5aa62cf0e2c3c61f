import Sqlite from 'better-sqlite3';
import { getTableName } from 'drizzle-orm';
import { SQLiteSyncDialect } from 'drizzle-orm/sqlite-core';
import { beforeHeavyWork, HEAVY_BYTES, yieldToEventLoop } from '../../event-loop.ts';
import type { Logger } from '../../log.ts';
import { Refusal } from '../../protocol/errors.ts';
import { messageOf } from '../../protocol/text.ts';
import type { Dialect } from '../dialect.ts';
import { createReads } from '../reads.ts';
import { tables } from '../schema.ts';
import type { Store } from '../store.ts';
import { type Change, describeSave, rowToStore, SAVES, type Save, statementsOf } from '../writes.ts';
import { NO_PAGE_LIMIT, SpaceForDeletes } from './disk-space.ts';
import { erasePassages } from './erase-passages.ts';
import { GapEraser } from './gaps.ts';
import type { Database } from './open.ts';
import type { SqliteWriter } from './writer.ts';
import type { Statement } from './writer-thread.ts';

const TRUNCATE_RETRY_MS = 10_000;

/** Free pages go back to the disk a few at a time, and some are kept for the next rows. */
const SHRINK: Statement[] = [{ sql: 'pragma incremental_vacuum(32)' }];
const SPARE_PAGES = 64;

/** A commit with one of these may use the last of the disk, since it leads to more. */
const DELETES = new Set<Change['type']>([
  'delete_session',
  'delete_slice',
  'abandon_fork',
  'finish_removal',
  'begin_erasure',
  'finish_erasure',
]);

interface Options {
  log: Logger;
  /** Whether a commit waits until it is on the disk. */
  sync: boolean;
  largestRow: number;
  onCommitFailure(): void;
}

/** The SQL is written once. drizzle's own building and binding of a query take half as long as the write. */
function saveEncoder(save: Save) {
  const { columns, names, onConflict } = describeSave(tables[save.table], save);
  const sql = `insert into ${getTableName(tables[save.table])} (${names}) values (${columns.map(() => '?')}) ${onConflict}`;
  return (row: Record<string, unknown>) => ({
    sql,
    params: columns.map((each) => each.mapToDriverValue(row[each.name])),
  });
}

const SAVE_ENCODERS = new Map(Object.entries(SAVES).map(([type, save]) => [type, saveEncoder(save)]));
const compiler = new SQLiteSyncDialect();

function encode(change: Change, dialect: Dialect): Statement | Statement[] {
  if ('row' in change) return SAVE_ENCODERS.get(change.type)?.(rowToStore(change)) ?? [];
  const statements = statementsOf(change, dialect);
  return statements.map(({ query, ifUnchanged }) => ({ ...compiler.sqlToQuery(query.getSQL()), ifUnchanged }));
}

const isHeavy = ({ params }: Statement) =>
  params?.some((param) => typeof param === 'string' && param.length > HEAVY_BYTES);

/** The store on SQLite. It reads on the event loop and writes in a thread. One server has the folder, so there is no fence. */
export class SqliteStore implements Store {
  readonly read: Store['read'];
  readonly #reader: Sqlite.Database;
  readonly #writer: SqliteWriter;
  readonly #space: SpaceForDeletes;
  readonly #gaps: GapEraser;
  readonly #options: Options;
  readonly #dialect: Dialect;
  #lastSlice: Promise<unknown> = Promise.resolve();
  #nextTruncate: NodeJS.Timeout | undefined;
  #shrinking: Promise<void> | undefined;

  constructor(db: Database, writer: SqliteWriter, options: Options) {
    this.#dialect = { db, tables, callKey: 'call_id' };
    this.read = createReads(this.#dialect);
    this.#reader = db.$client;
    this.#writer = writer;
    this.#space = new SpaceForDeletes(db.$client, options.largestRow);
    this.#gaps = new GapEraser(db.$client, writer, options.log);
    this.#options = options;
  }

  commit(changes: readonly Change[]): Promise<void> {
    return this.#commit(changes, this.#options.sync);
  }

  /** Long work ends with a `commit`, whose sync covers its slices too. */
  commitSlice(changes: readonly Change[]): Promise<void> {
    return this.#queueSlice(() => this.#commit(changes, false));
  }

  async scrub(deleted?: string): Promise<void> {
    for await (const slice of deleted ? erasePassages(this.#reader, deleted) : [])
      await this.#queueSlice(() => this.#writeDelete([slice], false));
    // The free pages may be other sessions' doing, so a delete waits for the shrinking only when the disk is nearly full.
    this.#shrinking ??= this.#shrink().finally(() => {
      this.#shrinking = undefined;
    });
    if (deleted && this.#space.isLow()) await this.#shrinking;
    await this.#truncateWal();
  }

  /** The last connection to close empties the write-ahead log, so the writer is closed after the reader. */
  async close(): Promise<void> {
    await this.#gaps.finish();
    clearTimeout(this.#nextTruncate);
    this.#reader.close();
    await this.#writer.close();
    await this.#gaps.close();
    await this.#space.reserving;
  }

  async #commit(changes: readonly Change[], sync: boolean): Promise<void> {
    try {
      const statements = changes.flatMap((change) => encode(change, this.#dialect));
      if (statements.some(isHeavy)) await this.#beforeHeavyCommit();
      await beforeHeavyWork(
        changes.some(({ type }) => DELETES.has(type))
          ? this.#writeDelete(statements, sync)
          : this.#writer.run({ type: 'commit', statements, sync, maxPages: this.#space.maxPages() }),
      );
    } catch (error) {
      if (this.#reader.open) this.#options.log.error({ error: messageOf(error) }, 'a commit failed');
      this.#options.onCommitFailure();
      throw new Refusal('unavailable', `The change could not be stored (${messageOf(error)}). Try again shortly.`);
    }
  }

  /**
   * A commit that fills the write-ahead log also copies it to the database, and others would wait for both. So the log is
   * emptied first. Small commits go ahead of each step.
   */
  async #beforeHeavyCommit(): Promise<void> {
    await yieldToEventLoop();
    // A full disk fails this, and must not fail a delete.
    await this.#writer.run({ type: 'checkpoint' }).catch(() => undefined);
    await yieldToEventLoop();
  }

  /** Commits a step of a delete, and makes space for it if the disk is full. */
  async #writeDelete(statements: Statement[], sync: boolean): Promise<void> {
    const remedies = [() => this.#space.releaseReserve(), () => this.#truncateWal()];
    for (;;) {
      try {
        return await this.#gaps.after((mark) =>
          this.#writer.run({ type: 'commit', statements: [...statements, mark], sync, maxPages: NO_PAGE_LIMIT }),
        );
      } catch (error) {
        // A quota that is used up shows as an I/O error.
        const remedy =
          error instanceof Sqlite.SqliteError && /^SQLITE_(FULL|IOERR)/.test(error.code) && remedies.shift();
        if (!remedy) throw error;
        await remedy();
      }
    }
  }

  /** All long work shares one queue, so another session's commit waits for one slice at most. */
  #queueSlice(write: () => Promise<void>): Promise<void> {
    const written = this.#lastSlice.then(yieldToEventLoop).then(write);
    this.#lastSlice = Promise.allSettled([written]).then(() => undefined);
    return written;
  }

  /** The write-ahead log contains older copies of erased text until it is overwritten or truncated. */
  async #truncateWal(): Promise<void> {
    try {
      await this.#writer.run({ type: 'truncate_wal' });
    } catch (error) {
      if (!this.#reader.open) return;
      // Another reader, such as a backup, keeps the log as it is until it has finished.
      this.#options.log.warn({ error: messageOf(error) }, 'could not empty the write-ahead log yet');
      clearTimeout(this.#nextTruncate);
      this.#nextTruncate = setTimeout(() => void this.#truncateWal(), TRUNCATE_RETRY_MS).unref();
    }
  }

  /** A database that was made without `auto_vacuum` can only use its free pages again. */
  async #shrink(): Promise<void> {
    const pragma = (name: string) => Number(this.#reader.pragma(name, { simple: true }));
    const canShrink = () => pragma('auto_vacuum') > 0 && pragma('freelist_count') > SPARE_PAGES;
    try {
      if (!canShrink()) return;
      while (canShrink()) await this.#queueSlice(() => this.#writeDelete(SHRINK, false));
      await this.#truncateWal();
    } catch (error) {
      if (this.#reader.open) this.#options.log.warn({ error: messageOf(error) }, 'could not shrink the database');
    }
  }
}
