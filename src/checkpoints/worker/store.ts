// One workdir's checkpoints, in a SQLite file of their own. Transactions keep them whole through a crash, and between nodes.
import fs from 'node:fs';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { hashIn, type State } from './state.ts';

const SCHEMA = `
  -- Each content is stored once, for as long as any row below has its hash in a state.
  create table contents (hash text primary key, uses integer not null, blob integer not null) without rowid;
  create table blobs (id integer primary key, data blob not null);

  -- The workdir as it was last seen. While a file has the same stamp, it is not read again.
  create table entries (folder text, name text, state text not null, stamp text, primary key (folder, name)) without rowid;
  create index uncovered_folders on entries (folder) where state like '? % folder';
  create table rules (id integer primary key, text text not null);

  -- A session's last turn and step that could write, and the last step of which anything has given way.
  create table sessions (
    id text primary key, prepared_turn text, turn text, step integer, position integer,
    expired_turn text, expired_step integer, expired_position integer);
  create table calls (
    id text primary key, session text not null, worker text not null, is_detached integer not null, began_at integer not null);
  create table uploads (path text primary key, until integer not null);

  create table changes (
    seq integer primary key autoincrement, session text not null, turn text not null, step integer not null,
    position integer not null, path text not null, before text, after text, is_uncertain integer not null,
    is_undone integer not null default 0);
  create index changes_by_session on changes (session, position);

  -- A rewind either takes changes back, or brings them back. A path's outcome is null until it has been tried.
  create table rewinds (
    id text primary key, session text not null, after_seq integer not null, takes_back integer not null, status text not null);
  create index rewinds_under_way on rewinds (id) where status = 'planned';
  create table rewind_paths (
    rewind text, path text, before text, after text, seqs text not null, outcome text, primary key (rewind, path));

  pragma user_version = 1`;

/** Other workdirs wait for no longer than this, and other nodes for this store's lock. */
const SLICE_MS = 5;

/** Each commit writes most of an index again. A larger one would mean a long sync, which the server's own would wait behind. */
const COMMIT_MS = 100;

/** Long work, which yields wherever it can be paused. */
export type Work<Result = void> = Generator<void, Result, void>;

export class Store {
  readonly folder: string;
  readonly #db: Sqlite.Database;
  readonly #inode: number;
  readonly #isShared: boolean;
  readonly #statements = new Map<string, Sqlite.Statement>();

  /** A write-ahead log needs memory in common, which nodes do not have. */
  constructor(folder: string, { isShared, isReader = false }: { isShared: boolean; isReader?: boolean }) {
    if (!isReader) fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.folder = folder;
    this.#isShared = isShared;
    this.#db = new Sqlite(`${folder}/store.db`, { fileMustExist: isReader });
    this.#inode = fs.statSync(this.#db.name).ino;
    if (isReader) return;
    try {
      const isNew = () => this.#db.pragma('user_version', { simple: true }) === 0;
      if (isNew()) this.#db.exec('pragma synchronous = off; pragma page_size = 8192; pragma auto_vacuum = full');
      this.#db.pragma(`journal_mode = ${isShared ? 'truncate' : 'wal'}`);
      this.transaction(() => isNew() && this.#db.exec(SCHEMA));
      this.#db.exec(`pragma synchronous = normal; pragma secure_delete = on; pragma journal_size_limit = ${2 ** 22}`);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** False once another node has removed the store. */
  get isCurrent(): boolean {
    return fs.statSync(this.#db.name, { throwIfNoEntry: false })?.ino === this.#inode;
  }

  get bytes(): number {
    const pragma = (name: string) => Number(this.value(`pragma ${name}`));
    return (pragma('page_count') - pragma('freelist_count')) * pragma('page_size');
  }

  all<Row>(sql: string, ...values: unknown[]): Row[] {
    return this.#prepared(sql).all(...values) as Row[];
  }

  get<Row>(sql: string, ...values: unknown[]): Row | undefined {
    return this.#prepared(sql).get(...values) as Row | undefined;
  }

  /** The first column of the first row. */
  value<Value>(sql: string, ...values: unknown[]): Value | undefined {
    return Object.values(this.get<Record<string, Value>>(sql, ...values) ?? {})[0];
  }

  run(sql: string, ...values: unknown[]): Sqlite.RunResult {
    return this.#prepared(sql).run(...values);
  }

  transaction<Result>(act: () => Result): Result {
    this.run('begin immediate');
    try {
      const result = act();
      this.run('commit');
      return result;
    } finally {
      if (this.#db.inTransaction) this.run('rollback');
    }
  }

  /** Does the work in slices. A crash keeps some of the first slices, each of them whole. */
  async inSlices<Result>(work: Work<Result>): Promise<Result> {
    let commitAt = 0;
    try {
      // Another node polls for the lock, and would never find it free without a pause.
      for (; ; await (this.#isShared ? sleep(1) : setImmediate())) {
        if (!this.#db.inTransaction) {
          this.run('begin immediate');
          commitAt = performance.now() + (this.#isShared ? 0 : COMMIT_MS);
        }
        const until = performance.now() + SLICE_MS;
        let next = work.next();
        while (!next.done && performance.now() < until) next = work.next();
        if (next.done || until > commitAt) this.run('commit');
        if (next.done) return next.value;
      }
    } finally {
      if (this.#db.inTransaction) this.run('rollback');
      work.return(undefined as Result);
    }
  }

  hasContent(state: State): boolean {
    return !!this.get('select 1 from contents where hash = ?', hashIn(state) ?? '');
  }

  sizeOf(state: State): number {
    return (
      this.value('select length(data) from contents join blobs on id = blob where hash = ?', hashIn(state) ?? '') ?? 0
    );
  }

  contentOf(state: State): Buffer {
    const hash = hashIn(state);
    const data = hash && this.value<Buffer>('select data from contents join blobs on id = blob where hash = ?', hash);
    if (hash && !data) throw new Error('a checkpoint has just given way to a newer one');
    return data || Buffer.alloc(0);
  }

  /** Counts a row that has this state. `content` is needed for the first. */
  retain(state: State, content?: Buffer): void {
    const hash = hashIn(state);
    if (!hash || this.run('update contents set uses = uses + 1 where hash = ?', hash).changes > 0) return;
    const blob = this.run('insert into blobs (data) values (?)', content).lastInsertRowid;
    this.run('insert into contents values (?, 1, ?)', hash, blob);
  }

  release(state: State): void {
    const hash = hashIn(state);
    const sql = 'update contents set uses = uses - 1 where hash = ? returning uses, blob';
    const left = hash ? this.get<{ uses: number; blob: number }>(sql, hash) : undefined;
    if (left?.uses !== 0) return;
    this.run('delete from blobs where id = ?', left.blob);
    this.run('delete from contents where hash = ?', hash);
  }

  /** Deletes some of a table's rows, with the contents that only they had. Returns false when none was left. */
  deleteSome(table: 'changes' | 'rewind_paths', condition: string, ...values: unknown[]): boolean {
    const sql = `delete from ${table} where rowid in (select rowid from ${table} where ${condition} limit 50) returning before, after`;
    const rows = this.all<{ before: State; after: State }>(sql, ...values);
    for (const state of rows.flatMap(({ before, after }) => [before, after])) this.release(state);
    return rows.length > 0;
  }

  /** Puts all that is committed on the disk, and leaves no copy of what was deleted. */
  flush(): void {
    this.#db.pragma('wal_checkpoint(truncate)');
  }

  close(): void {
    this.#db.close();
  }

  #prepared(sql: string): Sqlite.Statement {
    const statement = this.#statements.get(sql) ?? this.#db.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
