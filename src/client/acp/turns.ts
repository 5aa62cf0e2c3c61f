import { type ContentBlock, RequestError, type StopReason } from '@agentclientprotocol/sdk';
import { messageOf, textBlock } from '../../protocol/text.ts';
import { backoff, delay } from '../backoff.ts';
import type { Midturn, SendSteer, SentBlock, StartTurn, Turn } from '../client.ts';
import { hasCode } from '../error.ts';
import { linkToPreview } from '../previews.ts';
import { answerOf, questionOf, waitingQuestion } from '../questions.ts';
import { maxWaitOf } from '../steers.ts';
import { activeTurn } from '../transcript.ts';
import { sendPrompt } from './content.ts';
import type { Editor } from './editor.ts';
import { FAILED, refuse } from './errors.ts';
import { commandIn } from './slash-commands.ts';
import type { Waits } from './waits.ts';

type Steered = { outcome: 'injected' | 'startedNewTurn' } | { outcome: 'promptRequired'; reason: 'noRunningTurn' };

/** Whoever waits for the end of a turn. */
interface Waiter {
  /** With no turn, there is nothing more to wait for. */
  resolve(turn?: Turn): void;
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

const NOTHING_TO_STOP = 'The turn had already ended, so there was nothing to stop.';

/** Carries out the editor's prompts, steers and cancels. */
export class Turns {
  readonly #midturn: Midturn;
  readonly #editor: Editor;
  readonly #waits: Waits;
  /** What the editor asked for and does not get. */
  readonly #warnings: string[];
  /** The turns that were started or prompted here and have not ended, oldest first. */
  readonly #own = new Map<string, Waiter[]>();
  #queue = Promise.resolve();
  #cancels = 0;
  #closedBy: unknown;

  constructor(midturn: Midturn, editor: Editor, waits: Waits, warnings: string[]) {
    this.#midturn = midturn;
    this.#editor = editor;
    this.#waits = waits;
    this.#warnings = warnings;
  }

  /** Answers the prompts of a turn that has ended. */
  ended(turn: Turn): void {
    // A quick turn can end before the request that started it is answered.
    void this.#inOrder(() => {
      for (const waiter of this.#own.get(turn.id) ?? []) waiter.resolve(turn);
      this.#own.delete(turn.id);
    });
  }

  /** A prompt that comes during a turn steers it, and is answered when that turn ends. */
  async prompt(prompt: ContentBlock[]): Promise<StopReason> {
    const cancelsBefore = this.#cancels;
    const turn = await new Promise<Turn | undefined>((resolve, reject) => {
      this.#take(prompt, true, { resolve, reject }).catch(reject);
    });
    // The protocol wants `cancelled` even from a turn that ended before the cancel reached it.
    if (this.#cancels > cancelsBefore) return 'cancelled';
    return turn ? stopReasonOf(turn) : 'end_turn';
  }

  steer(prompt: ContentBlock[], mayStartTurn: boolean): Promise<Steered> {
    return this.#take(prompt, mayStartTurn);
  }

  /** Answers the open prompts before their turns have ended. */
  release(): void {
    void this.#inOrder(() => {
      for (const [turnId, waiters] of this.#own) {
        for (const waiter of waiters) waiter.resolve();
        this.#own.set(turnId, [this.#unanswered]);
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
        for (const waiter of [...this.#own.values()].flat()) waiter.reject(new Error(why));
      }
    });
  }

  /** With no more events, no turn would be seen to end. So its prompt, and every later one, fails with `cause`. */
  close(cause: unknown): Promise<void> {
    return this.#inOrder(() => {
      this.#closedBy ??= cause;
      for (const waiter of [...this.#own.values()].flat()) waiter.reject(cause);
      this.#own.clear();
    });
  }

  /** Runs one command at a time, so that a steer or a cancel never overtakes its turn's prompt. */
  #inOrder<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    const result = this.#queue.then(work);
    this.#queue = Promise.allSettled([result]).then(() => undefined);
    return result;
  }

