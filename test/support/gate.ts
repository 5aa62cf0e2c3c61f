// How tests wait. `gate()` is a promise that the test opens: `const rest = gate(); …; rest.open()`.
// `Watch` wakes whoever waits for a condition each time its owner says that something changed.

/** Only a failing test waits this long. It is under vitest's limit, so that the error can say what never came. */
const PATIENCE_MS = 40_000;

export type Gate<Value = void> = Promise<Value> & { open(value: Value): void };

export function gate<Value = void>(): Gate<Value> {
  let open: (value: Value) => void = () => undefined;
  const opened = new Promise<Value>((resolve) => {
    open = resolve;
  });
  return Object.assign(opened, { open });
}

export class Watch {
  readonly #checks = new Set<() => void>();

  changed(): void {
    for (const check of this.#checks) check();
  }

  /** Gives the first truthy value of `probe`, or what it throws. */
  until<Value>(what: string, probe: () => Value | undefined | false): Promise<Value> {
    const tooLong = new Error(`Gave up waiting for ${what}`);
    return new Promise((resolve, reject) => {
      const settle = (how: () => void) => {
        clearTimeout(timer);
        this.#checks.delete(check);
        how();
      };
      const check = () => {
        try {
          const value = probe();
          if (value) settle(() => resolve(value));
        } catch (error) {
          settle(() => reject(error));
        }
      };
      const timer = setTimeout(() => settle(() => reject(tooLong)), PATIENCE_MS).unref();
      this.#checks.add(check);
      check();
    });
  }
}
