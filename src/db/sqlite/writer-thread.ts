// The thread that writes to SQLite. `serve` is sent to it as text, so that it needs no file of its own and no compiler
// when Midturn runs from source. So `serve` can use only its parameters, and this file imports only types.
import type Sqlite from 'better-sqlite3';

export interface Statement {
  sql: string;
  /** Without these, the SQL is run as a script and is not cached. */
  params?: unknown[];
  /** The error that undoes the commit if the statement changes no row. */
  ifUnchanged?: string | undefined;
}

export interface Commit {
  type: 'commit';
  statements: Statement[];
  sync: boolean;
  /** The commit fails rather than grow the database past this size. */
  maxPages: number;
}

export type Request = Commit | { type: 'checkpoint' | 'truncate_wal' | 'close' };
export type Batch = { file: string; requests: Map<number, Request> };
export type Failure = { code: string; message: string };
export type Reply = [id: number, failure: Failure | undefined];

export function serve(threads: typeof import('node:worker_threads'), Driver: typeof Sqlite): void {
  const port = threads.parentPort as NonNullable<typeof threads.parentPort>;
  const { pragmas }: { pragmas: string } = threads.workerData;
  const prepared = new Map<string, Sqlite.Statement>();
  let [file, lastPragmas] = ['', ''];
  let connection: Sqlite.Database | undefined;

  /** Returns the failure of `work`, if any. The connection opens on first use, which is after the migrations. */
  function attempt(work: (sqlite: Sqlite.Database) => void): Failure | undefined {
    try {
      connection ??= new Driver(file, { fileMustExist: true }).exec(pragmas);
      return void work(connection);
    } catch (error) {
      // The failure may have come between two pragmas.
      lastPragmas = '';
      if (connection?.inTransaction) connection.exec('rollback');
      const { code = '', message } = error as Partial<Failure> & Error;
      return { code, message };
    }
  }

  function run(sqlite: Sqlite.Database, { sql, params, ifUnchanged }: Statement): void {
    if (!params) return void sqlite.exec(sql);
    const statement = prepared.get(sql) ?? sqlite.prepare(sql);
    prepared.set(sql, statement);
    if (statement.run(params).changes === 0 && ifUnchanged) throw new Error(ifUnchanged);
  }

  function transact(sqlite: Sqlite.Database, commits: Commit[]): void {
    const synchronous = commits.some(({ sync }) => sync) ? 'FULL' : 'NORMAL';
    const maxPages = Math.min(...commits.map(({ maxPages }) => maxPages));
    const wanted = `pragma synchronous = ${synchronous}; pragma max_page_count = ${maxPages}`;
    if (wanted !== lastPragmas) sqlite.exec(wanted);
    lastPragmas = wanted;
    run(sqlite, { sql: 'begin immediate', params: [] });
    for (const { statements } of commits) for (const statement of statements) run(sqlite, statement);
    run(sqlite, { sql: 'commit', params: [] });
  }

  function close(sqlite: Sqlite.Database): void {
    sqlite.close();
    prepared.clear();
    [connection, lastPragmas] = [undefined, ''];
  }

  function perform(sqlite: Sqlite.Database, request: Request): void {
    if (request.type === 'commit') transact(sqlite, [request]);
    else if (request.type === 'close') close(sqlite);
    else if (request.type === 'checkpoint') sqlite.pragma('wal_checkpoint(PASSIVE)');
    else if (sqlite.pragma('wal_checkpoint(TRUNCATE)', { simple: true }))
      throw new Driver.SqliteError('the write-ahead log is being read', 'SQLITE_BUSY');
  }

  port.on('message', (first: Batch) => {
    file = first.file;
    const waiting = first.requests;
    for (let next = threads.receiveMessageOnPort(port); next; next = threads.receiveMessageOnPort(port))
      for (const [id, request] of next.message.requests) waiting.set(id, request);
    // The waiting commits share one transaction and one sync. If that fails, each is tried alone, below.
    const group = new Map([...waiting].filter((entry): entry is [number, Commit] => entry[1].type === 'commit'));
    if (group.size > 1 && !attempt((sqlite) => transact(sqlite, [...group.values()]))) {
      port.postMessage([...group.keys()].map((id): Reply => [id, undefined]));
      for (const id of group.keys()) waiting.delete(id);
    }
    for (const [id, request] of waiting) port.postMessage([[id, attempt((sqlite) => perform(sqlite, request))]]);
  });
}
