import { isUnavailable } from '../protocol/errors.ts';
import { messageOf } from '../protocol/text.ts';
import type { Runtime } from '../sessions/runtime.ts';
import type { Effect, EffectContext, Report } from './effect.ts';
import { perform } from './perform.ts';

/** Shared, because making an error for each abort would capture a stack that nobody reads. */
const STOPPED = new DOMException('The work is no longer wanted.', 'AbortError');

type Owner = Pick<EffectContext, 'report' | 'committed'> & { onStoreAway(): void };

/** Runs one session's effects, at most one for each key. This is the one place where a stale report is dropped. */
export class EffectRunner {
  readonly #runtime: Runtime;
  readonly #owner: Owner;
  readonly #controllers = new Map<string, AbortController>();

  constructor(runtime: Runtime, owner: Owner) {
    this.#runtime = runtime;
    this.#owner = owner;
  }

  /**
   * Stops the effect that has this key, and starts the given one in its place. The work itself starts or is aborted
   * a moment later, so that nothing can report while the session is in the middle of an input.
   */
  set(key: string, effect: Effect | null): void {
    const stopped = this.#controllers.get(key);
    this.#controllers.delete(key);
    if (stopped) queueMicrotask(() => stopped.abort(STOPPED));
    if (!effect) return;
    const controller = new AbortController();
    this.#controllers.set(key, controller);
    queueMicrotask(() => void this.#run(key, effect, controller));
  }

  stopAll(): void {
    for (const key of this.#controllers.keys()) this.set(key, null);
  }

  async #run(key: string, effect: Effect, controller: AbortController): Promise<void> {
    let isDone = false;
    const isWanted = () => !isDone && this.#controllers.get(key) === controller;
    const report = (report: Report) => isWanted() && this.#owner.report(report);
    const context = { runtime: this.#runtime, signal: controller.signal, report, committed: this.#owner.committed };
    const last = await perform(effect, context).catch((error): Report => {
      if (isWanted() && isUnavailable(error)) this.#owner.onStoreAway();
      if (isWanted()) this.#runtime.log.error({ err: error, effect: effect.type }, 'an effect failed');
      return { type: 'effect_failed', message: messageOf(error) };
    });
    if (!isWanted()) return;
    isDone = true;
    // A tool's signal outlives its call, so that the end of the turn reaches any work that it left running.
    if (effect.type !== 'run_tool') this.#controllers.delete(key);
    this.#owner.report(last);
  }
}
