import type { RequestKey } from '../agent/agent.ts';
import type { Reads } from '../db/reads.ts';
import { digest } from '../ids.ts';
import { Refusal } from '../protocol/errors.ts';
import { isObject } from '../protocol/text.ts';
import { inSeconds, now } from '../time.ts';

const KEPT_SECONDS = 24 * 3600;

/** Stores the key in the same commit as its change, and gives the id of what it changed. */
type Act = (key: RequestKey | undefined) => Promise<string>;

/** The same fields in another order are the same body. */
const canonical = (body: unknown): string =>
  JSON.stringify(body ?? {}, (_, value) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value,
  );

/** Makes repeated requests take effect once. Keys and bodies are stored only as digests. */
export class Idempotency {
  readonly #read: Reads;
  readonly #inFlight = new Map<string, Promise<unknown>>();

  constructor(read: Reads) {
    this.#read = read;
  }

  async once(
    request: { path: string; key: string | undefined; body: unknown },
    act: Act,
  ): Promise<{ id: string; replayed: boolean }> {
    if (!request.key) return { id: await act(undefined), replayed: false };
    const key = digest(`${request.path}\n${request.key}`);
    // Salted with the key, which is not stored, so that the digest cannot confirm a guess at a steer's words.
    const body = digest(`${request.key}\n${canonical(request.body)}`);
    for (let other = this.#inFlight.get(key); other; other = this.#inFlight.get(key)) await other;
    const outcome = this.#actOrReplay(key, body, act).finally(() => this.#inFlight.delete(key));
    this.#inFlight.set(key, Promise.allSettled([outcome]));
    return outcome;
  }

  async #actOrReplay(key: string, body: string, act: Act): Promise<{ id: string; replayed: boolean }> {
    const earlier = await this.#read.idempotencyKey(key);
    if (earlier && earlier.expires_at > now()) {
      if (earlier.body === body) return { id: earlier.resource_id, replayed: true };
      throw new Refusal('idempotency_conflict', 'This Idempotency-Key was used with another body. Use a new key.');
    }
    return { id: await act({ key, body, expires_at: inSeconds(KEPT_SECONDS) }), replayed: false };
  }
}