  #take(prompt: ContentBlock[], mayStartTurn: boolean, waiter?: Waiter): Promise<Steered> {
    const save = async (file: string, bytes: Uint8Array) => {
      await this.#midturn.putFile(this.#editor.sessionId, file, bytes);
      this.#editor.say(`An attachment could not go in the message, so it was saved as \`${file}\`.`);
    };
    return this.#inOrder(() => {
      if (this.#closedBy) throw this.#closedBy;
      // Warnings wait for a prompt because an editor drops updates of a session whose id it has not been given yet.
      for (const warning of this.#warnings.splice(0)) this.#editor.say(warning);
      return sendPrompt(prompt, (content) => this.#carryOut(content, mayStartTurn, waiter), save);
    });
  }

  async #carryOut(prompt: SentBlock[], mayStartTurn: boolean, waiter?: Waiter): Promise<Steered> {
    const { sessionId } = this.#editor;
    const { command, content } = commandIn(prompt);
    if (command?.do === 'refuse') refuse(command.why);
    if (command?.do === 'queue') return this.#start({ content }, waiter);
    if (command?.do === 'resume') return this.#join((await this.#midturn.resume(sessionId)).id, waiter);
    if (command?.do === 'preview') {
      this.#editor.say(`<${await linkToPreview(this.#midturn, sessionId, command.port)}>`);
      waiter?.resolve();
      return { outcome: 'injected' };
    }
    const { intent, persist } = command?.do === 'steer' ? command.steer : {};
    for (;;) {
      try {
        return await this.#steerOrStart(
          { content: command ? content : this.#asAnswer(content), intent, persist },
          mayStartTurn,
          waiter,
        );
      } catch (error) {
        if (intent === 'stop' && hasCode(error, 'turn_mismatch')) refuse(NOTHING_TO_STOP);
        if (intent !== 'stop' && hasCode(error, 'turn_not_steerable')) return this.#start({ content }, waiter);
        // These codes mean that a turn began or ended since the session was read, and that nothing was sent.
        if (!hasCode(error, 'no_active_turn', 'turn_mismatch', 'session_busy')) throw error;
        await delay(backoff(0));
      }
    }
  }

  #asAnswer(content: SentBlock[]): SentBlock[] {
    const call = waitingQuestion(this.#editor.transcript);
    return content.map((block) =>
      call && block.type === 'text' ? textBlock(answerOf(questionOf(call), block.text)) : block,
    );
  }

  async #steerOrStart(steer: SendSteer, mayStartTurn: boolean, waiter?: Waiter): Promise<Steered> {
    const session = await this.#midturn.getSession(this.#editor.sessionId);
    if (session.active_turn_id) {
      const target = { expected_turn_id: session.active_turn_id, max_wait_ms: maxWaitOf(session, steer.intent) };
      await this.#midturn.steer(session.id, { ...steer, ...target, client_id: this.#editor.clientId });
      return this.#join(session.active_turn_id, waiter);
    }
    if (steer.intent === 'stop') refuse(NOTHING_TO_STOP);
    if (!mayStartTurn) return { outcome: 'promptRequired', reason: 'noRunningTurn' };
    return this.#start({ content: steer.content, if_busy: 'reject' }, waiter);
  }

  async #start(prompt: StartTurn, waiter = this.#unanswered): Promise<Steered> {
    const turn = await this.#midturn.startTurn(this.#editor.sessionId, { ...prompt, client_id: this.#editor.clientId });
    this.#join(turn.id, waiter);
    if (turn.status === 'queued') {
      this.#editor.say('Another turn is running, so this prompt is queued.');
      // The turn ahead may be waiting for an approval that the editor dismissed, or for an answer to be typed.
      this.#waits.askAll();
      if (waitingQuestion(this.#editor.transcript)) this.release();
    }
    return { outcome: 'startedNewTurn' };
  }

  #join(turnId: string, waiter: Waiter | undefined): Steered {
    if (waiter) this.#own.set(turnId, [...(this.#own.get(turnId) ?? []), waiter]);
    return { outcome: 'injected' };
  }

  /** Stands in where no request is open to fail with a turn, so a failure is told in the transcript. */
  get #unanswered(): Waiter {
    const reject = (error: unknown) => this.#editor.say(messageOf(error));
    const resolve = (turn?: Turn) => {
      const failure = turn && failureOf(turn);
      if (failure) reject(failure);
    };
    return { resolve, reject };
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
