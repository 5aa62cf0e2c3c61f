import type { Changed, RequestKey } from '../agent/inputs/command-types.ts';
import type { Store } from '../db/store.ts';
import { isUnavailable, Refusal } from '../protocol/errors.ts';
import { now } from '../time.ts';

/** Makes repeated requests take effect once. */
export class Idempotency {
  readonly #store: Store;
  readonly #inFlight = new Map<string, Promise<unknown>>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** `act` stores the key in the same commit as its change, and returns the id of what it changed. */
  async once(request: RequestKey | undefined, act: () => Promise<string>): Promise<Changed> {
    if (!request) return { id: await act(), replayed: false };
    const { key } = request;
    for (let other = this.#inFlight.get(key); other; other = this.#inFlight.get(key)) await other;
    const outcome = this.#actOrReplay(request, act).finally(() => this.#inFlight.delete(key));
    this.#inFlight.set(key, Promise.allSettled([outcome]));
    return outcome;
  }

  async #actOrReplay(request: RequestKey, act: () => Promise<string>): Promise<Changed> {
    const earlier = !request.isNew && (await this.#replay(request));
    if (earlier) return earlier;
    try {
      return { id: await act(), replayed: false };
    } catch (error) {
      // The commit may have failed because another node stored the same key first.
      const other = isUnavailable(error) && (await this.#replay(request));
      if (other) return other;
      throw error;
    }
  }

  async #replay({ key, body }: RequestKey): Promise<Changed | undefined> {
    const earlier = await this.#store.read.idempotencyKey(key);
    if (!earlier) return undefined;
    if (earlier.expires_at < now()) {
      await this.#store.commit([{ type: 'delete_expired', now: now() }]);
      return undefined;
    }
    if (earlier.body === body) return { id: earlier.resource_id, replayed: true };
    throw new Refusal('idempotency_conflict', 'This Idempotency-Key was used with another body. Use a new key.');
  }
}
