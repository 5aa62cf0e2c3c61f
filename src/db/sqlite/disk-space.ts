import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import type Sqlite from 'better-sqlite3';

const MB = 2 ** 20;

/** More than the log has when a checkpoint is due. */
const MAX_RESERVE = 8 * MB;

/** This much room cannot be used up by a commit, nor by anything else in this time. */
const AMPLE = 1024 * MB;
const AMPLE_FOR_MS = 100;
const NO_LIMIT = 0xffff_fffe;

/**
 * Keeps the room on the disk that a delete needs before it has freed any: the log must take its commits, and the
 * database must first take what is in the log. Against the database itself, there is a limit to its growth. Against
 * whatever else fills the disk, there is a file to give up.
 */
export class Room {
  /** As of the last commit. */
  isShort = false;
  readonly #sqlite: Sqlite.Database;
  readonly #largestRow: number;
  readonly #pageSize: number;
  readonly #pageCount: Sqlite.Statement<[], number>;
  readonly #reserve: string;
  #reserved: number;
  #maxPages = NO_LIMIT;
  #measuredAt = Number.NEGATIVE_INFINITY;

  constructor(sqlite: Sqlite.Database, largestRow: number) {
    this.#sqlite = sqlite;
    this.#largestRow = largestRow;
    this.#pageSize = sqlite.pragma('page_size', { simple: true }) as number;
    this.#pageCount = sqlite.prepare<[], number>('pragma page_count').pluck();
    this.#reserve = path.join(path.dirname(sqlite.name), 'midturn.reserve');
    this.#reserved = fs.statSync(this.#reserve, { throwIfNoEntry: false })?.size ?? 0;
  }

  /** A commit that `frees` room may take the last of it. Any other fails rather than grow the database into that. */
  beforeCommit(frees: boolean): void {
    const now = performance.now();
    if (!this.isShort && now - this.#measuredAt < AMPLE_FOR_MS) return;
    this.#measuredAt = now;
    const { blocks, bavail, bsize } = fs.statfsSync(this.#sqlite.name);
    const size = (this.#pageCount.get() as number) * this.#pageSize;
    const onlyInLog = Math.max(0, size - fs.statSync(this.#sqlite.name).size);
    // Erasing a row writes all of its length to the log, whose file can be used again.
    const toErase = Math.max(0, Math.min(size, this.#largestRow) - fs.statSync(`${this.#sqlite.name}-wal`).size);
    // Some file systems give no size.
    const spare = blocks > 0 ? bavail * bsize - onlyInLog - toErase : AMPLE;
    this.isShort = spare < AMPLE;
    // What is added takes room twice: in the log, and then in the database.
    const limit = Math.floor((size + Math.max(0, spare - MB) / 2) / this.#pageSize);
    this.#limitTo(this.isShort && !frees ? limit : NO_LIMIT);
    if (!frees && spare > 2 * MB && this.#reserved < Math.min(size + MB / 2, MAX_RESERVE)) this.#addToReserve();
  }

  releaseReserve(): void {
    fs.rmSync(this.#reserve, { force: true });
    this.#reserved = 0;
  }

  #limitTo(pages: number): void {
    if (pages !== this.#maxPages) this.#sqlite.pragma(`max_page_count = ${pages}`);
    this.#maxPages = pages;
  }

  /** Zeros would take no room on a file system that compresses. */
  #addToReserve(): void {
    this.#reserved += MB;
    fs.appendFileSync(this.#reserve, randomBytes(MB), { mode: 0o600 });
  }
}
