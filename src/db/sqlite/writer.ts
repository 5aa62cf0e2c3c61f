import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import Sqlite from 'better-sqlite3';
import { messageOf } from '../../protocol/text.ts';
import { WRITE_PRAGMAS } from './open.ts';
import { type Batch, type Failure, gapOf, type Reply, type Request, serve } from './writer-thread.ts';

/** tsx wraps every function in a call of `__name`. */
const PROGRAM = `
  const [threads, __name] = [require('node:worker_threads'), (value) => value];
  (${serve})(threads, require('node:fs'), require(threads.workerData.driver), ${gapOf});`;

/**
 * A commit waits about 250 ms for another program's lock. Truncating waits only long enough to fall between two of the
 * server's own reads. The waits are here and not in the thread, where they would hold up every other request.
 */
const LOCK_RETRIES = { commit: 50, checkpoint: 0, truncate_wal: 10, erase_gaps: 10, close: 0 };
const LOCK_RETRY_MS = 5;

/** Starting a thread takes longer than the rest of a server, so a writer that closes leaves its own for the next. */
let spareThread: Worker | undefined;

function takeThread(): Worker {
  const spare = spareThread;
  spareThread = undefined;
  if (spare) return spare;
  const driver = createRequire(import.meta.url).resolve('better-sqlite3');
  // A copy within a table, and a statement's undo log, would each be written to a temporary file as well.
  const pragmas = `${WRITE_PRAGMAS}; pragma temp_store = MEMORY; pragma busy_timeout = 0`;
  // Requests are garbage as soon as they are done, so a larger young generation would only hold memory.
  const resourceLimits = { maxYoungGenerationSizeMb: 4 };
  return new Worker(PROGRAM, { eval: true, execArgv: [], env: {}, workerData: { driver, pragmas }, resourceLimits });
}

/** Sends requests to the thread that does all of SQLite's commits, syncs and checkpoints. */
export class SqliteWriter {
  readonly #file: string;
  readonly #pending = new Map<number, (failure: Failure | undefined) => void>();
  readonly #unsent = new Map<number, Request>();
  #lastId = 0;
  #isClosed = false;
  #thread: Worker | undefined;

  constructor(file: string) {
    this.#file = file;
    this.#thread = this.#attachThread();
  }

  async run(request: Request): Promise<void> {
    for (let retries = LOCK_RETRIES[request.type]; !this.#isClosed; retries--) {
      const failure = await this.#send(request);
      if (!failure) return;
      if (!failure.code.startsWith('SQLITE_BUSY') || retries === 0)
        throw new Sqlite.SqliteError(failure.message, failure.code);
      await sleep(LOCK_RETRY_MS);
    }
    throw new Error('the database is closed');
  }

  /** Finishes the requests that were sent, and refuses any more. */
  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    // A thread that has had no request has no connection, and must not touch a database that was refused.
    const failure = this.#lastId > 0 && (await this.#send({ type: 'close' }));
    const thread = this.#thread;
    this.#thread = undefined;
    if (failure || spareThread) await thread?.terminate();
    else spareThread = thread?.removeAllListeners('message').removeAllListeners('error');
  }

  /** Requests of one tick go in one message, so that the thread does not start on the first of them alone. */
  #send(request: Request): Promise<Failure | undefined> {
    const id = ++this.#lastId;
    if (this.#unsent.set(id, request).size === 1)
      process.nextTick(() => {
        this.#thread ??= this.#attachThread();
        this.#thread.ref();
        this.#thread.postMessage({ file: this.#file, requests: this.#unsent } satisfies Batch);
        this.#unsent.clear();
      });
    return new Promise((resolve) => this.#pending.set(id, resolve));
  }

  /** The thread keeps the process alive only while it has work. If it dies, the next request starts another. */
  #attachThread(): Worker {
    const thread = takeThread();
    const settle = (replies: Reply[]) => {
      for (const [id, failure] of replies) {
        this.#pending.get(id)?.(failure);
        this.#pending.delete(id);
      }
      if (this.#pending.size === 0) thread.unref();
    };
    thread.on('message', settle).on('error', (error) => {
      this.#thread = undefined;
      settle([...this.#pending.keys()].map((id) => [id, { code: '', message: messageOf(error) }]));
    });
    thread.unref();
    return thread;
  }
}
