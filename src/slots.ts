/** Lets a number of tasks go on at once. The others wait, in order. */
export class Slots {
  readonly #count: number;
  readonly #waiting: (() => void)[] = [];
  #taken = 0;

  constructor(count: number) {
    this.#count = count;
  }

  get isUnused(): boolean {
    return this.#taken === 0;
  }

  /** Returns the function that frees the slot, which may be called more than once. */
  async take(): Promise<() => void> {
    if (this.#taken < this.#count) this.#taken++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    let isHeld = true;
    return () => {
      if (!isHeld) return;
      isHeld = false;
      const next = this.#waiting.shift();
      if (next) next();
      else this.#taken--;
    };
  }
}
