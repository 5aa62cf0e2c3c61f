import { setTimeout as sleep } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { yieldToEventLoop } from '../../event-loop.ts';
import type { Logger } from '../../log.ts';
import { Checkpoints } from './checkpoints.ts';
import { Room } from './disk-space.ts';

/** How long a commit waits while another program, such as SQLite's shell, writes to the database. */
const LOCK_WAIT_MS = 250;
const LOCK_RETRY_MS = 5;

const hasCode = (error: unknown, code: RegExp) => error instanceof Sqlite.SqliteError && code.test(error.code);

/** Every write to SQLite goes through here. The driver is synchronous, so all sessions wait while one runs. */
export class SqliteWriter {
  readonly sqlite: Sqlite.Database;
  readonly checkpoints: Checkpoints;
  readonly room: Room;
  readonly #transact: (work: () => unknown) => unknown;
  #lastSlice: Promise<unknown> = Promise.resolve();

  constructor(sqlite: Sqlite.Database, log: Logger, largestRow: number) {
    this.sqlite = sqlite;
    this.checkpoints = new Checkpoints(sqlite, log);
    this.room = new Room(sqlite, largestRow);
    this.#transact = sqlite.transaction((work: () => unknown) => work()).immediate;
    // SQLite would wait for a lock on the event loop.
    sqlite.pragma('busy_timeout = 0');
    // A copy within a table, and a statement's undo log, would each be written to a temporary file as well.
    sqlite.pragma('temp_store = MEMORY');
  }

  /** One attempt at a transaction. `frees` says that it is a step of a removal. */
  attempt<Result>(work: () => Result, frees = false): Result {
    this.room.beforeCommit(frees);
    const result = this.#transact(work) as Result;
    this.checkpoints.afterCommit();
    return result;
  }

  /** A transaction, which is tried again while the database is locked, or if it `frees` room and some can be found. */
  async write<Result>(work: () => Result, frees = false): Promise<Result> {
    const deadline = performance.now() + LOCK_WAIT_MS;
    const remedies = frees ? [() => this.room.releaseReserve(), () => this.checkpoints.run('TRUNCATE')] : [];
    for (;;) {
      try {
        return this.attempt(work, frees);
      } catch (error) {
        // A quota that is used up shows as an I/O error.
        const remedy = hasCode(error, /^SQLITE_(FULL|IOERR)/) && remedies.shift();
        if (remedy) await remedy();
        else if (hasCode(error, /^SQLITE_BUSY/) && performance.now() < deadline) await sleep(LOCK_RETRY_MS);
        else throw error;
      }
    }
  }

  /** Runs one short step of long work. The steps of all such work take turns, and do not outrun the checkpoints. */
  inTurn<Result>(step: () => Promise<Result>): Promise<Result> {
    const result = this.#lastSlice
      .then(() => this.checkpoints.running)
      .then(yieldToEventLoop)
      .then(step);
    this.#lastSlice = Promise.allSettled([result]);
    return result;
  }

  /** Writes a slice at a time, until `slice` gives false. */
  async writeSlices(slice: () => boolean, frees = false): Promise<void> {
    while (await this.inTurn(() => this.write(slice, frees)));
  }
}
