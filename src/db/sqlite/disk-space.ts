import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import type Sqlite from 'better-sqlite3';
import { freeSpace } from '../../workspace/disk-space.ts';

const MB = 2 ** 20;

/** More than the write-ahead log has when a checkpoint is due. */
const MAX_RESERVE = 8 * MB;

/** This much free space cannot be used up by a commit, nor by anything else in this time. */
const AMPLE = 1024 * MB;
const AMPLE_FOR_MS = 100;

export const NO_PAGE_LIMIT = 0xffff_fffe;

/**
 * Keeps the disk space that a delete needs before it has freed any: the write-ahead log must take its commits, and the
 * database must first take what is in the log. A limit on pages keeps the database itself from using that space, and a
 * reserve file is given up if anything else does.
 */
export class SpaceForDeletes {
  /** As of the last commit. */
  isLow = false;
  /** The write to the reserve file that is under way. */
  reserving: Promise<void> | undefined;
  readonly #file: string;
  readonly #reserveFile: string;
  readonly #largestRow: number;
  readonly #size: Sqlite.Statement<[], { pages: number; pageBytes: number }>;
  #measuredAt = Number.NEGATIVE_INFINITY;

  constructor(sqlite: Sqlite.Database, largestRow: number) {
    this.#file = sqlite.name;
    this.#reserveFile = path.join(path.dirname(sqlite.name), 'midturn.reserve');
    this.#largestRow = largestRow;
    this.#size = sqlite.prepare(
      'select page_count as pages, page_size as pageBytes from pragma_page_count, pragma_page_size',
    );
  }

  /** Returns the size to which a commit may grow the database, unless it is a step of a delete. */
  maxPages(): number {
    if (!this.isLow && performance.now() - this.#measuredAt < AMPLE_FOR_MS) return NO_PAGE_LIMIT;
    this.#measuredAt = performance.now();
    const { pages, pageBytes } = this.#size.get() as { pages: number; pageBytes: number };
    const size = pages * pageBytes;
    const onlyInLog = Math.max(0, size - sizeOf(this.#file));
    // Erasing a row writes all of its length to the log, whose file can be used again.
    const toErase = Math.max(0, Math.min(size, this.#largestRow) - sizeOf(`${this.#file}-wal`));
    const spare = freeSpace(this.#file).freeBytes - onlyInLog - toErase;
    this.isLow = spare < AMPLE;
    if (spare > 2 * MB && sizeOf(this.#reserveFile) < Math.min(size + MB / 2, MAX_RESERVE))
      this.reserving ??= this.#addToReserve();
    // What is added takes space twice: in the log, and then in the database.
    return this.isLow ? pages + Math.floor(Math.max(0, spare - MB) / 2 / pageBytes) : NO_PAGE_LIMIT;
  }

  async releaseReserve(): Promise<void> {
    await this.reserving;
    await fs.promises.rm(this.#reserveFile, { force: true });
  }

  /** Zeros would take no space on a file system that compresses. After a failure, a later commit tries again. */
  async #addToReserve(): Promise<void> {
    await fs.promises.appendFile(this.#reserveFile, randomBytes(MB), { mode: 0o600 }).catch(() => undefined);
    this.reserving = undefined;
  }
}

const sizeOf = (file: string): number => fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0;
