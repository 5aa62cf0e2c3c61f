import type { Settings } from '../../config.ts';

/** A body of up to this size costs about what its socket does, and is not counted. A steer always gets through. */
const SMALL_BODY = 64 * 1024;

interface Held {
  bytes: number;
  readonly since: number;
  /** Viewers that are sent the same event hold it together. */
  readonly holders: Set<Evict>;
}

/** Aborts the transfer of a body and releases it, if that can still be done. */
type Evict = () => void;

/** The one budget for the large bodies and events that wait in memory for a client, in either direction. */
export class InFlight {
  readonly #limit: number;
  readonly #held = new Map<object, Held>();
  #bytes = 0;

  constructor({ maxBodyBytesInFlight }: Pick<Settings, 'maxBodyBytesInFlight'>) {
    this.#limit = maxBodyBytesInFlight;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Counts a body, or its new size. */
  hold(body: object, bytes: number, evict: Evict): void {
    if (bytes <= SMALL_BODY) return;
    const held = this.#held.get(body) ?? { bytes: 0, since: performance.now(), holders: new Set() };
    this.#held.set(body, held);
    held.holders.add(evict);
    this.#bytes += bytes - held.bytes;
    held.bytes = bytes;
    if (this.#isOver) this.#evictUntilUnderLimit();
  }

  /** Stops counting a body for the holder that `evict` names, or else for all its holders. */
  release(body: object, evict?: Evict): void {
    const held = this.#held.get(body);
    if (evict) held?.holders.delete(evict);
    if (!held || (evict && held.holders.size > 0)) return;
    this.#held.delete(body);
    this.#bytes -= held.bytes;
  }

  /** One body alone passes whatever its size, or it never could. */
  get #isOver(): boolean {
    return this.#bytes > this.#limit && this.#held.size > 1;
  }

  /** Refusing the newcomer would let stalled clients keep everyone out. So the largest and oldest bodies go. */
  #evictUntilUnderLimit(): void {
    const now = performance.now();
    const cost = ({ bytes, since }: Held) => bytes * (now - since);
    for (const { holders } of [...this.#held.values()].sort((a, b) => cost(b) - cost(a)))
      if (this.#isOver) for (const evict of holders) evict();
  }
}
