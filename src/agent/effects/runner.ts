import { messageOf } from '../../protocol/text.ts';
import type { Runtime } from '../runtime.ts';
import type { Effect, Report } from './effect.ts';
import { type EffectContext, perform } from './perform.ts';

/** Shared, because making an error for each abort would capture a stack that nobody reads. */
const STOPPED = new DOMException('The work is no longer wanted.', 'AbortError');

type Session = Pick<EffectContext, 'report' | 'committed'>;

/** Runs one session's effects, at most one for each key. This is the one place where a stale report is dropped. */
export class EffectRunner {
  readonly #runtime: Runtime;
  readonly #session: Session;
  readonly #controllers = new Map<string, AbortController>();

  constructor(runtime: Runtime, session: Session) {
    this.#runtime = runtime;
    this.#session = session;
  }

  /** Stops the effect that has this key, and starts the given one in its place. */
  set(key: string, effect: Effect | null): void {
    this.#controllers.get(key)?.abort(STOPPED);
    this.#controllers.delete(key);
    if (effect) void this.#run(key, effect);
  }

  stopAll(): void {
    for (const key of this.#controllers.keys()) this.set(key, null);
  }

  async #run(key: string, effect: Effect): Promise<void> {
    const controller = new AbortController();
    const { signal } = controller;
    this.#controllers.set(key, controller);
    let isDone = false;
    const report = (news: Report) => {
      if (!signal.aborted && !isDone) this.#session.report(news);
    };
    const context = { runtime: this.#runtime, signal, report, committed: this.#session.committed };
    const last = await perform(effect, context).catch((error): Report => {
      if (!signal.aborted) this.#runtime.log.error({ err: error, effect: effect.type }, 'an effect failed');
      return { type: 'effect_failed', message: messageOf(error) };
    });
    // A tool's signal outlives its call, so that the end of the turn reaches any work that it left running.
    if (!signal.aborted && effect.type !== 'run_tool') this.#controllers.delete(key);
    report(last);
    isDone = true;
  }
}
