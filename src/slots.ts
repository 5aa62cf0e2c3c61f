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

/** Lets a number of tasks go on at once, and fewer of those with one key, so that no key can take every slot. */
export class FairSlots {
  readonly #perKey: number;
  readonly #shared: Slots;
  readonly #byKey = new Map<string, Slots>();

  constructor({ perKey, total }: { perKey: number; total: number }) {
    this.#perKey = perKey;
    this.#shared = new Slots(total);
  }

  async run<Result>(key: string, task: () => Promise<Result>): Promise<Result> {
    const slots = this.#byKey.get(key) ?? new Slots(this.#perKey);
    this.#byKey.set(key, slots);
    const [free, freeShared] = [await slots.take(), await this.#shared.take()];
    return task().finally(() => {
      freeShared();
      free();
      if (slots.isUnused) this.#byKey.delete(key);
    });
  }
}
