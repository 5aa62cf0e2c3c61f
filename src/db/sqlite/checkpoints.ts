import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import type Sqlite from 'better-sqlite3';
import type { Logger } from '../../log.ts';
import { messageOf } from '../../protocol/text.ts';

/** A checkpoint is due when the log has grown by this many pages, which is 4 MB. */
const DUE_PAGES = 512;

/** So few pages are copied and synced in about the time of a commit. */
const FEW_PAGES = 64;
const MAX_ROUNDS = 4;
const THREAD_IDLE_MS = 30_000;

/**
 * It is text, so that it needs no file of its own beside the source, the library and the bundle. SQLite syncs the
 * database only in a checkpoint that reaches the end of the log, which would leave all of that to the event loop.
 */
const THREAD = `
  const { parentPort, workerData: { driver, file, fd } } = require('node:worker_threads');
  const Sqlite = require(driver);
  parentPort.on('message', () => {
    const sqlite = new Sqlite(file, { fileMustExist: true });
    try {
      sqlite.pragma('fullfsync = ON');
      sqlite.pragma('wal_checkpoint(PASSIVE)');
    } catch (error) {
      throw new Error(error.message);
    } finally {
      sqlite.close();
    }
    require('node:fs').fdatasyncSync(fd);
    parentPort.postMessage(null);
  });`;

type Progress = { busy: number; log: number; checkpointed: number };

/**
 * Copies the write-ahead log into the database, in place of SQLite's own checkpoints, which would do so on the event
 * loop. A thread copies the bulk, while commits go on. The log starts over only if it has all been copied when a commit
 * begins, so the last few pages are copied here.
 */
export class Checkpoints {
  /** The checkpoint that is under way. It never rejects. */
  running: Promise<unknown> | undefined;
  readonly #sqlite: Sqlite.Database;
  readonly #log: Logger;
  readonly #progress: Sqlite.Statement<[], Progress>;
  /** Closing any descriptor of a file drops the process's locks on it, so this one outlives the connection. */
  readonly #fd: number;
  #thread: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;
  /** The length of the log after the last checkpoint. While a backup reads it, it cannot start over. */
  #lastPages = 0;

  constructor(sqlite: Sqlite.Database, log: Logger) {
    this.#sqlite = sqlite;
    this.#log = log;
    this.#progress = sqlite.prepare('pragma wal_checkpoint(NOOP)');
    this.#fd = fs.openSync(sqlite.name, 'r+');
    sqlite.pragma('wal_autocheckpoint = 0');
  }

  afterCommit(): void {
    if (this.running) return;
    const { log } = this.#progress.get() as Progress;
    if (log < this.#lastPages) this.#lastPages = 0;
    if (log - this.#lastPages >= DUE_PAGES) void this.run('PASSIVE');
  }

  /** Gives whether all was copied and, with TRUNCATE, the log's file emptied. It waits for no reader. */
  async run(mode: 'PASSIVE' | 'TRUNCATE'): Promise<boolean> {
    while (this.running) await this.running;
    const running = this.#checkpoint(mode).finally(() => {
      this.running = undefined;
    });
    this.running = running;
    return running;
  }

  /** Closes the connection too, as the last of the process, which is the one that removes the log. */
  async close(): Promise<void> {
    while (this.running) await this.running;
    this.#sqlite.close();
    await this.#endThread();
    fs.closeSync(this.#fd);
  }

  async #checkpoint(mode: 'PASSIVE' | 'TRUNCATE'): Promise<boolean> {
    if (!this.#sqlite.open) return false;
    try {
      for (let round = 0; round < MAX_ROUNDS && this.#pagesToCopy() > FEW_PAGES; round++)
        if (!(await this.#copyInThread())) break;
      const [{ busy, log, checkpointed }] = this.#sqlite.pragma(`wal_checkpoint(${mode})`) as [Progress];
      this.#lastPages = log;
      return !busy && log === checkpointed;
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, 'could not empty the write-ahead log');
      return false;
    }
  }

  #pagesToCopy(): number {
    const { log, checkpointed } = this.#progress.get() as Progress;
    this.#lastPages = log;
    return log - checkpointed;
  }

  /** If the thread fails, all is left to the event loop, since a log that is never copied would fill the disk. */
  async #copyInThread(): Promise<boolean> {
    clearTimeout(this.#idle);
    try {
      this.#thread ??= this.#startThread();
      this.#thread.postMessage(null);
      await once(this.#thread, 'message');
      this.#idle = setTimeout(() => void this.#endThread(), THREAD_IDLE_MS).unref();
      return true;
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, 'a checkpoint failed in its thread');
      await this.#endThread();
      return false;
    }
  }

  #startThread(): Worker {
    const driver = createRequire(import.meta.url).resolve('better-sqlite3');
    const workerData = { driver, file: this.#sqlite.name, fd: this.#fd };
    const thread = new Worker(THREAD, { eval: true, execArgv: [], env: {}, workerData });
    thread.unref();
    return thread;
  }

  async #endThread(): Promise<void> {
    const thread = this.#thread;
    this.#thread = undefined;
    clearTimeout(this.#idle);
    await thread?.terminate();
  }
}
