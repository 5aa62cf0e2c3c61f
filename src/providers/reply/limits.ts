import { FaultError } from '../faults.ts';
import type { CallLimits } from '../models.ts';
import { type Fault, type ModelEvent, transient } from '../provider.ts';
import { tooLarge } from '../response-limits.ts';

/** Each block costs far more than its bytes, above all a call. */
const MAX_BLOCKS = 10_000;

/** Six of the default time-outs make half an hour, in which a model can think 128,000 tokens and show none of them. */
const SILENT_WORK_TIMEOUTS = 6;

/** Turns one stream's raw events into neutral ones, and knows what those do not show. */
export interface Translator<Raw> {
  translate(raw: Raw): ModelEvent[];
  /** What the translator has of the reply that is in no event yet. */
  readonly held?: { bytes: number; blocks: number };
  /** Whether a healthy model may now be at work with nothing to send, as when it thinks in private. */
  readonly mayBeSilent: boolean;
}

/** Holds one reply to its limits: in size, and in time without progress. Only more of the reply is progress. */
export class ReplyLimiter<Raw> {
  readonly #translator: Translator<Raw>;
  readonly #limits: CallLimits;
  readonly #stream: AbortController;
  #timer: NodeJS.Timeout;
  #bytes = 0;
  #blocks = 0;
  /** The size at the last progress, or -1 until the first event. */
  #size = -1;
  #progressAt = performance.now();
  /** Why the limiter aborted the stream, if it did. */
  fault: Fault | undefined;

  constructor(translator: Translator<Raw>, limits: CallLimits, stream: AbortController) {
    this.#translator = translator;
    this.#limits = limits;
    this.#stream = stream;
    this.#timer = setTimeout(() => this.#checkProgress(), limits.modelTimeoutMs);
  }

  /** Returns the neutral events of a raw one, and throws if they make the reply too large. */
  take(raw: Raw): ModelEvent[] {
    const events = this.#translator.translate(raw);
    for (const event of events) {
      this.#bytes += bytesIn(event);
      if (event.type === 'block_start') this.#blocks++;
    }
    const { held } = this.#translator;
    const size = this.#bytes + (held?.bytes ?? 0);
    const { maxReplyBytes } = this.#limits;
    if (size > maxReplyBytes) throw cutOff(`${maxReplyBytes} bytes (MIDTURN_MAX_REPLY_BYTES)`);
    if (this.#blocks + (held?.blocks ?? 0) > MAX_BLOCKS) throw cutOff(`${MAX_BLOCKS} blocks and calls`);
    if (size > this.#size) {
      this.#size = size;
      this.#progressAt = performance.now();
    }
    return events;
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  /** The timer is set again only when it fires, which is cheaper than at each delta. */
  #checkProgress(): void {
    const { modelTimeoutMs } = this.#limits;
    const allowed = modelTimeoutMs * (this.#translator.mayBeSilent ? SILENT_WORK_TIMEOUTS : 1);
    const left = this.#progressAt + allowed - performance.now();
    if (left > 0) {
      this.#timer = setTimeout(() => this.#checkProgress(), Math.ceil(Math.min(left, modelTimeoutMs)));
      return;
    }
    const message = `The model sent nothing more of its reply for ${allowed / 1000} seconds.`;
    this.fault = transient('connection_error', message);
    this.#stream.abort();
  }
}

const cutOff = (limit: string) => new FaultError(tooLarge(`The model's reply was cut off at its limit of ${limit}.`));

/** A provider may put anything in a field, whatever its type says. */
export const bytesOf = (value: unknown): number =>
  value ? Buffer.byteLength(typeof value === 'string' ? value : JSON.stringify(value)) : 0;

function bytesIn(event: ModelEvent): number {
  if ('text' in event) return bytesOf(event.text);
  if (event.type !== 'block_start' || !event.block) return 0;
  const { type, ...fields } = event.block;
  return Object.values(fields).reduce((sum: number, value) => sum + bytesOf(value), 0);
}
