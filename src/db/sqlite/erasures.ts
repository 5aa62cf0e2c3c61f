import type Sqlite from 'better-sqlite3';
import { sharedRun } from '../../shared-run.ts';
import type { SqliteWriter } from './writer.ts';

/** Taking a passage out of the index costs as much as putting about this many into a new one. */
const REBUILD_RATIO = 25;

/** So few passages are gone before a rebuild could have begun. */
const FEW_PASSAGES = 8;

const PASSAGES_COPIED = 32;
const ROWS_DELETED = 128;
const SLICE_MS = 1;

/** As the `recall` migration made `recall_index`. */
const CREATE_SPARE = `
  create virtual table recall_spare using fts5(terms, content='', tokenize='ascii');
  insert into recall_spare (recall_spare, rank) values ('secure-delete', 1), ('pgsz', 1000)`;

const SWAP = `
  alter table recall_index rename to recall_swapped;
  alter table recall_spare rename to recall_index;
  alter table recall_swapped rename to recall_spare`;

/** FTS5's own tables, save for the few rows that it needs in order to be dropped. */
const EMPTY_SPARE = ['data where id > 10', 'idx', 'docsize'].map(
  (rows) => `delete from recall_spare_${rows} limit ${ROWS_DELETED}`,
);

type Passage = { id: number; terms: string };

const FORGOTTEN = 'from recall_forgotten f cross join recall_passages p using (session_id) where p.id <= f.through';

const prepare = (sqlite: Sqlite.Database) => ({
  sessions: sqlite.prepare<[], string>('select session_id from recall_forgotten').pluck(),
  isForgotten: sqlite.prepare<[string]>('select 1 from recall_forgotten where session_id = ?'),
  first: sqlite.prepare<[string], Passage>(`select id, terms ${FORGOTTEN} and session_id = ? order by id limit 1`),
  count: sqlite.prepare<[string], number>(`select count(*) ${FORGOTTEN} and session_id = ?`).pluck(),
  indexed: sqlite.prepare<[], number>('select count(*) from recall_index_docsize').pluck(),
  next: sqlite.prepare<[number], Passage & { isForgotten: number | null }>(`
    select id, terms, id <= through as isForgotten from recall_passages left join recall_forgotten using (session_id)
    where id > ? order by id limit ${PASSAGES_COPIED}`),
  deletePassage: sqlite.prepare<[number]>('delete from recall_passages where id = ?'),
  markErased: sqlite.prepare<[string]>('delete from recall_forgotten where session_id = ?'),
  hasSpare: sqlite.prepare("select 1 from sqlite_master where name = 'recall_spare'"),
});

const prepareIndex = (sqlite: Sqlite.Database, name: string) => ({
  has: sqlite.prepare<[number]>(`select 1 from ${name}_docsize where id = ?`),
  add: sqlite.prepare<[number, string]>(`insert into ${name} (rowid, terms) values (?, ?)`),
  erase: sqlite.prepare<[number, string]>(`insert into ${name} (${name}, rowid, terms) values ('delete', ?, ?)`),
});

type Index = ReturnType<typeof prepareIndex>;

/**
 * Erases forgotten passages and their entries in the recall index, whether or not the plugin is on. FTS5 erases in
 * place by rewriting a page for every word. Where that would cost more, a spare index is built without the passages,
 * and takes the place of the one that has them. Searches have a whole index throughout.
 */
export class Erasures {
  readonly #writer: SqliteWriter;
  readonly #sql: ReturnType<typeof prepare>;
  readonly #index: Index;
  /** While it is being built. */
  #spare: Index | undefined;
  #rebuilding: Promise<void> | undefined;
  #dropping: Promise<void> | undefined;
  readonly #runs = new Map<string, Promise<void>>();

  constructor(writer: SqliteWriter) {
    this.#writer = writer;
    this.#sql = prepare(writer.sqlite);
    this.#index = prepareIndex(writer.sqlite, 'recall_index');
  }

