import type { SessionRows } from '../db/schema.ts';
import { hasCode, Refusal } from '../protocol/errors.ts';
import { sharedRun } from '../shared-run.ts';
import { addDays, now } from '../time.ts';
import type { SessionNode } from './node.ts';
import type { Owners } from './owners.ts';
import type { Registry } from './registry.ts';
import type { Removals } from './removals.ts';
import type { Runtime } from './runtime.ts';

/** Sessions are found so many at a time. */
const BATCH = 100;

/** A delete mostly waits for its commits. More at once would take a node's connections to PostgreSQL. */
const AT_ONCE = 3;

interface Parts {
  owners: Owners;
  node: SessionNode;
  registry: Registry;
  removals: Removals;
}

/**
 * Deletes the sessions that no request names one by one: an erased owner's, and those that have been idle for their
 * `retention_days`. Each goes as if it had been named, so whatever holds for a delete holds here.
 */
export class Erasures {
  readonly #runtime: Runtime;
  readonly #parts: Parts;
  readonly #runs = new Map<string, Promise<void>>();
  #nextSweep: NodeJS.Timeout | undefined;

  constructor(runtime: Runtime, parts: Parts) {
    this.#runtime = runtime;
    this.#parts = parts;
  }

  /** One commit marks the owner and ends its tokens, after which `onBegun` is called. From then on, any sweep finishes the work. */
  async eraseOwner(id: string, onBegun: () => Promise<void>): Promise<void> {
    await this.#parts.owners.exclusively(id, () =>
      this.#runtime.store.commit([{ type: 'begin_erasure', id, now: now() }]),
    );
    await onBegun()
      .then(() => this.#finish(id))
      .catch(() => {
        const later = 'The server will finish that by itself, so there is no need to ask again.';
        throw new Refusal(
          'unavailable',
          `The owner's tokens have ended, but its sessions are not all erased yet. ${later}`,
        );
      });
  }

  /** Runs now, and again whenever a node could have died since. Each failure has been logged where it happened. */
  async sweep(): Promise<void> {
    const { store, settings } = this.#runtime;
    const owners = await store.read.ownersBeingErased().catch(() => []);
    for (const id of owners) await this.#finish(id).catch(() => undefined);
    await this.#deleteExpired().catch(() => undefined);
    if (!this.#runtime.isShuttingDown) this.#nextSweep = setTimeout(() => void this.sweep(), settings.leaseMs).unref();
  }

  close(): void {
    clearTimeout(this.#nextSweep);
  }

  #finish(id: string): Promise<void> {
    const { store } = this.#runtime;
    const next = () => store.read.sessionsToErase(id, BATCH);
    return sharedRun(this.#runs, id, async () => {
      for (let found = await next(); found.length > 0; found = await next()) {
        const queue = found.values();
        const workers = Array.from({ length: AT_ONCE }, () => this.#deleteEach(queue));
        // One failure must not end the run while others still delete, or the next run would overlap them.
        await Promise.all(workers).finally(() => Promise.allSettled(workers));
      }
      await store.commit([{ type: 'finish_erasure', id }]);
      await store.scrub();
    });
  }

  async #deleteEach(sessions: Iterable<string>): Promise<void> {
    for (const session of sessions) await this.#parts.node.delete(session).catch(unlessGone);
  }

  /** A session that another node has is left to that node's sweep. */
  async #deleteExpired(): Promise<void> {
    const { store, settings } = this.#runtime;
    const { retentionDays } = settings;
    const isExpired = ({ settings, counters }: SessionRows) => {
      const days = settings.retention_days ?? retentionDays;
      return !!days && counters.active_turn_id === null && addDays(counters.updated_at, days) <= now();
    };
    for (let deleted = 1; deleted > 0; ) {
      const found = await store.read.expiredSessions(
        now(),
        retentionDays ? addDays(now(), -retentionDays) : undefined,
        BATCH,
      );
      deleted = 0;
      for (const id of found) {
        if (this.#runtime.isShuttingDown || !(await this.#parts.registry.delete(id, isExpired).catch(() => false)))
          continue;
        await this.#parts.removals.finishDelete(id);
        deleted++;
      }
    }
  }
}

function unlessGone(error: unknown): void {
  if (!hasCode(error, 'not_found')) throw error;
}
