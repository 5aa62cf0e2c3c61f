import type { Bearer } from '../../auth/access-tokens.ts';
import { Refusal } from '../../protocol/errors.ts';

/** Counts the requests that each scoped token keeps open, so that no token can use up the server's connections. */
export class Places {
  readonly #limit: number;
  readonly #taken = new Map<string, Set<object>>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Takes a place before a request has any effect, and returns the function that frees it. */
  take(bearer: Bearer | undefined): () => void {
    if (typeof bearer === 'object' && (this.#taken.get(bearer.id)?.size ?? 0) >= this.#limit) {
      const limit = `A token can have ${this.#limit} streams, waits and file transfers open at once`;
      throw new Refusal('too_many_streams', `${limit}. Close one, or wait for one to end.`);
    }
    return this.keep(bearer);
  }

  /** Keeps the place of a request whose body goes on after its route has returned. */
  keep(bearer: Bearer | undefined): () => void {
    if (typeof bearer !== 'object') return () => undefined;
    const [taken, place] = [this.#taken.get(bearer.id) ?? new Set<object>(), {}];
    this.#taken.set(bearer.id, taken.add(place));
    return () => {
      if (taken.delete(place) && taken.size === 0) this.#taken.delete(bearer.id);
    };
  }
}
