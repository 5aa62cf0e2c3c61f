// One model call of the property test, held open at each stage until the sequence moves it on.
import { gate } from '../../../support/gate.ts';
import type { ModelRequest } from '../../../support/model.ts';
import type { Call, Reply } from '../../../support/reply.ts';

/** Everything that a person says in a sequence is one unique word, such as `<steer-7-2>`. */
export const wordsIn = (text: string): string[] => text.match(/<[a-z]+-\d+-\d+>/g) ?? [];

const TOO_LONG = 'prompt is too long: 9 tokens > 8 maximum';

/** Each fault as it strikes before the answer has begun, and after. */
const FAULTS: Record<string, [Reply, Reply]> = {
  overloaded: [{ status: 529 }, { cut: 'error' }],
  reset: [{ cut: 'reset', early: true }, { cut: 'reset' }],
  eof: [{ notSse: true }, { cut: 'eof' }],
  fatal: [{ status: 401 }, { cut: 'error', errorType: 'billing_error' }],
  too_long: [{ status: 400, message: TOO_LONG }, { stop: 'model_context_window_exceeded' }],
};

export class Exchange {
  readonly number: number;
  readonly turnId: string;
  readonly words: string[];
  readonly isSummary: boolean;
  /** Set when it reaches the fake, which a call that is cancelled at once may never do. */
  request?: ModelRequest;
  readonly reply = gate<Reply>();
  stage: 'asked' | 'begun' | 'ended' = 'asked';
  /** It was ended with the stop reason `refusal`. */
  refused = false;
  readonly #signal: AbortSignal;
  readonly #plan: Reply = {};
  readonly #rest = gate();

  constructor(number: number, turnId: string, { body, signal }: RequestInit) {
    this.number = number;
    this.turnId = turnId;
    this.words = wordsIn(body);
    this.isSummary = body.includes('<transcript>');
    this.#signal = signal;
  }

  get cancelled(): boolean {
    return this.#signal.aborted;
  }

  get open(): boolean {
    return this.stage !== 'ended' && !this.cancelled;
  }

  /** How its thinking opens. An event that holds this proves that the server saw the answer begin. */
  get tag(): string {
    return `(reply ${this.number})`;
  }

  /**
   * The model is indiscreet. Its thinking quotes the words that `secret` picks, and its summaries quote all,
   * so that storing either when it should not shows on the disk. Quotes have no brackets, and are not counted as words.
   */
  begin(withText: boolean, secret: (word: string) => boolean): void {
    const quotes = (words: string[]) => words.map((word) => word.slice(1, -1)).join(' ');
    const thinking = `${this.tag} ${quotes(this.words.filter(secret))}`;
    const text = this.isSummary ? `So far: ${quotes(this.words)}.` : `Text ${this.number}.`;
    this.stage = 'begun';
    Object.assign(
      this.#plan,
      withText ? { thinking, text: [text, this.#rest] } : { thinking: [thinking, this.#rest], text },
    );
    this.reply.open(this.#plan);
  }

  end(ending: string, calls: Call[], secret: (word: string) => boolean): void {
    const [early, late] = FAULTS[ending] ?? [];
    if (this.stage === 'asked' && early) this.reply.open(early);
    else if (this.stage === 'asked') this.begin(false, secret);
    const whole = {
      calls: { tools: calls },
      empty: { text: undefined },
      refusal: { tools: calls, stop: 'refusal' },
      max_tokens: { tools: calls, stop: 'max_tokens' },
    };
    Object.assign(this.#plan, late ?? whole[ending]);
    this.refused = ending === 'refusal' && !this.isSummary;
    this.stage = 'ended';
    this.#rest.open();
  }
}
