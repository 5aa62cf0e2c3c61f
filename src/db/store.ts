import type { Logger } from '../log.ts';
import { messageOf } from '../protocol/text.ts';
import { finishErasures } from './erasures.ts';
import { Journal } from './journal.ts';
import type { Database } from './open.ts';
import { Reads } from './reads.ts';
import { type Changes, prepareWrites } from './writes.ts';

const SCRUB_RETRY_MS = 10_000;

interface Waiting {
  take(): Changes;
  resolve(): void;
  reject(error: unknown): void;
}

/** The one way to the database. It commits the pending changes of all journals in one transaction. */
export class Store {
  readonly db: Database;
  readonly read: Reads;
  readonly #log: Logger;
  readonly #transact: (batch: Changes[]) => void;
  #waiting: Waiting[] = [];
  #nextScrub: NodeJS.Timeout | undefined;
  /** Told of each commit that fails. */
  onFailure: (() => void) | undefined;

  constructor(db: Database, log: Logger) {
    this.db = db;
    this.read = new Reads(db);
    this.#log = log;
    const apply = prepareWrites(db);
    this.#transact = db.$client.transaction((batch: Changes[]) => batch.forEach(apply)).immediate;
  }

  journal(onFailure?: () => void): Journal {
    const commit = (take: () => Changes) =>
      new Promise<void>((resolve, reject) => {
        if (this.#waiting.push({ take, resolve, reject }) === 1) setImmediate(() => this.#commitAll());
      });
    return new Journal(commit, onFailure);
  }

  /** Commits a change that belongs to no live session. */
  write(change: (journal: Journal) => void): Promise<void> {
    const journal = this.journal();
    change(journal);
    return journal.committed();
  }

  /** Empties the write-ahead log, which holds older copies of erased text until it is overwritten. */
  async scrub(): Promise<void> {
    try {
      await finishErasures(this.db);
      const isHeld = this.db.$client.open && this.db.$client.pragma('wal_checkpoint(TRUNCATE)', { simple: true });
      // Another reader, such as a backup, keeps the log as it is until it has finished.
      clearTimeout(this.#nextScrub);
      if (isHeld) this.#nextScrub = setTimeout(() => void this.scrub(), SCRUB_RETRY_MS).unref();
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, 'could not empty the write-ahead log');
    }
  }

  async close(): Promise<void> {
    clearTimeout(this.#nextScrub);
    this.#commitAll();
    this.db.$client.close();
  }

  #commitAll(): void {
    const batch = this.#waiting.splice(0).map((waiting) => ({ waiting, changes: waiting.take() }));
    if (batch.length > 0) this.#commit(batch);
  }

  #commit(batch: { waiting: Waiting; changes: Changes }[]): void {
    try {
      this.#transact(batch.map(({ changes }) => changes));
      for (const { waiting } of batch) waiting.resolve();
    } catch (error) {
      // One session's write may be the only one that does not fit.
      if (batch.length > 1) for (const one of batch) this.#commit([one]);
      else {
        this.#log.error({ error: messageOf(error) }, 'a commit failed');
        this.onFailure?.();
        batch[0]?.waiting.reject(error);
      }
    }
  }
}
