/** A write to a socket costs more than all else that a delta does. So the whole server makes only one in this time. */
const TEXT_WRITE_MS = 0.25;
const MAX_TEXT_DELAY_MS = 50;
let nextTextAt = 0;

/** Callbacks to run after a change. They run once at the end of the current tick, so a burst of deltas is one write. */
export class Watchers {
  readonly #wakes = new Set<() => void>();
  #waits = 0;
  #scheduled = false;
  #textTimer: NodeJS.Timeout | undefined;

  get any(): boolean {
    return this.#wakes.size > 0;
  }

  /** Whether any reads events, and does not only wait for a state. */
  get anyViewer(): boolean {
    return this.#wakes.size > this.#waits;
  }

  add(wake: () => void): () => void {
    this.#wakes.add(wake);
    return () => this.#wakes.delete(wake);
  }

  wake(): void {
    clearTimeout(this.#textTimer);
    this.#textTimer = undefined;
    if (this.#scheduled || !this.any) return;
    this.#scheduled = true;
    process.nextTick(() => {
      this.#scheduled = false;
      for (const wake of this.#wakes) wake();
    });
  }

  /** Wakes at once on a quiet server. While many sessions stream, each waits for its turn, and its text gathers. */
  wakeForText(): void {
    if (this.#scheduled || this.#textTimer || !this.any) return;
    const now = performance.now();
    const delay = Math.min(Math.max(nextTextAt - now, 0), MAX_TEXT_DELAY_MS);
    nextTextAt = now + delay + TEXT_WRITE_MS;
    if (delay < 1) this.wake();
    else this.#textTimer = setTimeout(() => this.wake(), Math.floor(delay));
  }

  /** Resolves once `isMet` is true, or `signal` aborts. */
  until(isMet: () => boolean, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const check = () => {
        if (!isMet() && !signal.aborted) return;
        if (this.#wakes.delete(check)) this.#waits--;
        signal.removeEventListener('abort', check);
        resolve();
      };
      this.#wakes.add(check);
      this.#waits++;
      signal.addEventListener('abort', check);
      check();
    });
  }
}
