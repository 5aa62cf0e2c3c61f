import { RequestError, type StopReason } from '@agentclientprotocol/sdk';
import { messageOf } from '../../protocol/text.ts';
import type { Midturn, SentBlock, StartTurn, Turn } from '../client.ts';
import { maxWaitOf } from '../steers.ts';
import { activeTurn } from '../transcript.ts';
import type { Approvals } from './approvals.ts';
import type { Editor } from './editor.ts';
import { FAILED, hasCode } from './errors.ts';

type Steered = { outcome: 'injected' | 'startedNewTurn' } | { outcome: 'promptRequired'; reason: 'noRunningTurn' };

/** Whoever waits for the end of a turn. */
interface Waiter {
  resolve(turn: Turn): void;
  reject(error: unknown): void;
}

const BY_REASON: Partial<Record<NonNullable<Turn['reason']>, StopReason>> = {
  user: 'cancelled',
  max_steps: 'max_turn_requests',
  token_budget: 'max_tokens',
};

const BY_MODELS_REASON = new Map<string | null, StopReason>([
  ['refusal', 'refusal'],
  ['max_tokens', 'max_tokens'],
  ['model_context_window_exceeded', 'max_tokens'],
]);

/** Carries out the editor's prompts, steers and cancels. */
export class Turns {
  readonly #midturn: Midturn;
  readonly #editor: Editor;
  readonly #approvals: Approvals;
  /** What the editor asked for and does not get. */
  readonly #warnings: string[];
  /** The turns that were started here and have not ended, oldest first. */
  readonly #own = new Map<string, Waiter>();
  #queue = Promise.resolve();
  #cancels = 0;
  #closedBy: unknown;

  constructor(midturn: Midturn, editor: Editor, approvals: Approvals, warnings: string[]) {
    this.#midturn = midturn;
    this.#editor = editor;
    this.#approvals = approvals;
    this.#warnings = warnings;
  }

  /** Answers the prompt of a turn that has ended, if the turn was started here. */
  ended(turn: Turn): void {
    // A quick turn can end before the request that started it is answered.
    void this.#inOrder(() => {
      this.#own.get(turn.id)?.resolve(turn);
      this.#own.delete(turn.id);
    });
  }

  async prompt(content: SentBlock[]): Promise<StopReason> {
    const cancelsBefore = this.#cancels;
    const turn = await new Promise<Turn>((resolve, reject) => {
      this.#inOrder(() => this.#start({ content }, { resolve, reject })).catch(reject);
    });
    // The protocol wants `cancelled` even from a turn that ended before the cancel reached it.
    return this.#cancels > cancelsBefore ? 'cancelled' : stopReasonOf(turn);
  }

  steer(content: SentBlock[], mayStartTurn: boolean): Promise<Steered> {
    return this.#inOrder(async () => {
      for (;;) {
        try {
          return await this.#steerOnce(content, mayStartTurn);
        } catch (error) {
          // These codes mean that a turn began or ended since the session was read, and that nothing was sent.
          if (!hasCode(error, 'no_active_turn', 'turn_mismatch', 'session_busy')) throw error;
        }
      }
    });
  }

  /** Stops the editor's own turns, or if it has none, the one that it is showing. */
  cancel(): Promise<void> {
    const active = activeTurn(this.#editor.transcript);
    const shown = active ? [active.id] : [];
    this.#cancels++;
    return this.#inOrder(async () => {
      // Newest first, so that a queued turn does not start when the one before it stops.
      const turnIds = this.#own.size > 0 ? [...this.#own.keys()].reverse() : shown;
      try {
        for (const turnId of turnIds) await this.#stop(turnId);
      } catch (error) {
        const why = `The turn could not be stopped, and may go on. ${messageOf(error)}`;
        if (this.#own.size === 0) this.#editor.say(why);
        for (const waiter of this.#own.values()) waiter.reject(new Error(why));
      }
    });
  }

  /** With no more events, no turn would be seen to end. So its prompt, and every later one, fails with `cause`. */
  close(cause: unknown): Promise<void> {
    return this.#inOrder(() => {
      this.#closedBy ??= cause;
      for (const waiter of this.#own.values()) waiter.reject(cause);
      this.#own.clear();
    });
  }

  /** Runs one command at a time, so that a steer or a cancel never overtakes its turn's prompt. */
  #inOrder<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    const result = this.#queue.then(work);
    this.#queue = Promise.allSettled([result]).then(() => undefined);
    return result;
  }

  async #start(prompt: StartTurn, waiter: Waiter): Promise<void> {
    if (this.#closedBy) throw this.#closedBy;
    // Warnings wait for a prompt because an editor drops updates of a session whose id it has not been given yet.
    for (const warning of this.#warnings.splice(0)) this.#editor.say(warning);
    const turn = await this.#midturn.startTurn(this.#editor.sessionId, { ...prompt, client_id: this.#editor.clientId });
    this.#own.set(turn.id, waiter);
    if (turn.status !== 'queued') return;
    this.#editor.say('Another turn is running, so this prompt is queued.');
    // The turn ahead may be waiting for an approval that the editor dismissed.
    this.#approvals.askAll();
  }

  async #steerOnce(content: SentBlock[], mayStartTurn: boolean): Promise<Steered> {
    const session = await this.#midturn.getSession(this.#editor.sessionId);
    if (session.active_turn_id) {
      const target = { expected_turn_id: session.active_turn_id, max_wait_ms: maxWaitOf(session) };
      await this.#midturn.steer(session.id, { content, ...target, client_id: this.#editor.clientId });
      return { outcome: 'injected' };
    }
    if (!mayStartTurn) return { outcome: 'promptRequired', reason: 'noRunningTurn' };
    // No request is open to fail with this turn, so a failure is told in the transcript.
    const reject = (error: unknown) => this.#editor.say(messageOf(error));
    const resolve = (turn: Turn) => {
      const failure = failureOf(turn);
      if (failure) reject(failure);
    };
    await this.#start({ content, if_busy: 'reject' }, { resolve, reject });
    return { outcome: 'startedNewTurn' };
  }

  async #stop(turnId: string): Promise<void> {
    const id = this.#editor.sessionId;
    try {
      if (this.#own.has(turnId)) return void (await this.#midturn.cancelTurn(id, turnId));
    } catch (error) {
      if (!hasCode(error, 'turn_not_queued')) throw error;
    }
    await this.#midturn.interrupt(id, { expected_turn_id: turnId }).catch((error) => {
      if (!hasCode(error, 'no_active_turn', 'turn_mismatch')) throw error;
    });
  }
}

/** Throws for a turn that failed, since the protocol has no stop reason for that. */
function stopReasonOf(turn: Turn): StopReason {
  const failure = failureOf(turn);
  if (failure) throw failure;
  return (turn.reason && BY_REASON[turn.reason]) ?? BY_MODELS_REASON.get(turn.stop_reason) ?? 'end_turn';
}

function failureOf({ status, reason, error }: Turn): RequestError | undefined {
  if (status === 'completed' || reason === 'user') return undefined;
  const words = error?.message ?? 'The server stopped before the turn had ended. Send a prompt to go on.';
  return new RequestError(FAILED, words, { reason, code: error?.code });
}
