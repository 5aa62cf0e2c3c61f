// The thread that writes to SQLite. These functions are sent to it as text, so that it needs no file of its own and no
// compiler when Midturn runs from source. So each can use only its parameters, and this file imports only types.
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

/** Overwrites the gaps of the pages at these offsets of the database's file. See `gaps.ts`. */
export type EraseGaps = { type: 'erase_gaps'; fd: number; offsets: number[] };

export type Request = Commit | EraseGaps | { type: 'checkpoint' | 'truncate_wal' | 'close' };
export type Batch = { file: string; requests: Map<number, Request> };
export type Failure = { code: string; message: string };
export type Reply = [id: number, failure: Failure | undefined];

/**
 * Returns the unused middle of a page that can hold rows or keys, and nothing of any other page. The layout is in
 * https://sqlite.org/fileformat.html#b_tree_pages.
 */
export function gapOf(page: Buffer, pageCount: number): Buffer {
  const [type, cells, firstCell] = [page.readUInt8(0), page.readUInt16BE(3), page.readUInt16BE(5)];
  const isLeaf = type === 10 || type === 13;
  // A pointer map can begin with 2 as well, but zeros follow that.
  const isInnerIndex = type === 2 && cells > 0;
  // Overflow pages and the list of free pages begin with the top byte of a page's number.
  const isCertain = type > pageCount >>> 24;
  return (isLeaf || isInnerIndex) && isCertain
    ? page.subarray((isLeaf ? 8 : 12) + 2 * cells, firstCell)
    : page.subarray(0, 0);
}

export function serve(
  threads: typeof import('node:worker_threads'),
  fs: typeof import('node:fs'),
  Driver: typeof Sqlite,
  findGap: typeof gapOf,
): void {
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

  function truncateWal(sqlite: Sqlite.Database): void {
    if (sqlite.pragma('wal_checkpoint(TRUNCATE)', { simple: true }))
      throw new Driver.SqliteError('the write-ahead log is being read', 'SQLITE_BUSY');
  }

  /** While the log is empty and this has the lock to add to it, no program's checkpoint can change the file. */
  function eraseGaps(sqlite: Sqlite.Database, { fd, offsets }: EraseGaps): void {
    truncateWal(sqlite);
    sqlite.exec('begin immediate');
    if (fs.statSync(`${fs.realpathSync(file)}-wal`).size > 0)
      throw new Driver.SqliteError('another program is writing', 'SQLITE_BUSY');
    const page = Buffer.alloc(Number(sqlite.pragma('page_size', { simple: true })));
    const pageCount = Number(sqlite.pragma('page_count', { simple: true }));
    for (const offset of offsets) {
      if (fs.readSync(fd, page, 0, page.length, offset) < page.length) continue;
      const gap = findGap(page, pageCount).fill(0);
      fs.writeSync(fd, gap, 0, gap.length, offset + gap.byteOffset - page.byteOffset);
    }
    // A cached page would bring its gap back when it is next written.
    sqlite.exec('rollback; pragma shrink_memory');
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
    else if (request.type === 'erase_gaps') eraseGaps(sqlite, request);
    else truncateWal(sqlite);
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
