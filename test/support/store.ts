// Stores to put in front of the real one: `const store = new StoreSpy(); await start({ wrapStore: store.wrap })`.
import { setImmediate } from 'node:timers/promises';
import type { Store } from '../../src/db/store.ts';
import type { Change } from '../../src/db/writes.ts';
import { Refusal } from '../../src/protocol/errors.ts';

/** Notes what the server reads and commits. */
export class StoreSpy {
  real: Store;
  /** The changes that were committed, in order. */
  readonly changes: Change[] = [];
  /** The name of each read. */
  readonly reads: string[] = [];
  /** A read or a commit waits for what these return, such as a gate. */
  beforeRead?: (name: string) => unknown;
  beforeCommit?: (changes: readonly Change[]) => unknown;

  readonly wrap = (real: Store): Store => {
    this.real = real;
    const get = (reads, name: string) => {
      return (...values: unknown[]) => this.read(name, () => reads[name](...values));
    };
    return {
      read: new Proxy(real.read, { get }),
      commit: (changes, fence) => this.commit(changes, fence),
      commitSlice: (changes) => this.commit(changes),
      scrub: (deleted) => real.scrub(deleted),
    };
  };

  /** The committed rows of one type. */
  rows(type: Change['type']) {
    return this.changes.filter((change) => change.type === type).map(({ row }) => row);
  }

  protected async read(name: string, perform: () => Promise<unknown>): Promise<unknown> {
    this.reads.push(name);
    await this.beforeRead?.(name);
    return perform();
  }

  protected async commit(changes: readonly Change[], fence?): Promise<void> {
    await this.beforeCommit?.(changes);
    await this.real.commit(changes, fence);
    this.changes.push(...changes);
  }
}

/** Delays each read and commit, both before it takes effect and before it answers, and fails some commits. */
export class UnreliableStore extends StoreSpy {
  /** Returns a whole number below a bound. */
  random: (bound: number) => number = () => 0;
  failurePercent = 0;

  protected override read(name: string, perform: () => Promise<unknown>): Promise<unknown> {
    return this.#slowly(() => super.read(name, perform));
  }

  protected override commit(changes: readonly Change[], fence?): Promise<void> {
    return this.#slowly(async () => {
      if (this.random(100) < this.failurePercent) throw new Refusal('unavailable', 'The test failed this commit.');
      await super.commit(changes, fence);
    });
  }

  async #slowly<Value>(perform: () => Promise<Value>): Promise<Value> {
    await this.#delay();
    return perform().finally(() => this.#delay());
  }

  /** The delay is in iterations of the event loop. A request to the server takes a few, so a long delay lets several overtake. */
  async #delay(): Promise<void> {
    const bound = this.random(4) === 0 ? 40 : 3;
    for (let left = this.random(bound); left > 0; left--) await setImmediate();
  }
}