  /** Erases what changes of scope and crashes have left, and gives whether there was any. */
  async eraseAll(): Promise<boolean> {
    const [ids, hasSpare] = [this.#sql.sessions.all(), this.#sql.hasSpare.get()];
    for (const id of ids) await this.erase(id);
    await this.#dropSpare();
    return ids.length > 0 || !!hasSpare;
  }

  /** Callers for one session share a run. Those of different sessions go on side by side. */
  erase(id: string): Promise<void> {
    return sharedRun(this.#runs, id, () => this.#erase(id));
  }

  async #erase(id: string): Promise<void> {
    while (this.#sql.isForgotten.get(id)) {
      while (this.#rebuilding && this.#isWorthRebuild(id)) await this.#rebuilding;
      if (this.#isWorthRebuild(id)) {
        this.#rebuilding = this.#rebuild();
        await this.#rebuilding;
      }
      await this.#writer.writeSlices(() => this.#eraseSome(id), true);
      await this.#dropSpare();
    }
  }

  #isWorthRebuild(id: string): boolean {
    const first = this.#sql.first.get(id);
    // A rebuild goes by id, so if it left out the first, it left out all.
    if (!first || !this.#index.has.get(first.id)) return false;
    const count = this.#sql.count.get(id) as number;
    return count > FEW_PASSAGES && count * REBUILD_RATIO > (this.#sql.indexed.get() as number);
  }

  #eraseSome(id: string): boolean {
    const deadline = performance.now() + SLICE_MS;
    for (let passage = this.#sql.first.get(id); passage; passage = this.#sql.first.get(id)) {
      const { id: rowid, terms } = passage;
      const indexes = [this.#index, this.#spare].filter((index) => index?.has.get(rowid));
      for (const index of indexes) index?.erase.run(rowid, terms);
      this.#sql.deletePassage.run(rowid);
      // FTS5 does its work in the commit, where the clock here does not see it.
      if (indexes.length > 0 || performance.now() > deadline) return true;
    }
    this.#sql.markErased.run(id);
    return false;
  }

  async #rebuild(): Promise<void> {
    const { sqlite } = this.#writer;
    try {
      await this.#dropSpare();
      const spare = await this.#writer.write(() => {
        this.#spare = prepareIndex(sqlite.exec(CREATE_SPARE), 'recall_spare');
        return this.#spare;
      });
      let after: number | undefined = 0;
      while (after !== undefined) after = await this.#copyAfter(after, spare);
    } catch {
      // Erasing in place needs no room for a second index. If it was not room that was lacking, that fails too.
    } finally {
      this.#spare = this.#rebuilding = undefined;
    }
  }

  /** Gives the last id that it read. At the end it swaps the indexes, in the commit that found nothing more to copy. */
  #copyAfter(after: number, spare: Index): Promise<number | undefined> {
    const copy = () => {
      const passages = this.#sql.next.all(after);
      for (const { id, terms, isForgotten } of passages) if (!isForgotten) spare.add.run(id, terms);
      if (passages.length === 0) this.#writer.sqlite.exec(SWAP);
      return passages.at(-1)?.id;
    };
    return this.#writer.inTurn(() => this.#writer.write(copy));
  }

  /** A spare that is not being built may have the entries of any passage that has been erased since it was. */
  async #dropSpare(): Promise<void> {
    if (this.#spare || !this.#sql.hasSpare.get()) return;
    this.#dropping ??= this.#writer
      .writeSlices(() => this.#dropSome(), true)
      .finally(() => {
        this.#dropping = undefined;
      });
    await this.#dropping;
  }

  /** A plain drop would overwrite the whole index in one commit. Only the unsafe mode may write to FTS5's tables. */
  #dropSome(): boolean {
    const { sqlite } = this.#writer;
    sqlite.unsafeMode(true);
    try {
      if (EMPTY_SPARE.some((rows) => sqlite.prepare(rows).run().changes > 0)) return true;
    } finally {
      sqlite.unsafeMode(false);
    }
    sqlite.exec('drop table recall_spare');
    return false;
  }
}
