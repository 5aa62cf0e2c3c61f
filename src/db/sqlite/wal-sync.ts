import fs from 'node:fs';
import { promisify } from 'node:util';

/** On macOS, Node does this with F_FULLFSYNC. */
const fdatasync = (fd: number) => promisify(fs.fdatasync)(fd);

/** Makes commits outlast a power cut, by syncing the write-ahead log off the event loop. One sync serves all who wait. */
export class WalSync {
  /** SQLite holds no lock on this file, so closing a descriptor of it drops none. */
  readonly #fd: number;
  #running: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;

  constructor(databaseFile: string) {
    this.#fd = fs.openSync(`${databaseFile}-wal`, 'r+');
  }

  /** Resolves once every commit so far is on the disk. A sync that is under way may have missed the last ones. */
  synced(): Promise<void> {
    if (this.#next) return this.#next;
    this.#next = this.#running.then(() => {
      this.#next = undefined;
      return fdatasync(this.#fd);
    });
    this.#running = Promise.allSettled([this.#next]).then(() => undefined);
    return this.#next;
  }

  async close(): Promise<void> {
    await this.#running;
    fs.closeSync(this.#fd);
  }
}
