// When SQLite moves rows between pages, it leaves old copies in the gap between a page's cell pointers and its cells.
// `secure_delete` does not reach those, and `vacuum` would stop all commits while it rewrites the database. SQLite never
// reads a gap, so after a delete the gaps are found in the file and overwritten there.
import fs from 'node:fs';
import type Sqlite from 'better-sqlite3';
import { yieldToEventLoop } from '../../event-loop.ts';
import type { Logger } from '../../log.ts';
import { messageOf } from '../../protocol/text.ts';
import { NO_PAGE_LIMIT } from './disk-space.ts';
import { GAPS_ARE_CLEAR } from './open.ts';
import type { SqliteWriter } from './writer.ts';
import { gapOf, type Statement } from './writer-thread.ts';

const PAGES_AT_ONCE = 128;

/** Deletes within this time share a pass. That reads the whole file, so the rest after it is many times as long. */
const GATHER_MS = 1000;
const REST_FACTOR = 10;
const RETRY_MS = 10_000;
const MAX_CLOSING_MS = 1000;

const setVersion = (version: number): Statement => ({ sql: `pragma user_version = ${version}` });

/** Erases the pieces of deleted rows from the database's file, in the background. */
export class GapEraser {
  readonly #reader: Sqlite.Database;
  readonly #writer: SqliteWriter;
  readonly #log: Logger;
  #file: fs.promises.FileHandle | undefined;
  #isDue: boolean;
  #deletesUnderWay = 0;
  #restsUntil = 0;
  #nextPass: NodeJS.Timeout | undefined;
  #pass: Promise<void> | undefined;
  #closesAt: number | undefined;

  constructor(reader: Sqlite.Database, writer: SqliteWriter, log: Logger) {
    this.#reader = reader;
    this.#writer = writer;
    this.#log = log;
    this.#isDue = this.#pragma('user_version') !== GAPS_ARE_CLEAR;
    this.#schedule();
  }

  /** Has a pass follow a commit that deletes. That must include `mark`, which leaves the pass to the next server if need be. */
  async after(commit: (mark: Statement) => Promise<void>): Promise<void> {
    this.#deletesUnderWay++;
    await commit(setVersion(0)).finally(() => this.#deletesUnderWay--);
    this.#isDue = true;
    this.#schedule();
  }

  /** Does the pass that is due, unless it takes long. */
  async finish(): Promise<void> {
    clearTimeout(this.#nextPass);
    this.#closesAt = performance.now() + MAX_CLOSING_MS;
    await this.#pass;
    if (this.#isDue) await this.#tryPass();
  }

  /** Closing any descriptor of a file drops all of a process's locks on it, so SQLite's connections must be closed first. */
  async close(): Promise<void> {
    await this.#file?.close();
  }

  #schedule(): void {
    if (!this.#isDue || this.#nextPass || this.#closesAt) return;
    const waitMs = Math.max(GATHER_MS, this.#restsUntil - performance.now());
    this.#nextPass = setTimeout(() => {
      this.#pass = this.#tryPass().then(() => {
        this.#nextPass = undefined;
        this.#schedule();
      });
    }, waitMs).unref();
  }

  async #tryPass(): Promise<void> {
    const began = performance.now();
    this.#isDue = false;
    try {
      await this.#eraseAll();
      // A commit can swap two pages' places, and so take a gap to where the search has been already.
      await this.#eraseAll();
      const statements = [setVersion(GAPS_ARE_CLEAR)];
      if (!this.#isDue && this.#deletesUnderWay === 0)
        await this.#writer.run({ type: 'commit', statements, sync: false, maxPages: NO_PAGE_LIMIT });
      const ended = performance.now();
      this.#restsUntil = ended + REST_FACTOR * (ended - began);
    } catch (error) {
      if (!this.#closesAt)
        this.#log.warn({ error: messageOf(error) }, 'could not erase the pieces of deleted rows yet');
      [this.#isDue, this.#restsUntil] = [true, performance.now() + RETRY_MS];
    }
  }

  async #eraseAll(): Promise<void> {
    await this.#writer.run({ type: 'truncate_wal' });
    this.#file ??= await fs.promises.open(this.#reader.name, 'r+');
    for await (const offsets of this.#findPages(this.#file)) {
      await this.#writer.run({ type: 'erase_gaps', fd: this.#file.fd, offsets });
      await this.#file.datasync();
    }
  }

  /** Yields where the pages lie whose gaps have anything in them. They may change meanwhile, so the writer reads them again. */
  async *#findPages(file: fs.promises.FileHandle): AsyncGenerator<number[]> {
    const [pageBytes, pageCount] = [this.#pragma('page_size'), this.#pragma('page_count')];
    const [chunk, zeros] = [Buffer.alloc(PAGES_AT_ONCE * pageBytes), Buffer.alloc(pageBytes)];
    const found: number[] = [];
    for (let start = 0; start < pageCount * pageBytes; start += chunk.length) {
      await yieldToEventLoop();
      if (this.#closesAt && performance.now() > this.#closesAt) throw new Error('the server is stopping');
      const { bytesRead } = await file.read(chunk, 0, chunk.length, start);
      for (let at = 0; at + pageBytes <= bytesRead; at += pageBytes) {
        const gap = gapOf(chunk.subarray(at, at + pageBytes), pageCount);
        if (gap.compare(zeros, 0, gap.length) !== 0) found.push(start + at);
      }
      if (found.length >= PAGES_AT_ONCE) yield found.splice(0, PAGES_AT_ONCE);
    }
    if (found.length > 0) yield found;
  }

  #pragma(name: string): number {
    return Number(this.#reader.pragma(name, { simple: true }));
  }
}
