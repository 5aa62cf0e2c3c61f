import { setTimeout as sleep } from 'node:timers/promises';
import { endTurn } from '../ending.ts';
import { canCompact } from '../prompt/compact.ts';
import type { LiveTurn } from '../turn.ts';
import type { Fault } from './faults.ts';

const MAX_ATTEMPTS = 5;
const MAX_DELAY_MS = 60_000;
const TOO_LARGE = 'Compaction cannot make this request fit. Shorten the prompt, or forget persisted steers: ';

/** What has gone wrong so far in asking for one reply, and what is done about each fault. */
export class Attempts {
  readonly #turn: LiveTurn;
  #failed = 0;
  #droppedThinking = false;
  /** The request did not fit the window, so the loop compacts before it asks again. */
  overflowed = false;

  constructor(turn: LiveTurn) {
    this.#turn = turn;
  }

  /** Readies the turn to ask again, or ends it. A request that must change gets one more try. */
  async recover(fault: Fault): Promise<void> {
    const turn = this.#turn;
    if (fault.kind === 'overflow' && !this.overflowed && canCompact(turn)) this.overflowed = true;
    else if (fault.kind === 'stale_thinking' && !this.#droppedThinking) {
      this.#droppedThinking = true;
      turn.session.history.dropThinking();
      turn.emit({ type: 'model.retrying', attempt: ++this.#failed, delay_ms: 0, error: fault.error });
    } else await this.retry(fault, fault.kind === 'overflow' ? TOO_LARGE : '');
  }

  /** Backs off after a fault that may pass, and otherwise ends the turn. */
  async retry({ kind, error, retryAfterMs }: Fault, preface = ''): Promise<void> {
    const turn = this.#turn;
    const attempt = ++this.#failed;
    if (kind !== 'transient' || attempt >= MAX_ATTEMPTS) {
      endTurn(turn, { status: 'failed', reason: 'model_error', error: { ...error, message: preface + error.message } });
      return;
    }
    const backOff = turn.session.runtime.settings.retryBaseMs * 2 ** (attempt - 1) * (0.75 + Math.random() / 2);
    const delay_ms = Math.round(Math.min(retryAfterMs ?? backOff, MAX_DELAY_MS));
    turn.emit({ type: 'model.retrying', attempt, delay_ms, error });
    // The sleep rejects when the turn ends, which the loop sees for itself.
    await sleep(delay_ms, undefined, { signal: turn.signal }).catch(() => undefined);
  }
}
