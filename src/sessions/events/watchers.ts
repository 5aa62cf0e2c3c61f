/** Callbacks to run after a change. They run once at the end of the current tick, so a burst of deltas is one write. */
export class Watchers {
  readonly #wakes = new Set<() => void>();
  #scheduled = false;

  get any(): boolean {
    return this.#wakes.size > 0;
  }

  add(wake: () => void): () => void {
    this.#wakes.add(wake);
    return () => this.#wakes.delete(wake);
  }

  wake(): void {
    if (this.#scheduled || !this.any) return;
    this.#scheduled = true;
    process.nextTick(() => {
      this.#scheduled = false;
      for (const wake of this.#wakes) wake();
    });
  }

  /** Resolves once `isMet` is true, or `signal` aborts. */
  until(isMet: () => boolean, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const check = () => {
        if (!isMet() && !signal.aborted) return;
        this.#wakes.delete(check);
        signal.removeEventListener('abort', check);
        resolve();
      };
      this.#wakes.add(check);
      signal.addEventListener('abort', check);
      check();
    });
  }
}
