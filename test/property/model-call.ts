// One model call of the property test, held open at each stage until the sequence moves it on.
import { gate } from '../support/gate.ts';
import type { ModelRequest } from '../support/model.ts';
import type { Call, Reply } from '../support/reply.ts';
import { quoted, wordsIn } from './words.ts';

const TOO_LONG = 'prompt is too long: 9 tokens > 8 maximum';

/** Each fault as it strikes before the answer has begun, and after. */
const FAULTS: Record<string, [Reply, Reply]> = {
  overloaded: [{ status: 529 }, { cut: 'error' }],
  reset: [{ cut: 'reset', early: true }, { cut: 'reset' }],
  eof: [{ notSse: true }, { cut: 'eof' }],
  fatal: [{ status: 401 }, { cut: 'error', errorType: 'billing_error' }],
  too_long: [{ status: 400, message: TOO_LONG }, { stop: 'model_context_window_exceeded' }],
};

/** Shared by all sequences, so that no model call of one is taken for another's. */
let count = 0;

export class ModelCall {
  readonly number = ++count;
  readonly turnId: string;
  /** How many times a turn had started. After a failed commit, a turn starts again with the same id. */
  readonly turnStarts: number;
  readonly words: string[];
  readonly isSummary: boolean;
  /** Set when the call reaches the fake, which one that is cancelled at once may never do. */
  request?: ModelRequest;
  readonly reply = gate<Reply>();
  hasBegun = false;
  ending?: string;
  readonly #signal: AbortSignal;
  readonly #plan: Reply = {};
  readonly #rest = gate();

  constructor({ turnId, turnStarts }, { body, signal }: RequestInit) {
    this.turnId = turnId;
    this.turnStarts = turnStarts;
    this.words = wordsIn(body);
    this.isSummary = body.includes('<transcript>');
    this.#signal = signal;
  }

  get cancelled(): boolean {
    return this.#signal.aborted;
  }

  get open(): boolean {
    return !this.ending && !this.cancelled;
  }

  get refused(): boolean {
    return this.ending === 'refusal' && !this.isSummary;
  }

  /** How the reply's thinking opens. An event that holds this proves that the server saw the answer begin. */
  get tag(): string {
    return `(reply ${this.number})`;
  }

  /**
   * The model's thinking quotes every word that is not `persisted`, and its summaries quote all, so that storing either
   * wrongly shows on the disk. Its text opens with the call's number, by which a stored reply is traced to its request.
   */
  begin(withText: boolean, persisted: Set<string>): void {
    const thinking = `${this.tag} ${quoted(this.words.filter((word) => !persisted.has(word)))}`;
    const text = this.isSummary ? `So far: ${quoted(this.words)}.` : `Reply ${this.number}: half `;
    const plan = withText
      ? { thinking, text: [text, this.#rest, 'whole.'] }
      : { thinking: [thinking, this.#rest], text };
    this.hasBegun = true;
    this.reply.open(Object.assign(this.#plan, plan));
  }

  end(ending: string, calls: Call[], persisted: Set<string>): void {
    const [early, late] = FAULTS[ending] ?? [];
    if (!this.hasBegun && early) this.reply.open(early);
    else if (!this.hasBegun) this.begin(false, persisted);
    const whole = {
      calls: { tools: calls },
      empty: { text: undefined },
      refusal: { tools: calls, stop: 'refusal' },
      max_tokens: { tools: calls, stop: 'max_tokens' },
    };
    Object.assign(this.#plan, late ?? whole[ending]);
    this.ending = ending;
    this.#rest.open();
  }
}
