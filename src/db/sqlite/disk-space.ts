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
  /** The write to the reserve file that is under way. */
  reserving: Promise<void> | undefined;
  readonly #file: string;
  readonly #reserveFile: string;
  readonly #largestRow: number;
  readonly #pageBytes: number;
  readonly #pageCount: Sqlite.Statement;
  #ampleUntil = 0;

  constructor(sqlite: Sqlite.Database, largestRow: number) {
    this.#file = sqlite.name;
    this.#reserveFile = path.join(path.dirname(sqlite.name), 'midturn.reserve');
    this.#largestRow = largestRow;
    this.#pageBytes = Number(sqlite.pragma('page_size', { simple: true }));
    this.#pageCount = sqlite.prepare('pragma page_count').pluck();
  }

  /** Returns the size to which a commit may grow the database, unless it is a step of a delete. */
  maxPages(): number {
    if (performance.now() < this.#ampleUntil) return NO_PAGE_LIMIT;
    const { size, spare } = this.#measure();
    if (spare > 2 * MB && sizeOf(this.#reserveFile) < Math.min(size + MB / 2, MAX_RESERVE))
      this.reserving ??= this.#addToReserve();
    // What is added takes space twice: in the log, and then in the database.
    if (spare < AMPLE) return Math.floor((size + Math.max(0, spare - MB) / 2) / this.#pageBytes);
    this.#ampleUntil = performance.now() + AMPLE_FOR_MS;
    return NO_PAGE_LIMIT;
  }

  isLow(): boolean {
    return this.#measure().spare < AMPLE;
  }

  async releaseReserve(): Promise<void> {
    await this.reserving;
    await fs.promises.rm(this.#reserveFile, { force: true });
  }

  #measure(): { size: number; spare: number } {
    const size = Number(this.#pageCount.get()) * this.#pageBytes;
    const onlyInLog = Math.max(0, size - sizeOf(this.#file));
    // Erasing a row writes all of its length to the log, whose file can be used again.
    const toErase = Math.max(0, Math.min(size, this.#largestRow) - sizeOf(`${this.#file}-wal`));
    return { size, spare: freeSpace(this.#file).freeBytes - onlyInLog - toErase };
  }

  /** Zeros would take no space on a file system that compresses. After a failure, a later commit tries again. */
  async #addToReserve(): Promise<void> {
    await fs.promises.appendFile(this.#reserveFile, randomBytes(MB), { mode: 0o600 }).catch(() => undefined);
    this.reserving = undefined;
  }
}

const sizeOf = (file: string): number => fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0;
