import type { Logger } from '../log.ts';
import { Refusal } from '../protocol/errors.ts';
import { messageOf } from '../protocol/text.ts';
import { finishErasures } from './erasures.ts';
import type { Database } from './open.ts';
import { createReads, type Reads } from './reads.ts';
import type { Store } from './store.ts';
import { type Change, prepareWrites } from './writes.ts';

const SCRUB_RETRY_MS = 10_000;

interface Commit {
  changes: readonly Change[];
  resolve(): void;
  reject(error: Refusal): void;
}

/** The store on SQLite. Commits that are asked for at the same moment share one transaction. */
export class SqliteStore implements Store {
  readonly read: Reads;
  readonly #db: Database;
  readonly #log: Logger;
  readonly #onFailure: () => void;
  readonly #transact: (changes: Change[]) => void;
  readonly #queued: Commit[] = [];
  #nextScrub: NodeJS.Timeout | undefined;

  constructor(db: Database, log: Logger, onFailure: () => void) {
    this.read = createReads(db);
    this.#db = db;
    this.#log = log;
    this.#onFailure = onFailure;
    const apply = prepareWrites(db);
    this.#transact = db.$client.transaction((changes: Change[]) => changes.forEach(apply)).immediate;
  }

  commit(changes: readonly Change[]): Promise<void> {
    return new Promise((resolve, reject) => {
      const isFirst = this.#queued.push({ changes, resolve, reject }) === 1;
      if (isFirst) process.nextTick(() => this.#commitTogether(this.#queued.splice(0)));
    });
  }

  /** Empties the write-ahead log, which contains older copies of erased text until it is overwritten. */
  async scrub(): Promise<void> {
    try {
      await finishErasures(this.#db);
      const isBusy = this.#db.$client.open && this.#db.$client.pragma('wal_checkpoint(TRUNCATE)', { simple: true });
      // Another reader, such as a backup, keeps the log as it is until it has finished.
      clearTimeout(this.#nextScrub);
      if (isBusy) this.#nextScrub = setTimeout(() => void this.scrub(), SCRUB_RETRY_MS).unref();
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, 'could not empty the write-ahead log');
    }
  }

  close(): void {
    clearTimeout(this.#nextScrub);
    this.#db.$client.close();
  }

  #commitTogether(commits: Commit[]): void {
    try {
      this.#transact(commits.flatMap(({ changes }) => changes));
      for (const { resolve } of commits) resolve();
    } catch (error) {
      // One session's write may be the only one that does not fit.
      if (commits.length > 1) for (const one of commits) this.#commitTogether([one]);
      else {
        this.#log.error({ error: messageOf(error) }, 'a commit failed');
        this.#onFailure();
        const detail = `The change could not be stored (${messageOf(error)}). Try again shortly.`;
        commits[0]?.reject(new Refusal('unavailable', detail));
      }
    }
  }
}
