import { findOrphans, sessionsOf } from '../db/postgres/ownership.ts';
import type { PostgresStore } from '../db/postgres/store.ts';
import type { Registry } from '../sessions/registry.ts';

const AT_ONCE = 16;

/** Takes up the sessions whose node has gone. Loading one claims it and recovers its turn. */
export class Orphans {
  readonly #store: PostgresStore;
  readonly #registry: Registry;
  readonly #node: string;
  #isBusy = false;
  #failuresSeen = 0;

  constructor(store: PostgresStore, registry: Registry, node: string) {
    this.#store = store;
    this.#registry = registry;
    this.#node = node;
  }

  /** What fails is tried again at the next call. */
  async adopt(takesWork: () => boolean): Promise<void> {
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      await this.#adoptOwn();
      const tried = new Set<string>();
      while (takesWork()) {
        const found = await this.#store.guard('orphans', () => findOrphans(this.#store.db, AT_ONCE));
        if (found.every((id) => tried.has(id))) break;
        for (const id of found) tried.add(id);
        await Promise.allSettled(found.map(async (id) => (await this.#registry.load(id)).journal.committed()));
      }
    } catch {
      // The store has logged it.
    } finally {
      this.#isBusy = false;
    }
  }

  /** A claim whose answer was lost leaves this node with a session that it knows nothing of. */
  async #adoptOwn(): Promise<void> {
    const { failures, db } = this.#store;
    if (failures === this.#failuresSeen) return;
    for (const id of await this.#store.guard('sessionsOf', () => sessionsOf(db, this.#node)))
      if (!this.#registry.memory.keeps(id)) await this.#registry.load(id).catch(() => undefined);
    this.#failuresSeen = failures;
  }
}
