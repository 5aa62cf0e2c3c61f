import { afterConnections, yieldToEventLoop } from '../event-loop.ts';
import type { Fence, Store } from './store.ts';
import type { Change } from './writes.ts';

let sharedWait: Promise<void> | undefined;

/** All journals send their batches at the same moment, which lets the store commit them in one transaction. */
function timeToSend(): Promise<void> {
  sharedWait ??= afterConnections().then(() => {
    sharedWait = undefined;
  });
  return sharedWait;
}

/** Of changes with one key, a batch needs only the last. */
function keyOf(change: Change): unknown {
  if (change.type === 'settings' || change.type === 'listing' || change.type === 'counters')
    return `${change.type} ${'id' in change.row ? change.row.id : change.row.session_id}`;
  if (change.type === 'call') return `call ${change.row.session_id} ${change.row.call_id}`;
  return change.type === 'turn' || change.type === 'steer' || change.type === 'job' || change.type === 'rewind'
    ? change.row.id
    : change;
}

interface Batch {
  changes: Map<unknown, Change>;
  hold?: () => Promise<unknown> | undefined;
}

/**
 * The changes of one session and its children, in order, in batches that are each committed whole or not at all. A batch
 * gathers changes until it is sent, which is only once the one before it has been committed, so none is after a failure.
 */
export class Journal {
  readonly #store: Store;
  readonly #onFailure: () => void;
  /** Set while the journal is clean, by the node that has claimed the session. */
  fence: Fence | undefined;
  #batch: Batch | undefined;
  #uncommittedBatches = 0;
  #committed = Promise.resolve();

  constructor(store: Store, onFailure: () => void) {
    this.#store = store;
    this.#onFailure = onFailure;
  }

  /** Whether the store has every change. */
  get isClean(): boolean {
    return this.#uncommittedBatches === 0;
  }

  add(change: Change): void {
    if (!this.#batch) {
      this.#batch = { changes: new Map() };
      this.#uncommittedBatches++;
      this.#committed = this.#send(this.#batch, this.#committed);
      // Many changes have nobody waiting for them, and `onFailure` deals with their failure.
      this.#committed.catch(() => undefined);
    }
    const { changes } = this.#batch;
    // Rows that would only be removed again may be large, and the disk may be full. What was spent stays spent.
    if (change.type === 'delete_session')
      for (const [key, { type }] of changes) if (type !== 'charge_owner') changes.delete(key);
    changes.set(keyOf(change), change);
  }

  /** Every session waits for a commit, so a batch that writes or erases much takes no more changes. */
  endHeavyBatch(): void {
    this.#batch = undefined;
  }

  /** Makes the batch that is being gathered wait for whatever `hold` returns when it is due to be sent. */
  holdFor(hold: () => Promise<unknown> | undefined): void {
    if (this.#batch) this.#batch.hold = hold;
  }

  /** Resolves once every change so far is committed. The changes of one batch share the promise. */
  committed(): Promise<void> {
    return this.#committed;
  }

  /** Acts once every change so far is committed, and never if that fails. */
  afterCommit(act: () => void): void {
    this.#committed.then(act, () => undefined);
  }

  /** Waits like `committed`, but returns whether the commit succeeded instead of throwing. */
  tryCommitted(): Promise<boolean> {
    return this.#committed.then(
      () => true,
      () => false,
    );
  }

  async #send(batch: Batch, previous: Promise<void>): Promise<void> {
    await previous;
    await timeToSend();
    if (this.#batch === batch) this.#batch = undefined;
    else await yieldToEventLoop();
    const held = batch.hold?.();
    if (held) await held;
    try {
      await this.#store.commit([...batch.changes.values()], this.fence);
    } catch (error) {
      this.#onFailure();
      throw error;
    }
    const saved = batch.changes.get(`counters ${this.fence?.session_id}`);
    if (this.fence && saved?.type === 'counters') this.fence = { ...this.fence, last_event: saved.row.last_event };
    this.#uncommittedBatches--;
  }
}
