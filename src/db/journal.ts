import { Refusal } from '../protocol/errors.ts';
import type { Changes, Operation, Rows } from './writes.ts';

const NOTHING_PENDING = Promise.resolve();

/**
 * One writer's changes, in order. All that is saved in one turn of the event loop is committed together or not at
 * all. After a failed commit the journal takes no more, since later writes would build on ones that never landed.
 */
export class Journal {
  readonly #commit: (take: () => Changes) => Promise<void>;
  readonly #onFailure: (() => void) | undefined;
  #pending: Changes | undefined;
  #committed = NOTHING_PENDING;
  #failed = false;

  constructor(commit: (take: () => Changes) => Promise<void>, onFailure?: () => void) {
    this.#commit = commit;
    this.#onFailure = onFailure;
  }

  get isClean(): boolean {
    return !this.#pending;
  }

  save<Kind extends keyof Rows>(kind: Kind, row: Rows[Kind]): void {
    this.#changes()?.rows.set(row, kind);
  }

  perform(operation: Operation): void {
    this.#changes()?.operations.push(operation);
  }

  /** Resolves once all that has been saved so far is committed. Changes of one commit share the promise. */
  committed(): Promise<void> {
    return this.#committed;
  }

  /** The same wait, for those who have nobody to pass a failure on to. */
  landed(): Promise<boolean> {
    return this.#committed.then(
      () => true,
      () => false,
    );
  }

  #changes(): Changes | undefined {
    if (this.#failed || this.#pending) return this.#pending;
    const changes: Changes = { rows: new Map(), operations: [] };
    this.#pending = changes;
    const take = () => {
      this.#pending = undefined;
      return changes;
    };
    this.#committed = this.#commit(take).catch((error: Error) => {
      this.#failed = true;
      this.#onFailure?.();
      throw new Refusal('unavailable', `The change could not be stored (${error.message}). Try again shortly.`);
    });
    // Many changes have nobody waiting for them, and their failure is dealt with above.
    this.#committed.catch(() => undefined);
    return changes;
  }
}
