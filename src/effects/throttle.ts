import { wholeCharacters } from '../protocol/text.ts';

/** Viewers are shown this many characters as they come, and from then on `PER_TICK` for each tick that passes. */
const BURST = 128 * 1024;
const PER_TICK = 16 * 1024;
const TICK_MS = 250;

/** What an event costs besides its text, so that a flood of tiny pieces is joined too. */
const EVENT_COST = 256;

/** `omitted` counts the characters that were left out before `text`, which then begins by saying so. */
export type Shown = { text: string; omitted?: number };

/** Thins a call's output to what a person can watch. Of a flood, it is always the newest that is shown. */
export class OutputThrottle {
  readonly #show: (shown: Shown) => void;
  #allowance = BURST;
  #countedAt = performance.now();
  #waiting = '';
  #omitted = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(show: (shown: Shown) => void) {
    this.#show = show;
  }

  add(text: string): void {
    if (this.#timer === undefined && this.#afford(text)) return this.#show({ text });
    // A piece that is long enough by itself is not joined to what it pushes out.
    const whole = text.length >= PER_TICK ? text : this.#waiting + text;
    const kept = whole.slice(wholeCharacters(whole, Math.max(0, whole.length - PER_TICK)));
    this.#omitted += this.#waiting.length + text.length - kept.length;
    this.#waiting = kept;
    this.#timer ??= setTimeout(() => this.flush(), TICK_MS).unref();
  }

  /** Shows what is waiting. */
  flush(): void {
    const [text, omitted] = [this.#waiting, this.#omitted];
    clearTimeout(this.#timer);
    [this.#waiting, this.#omitted, this.#timer] = ['', 0, undefined];
    this.#allowance = Math.max(-PER_TICK, this.#allowance - text.length - EVENT_COST);
    if (omitted > 0) this.#show({ text: `\n[… ${omitted} characters of live output left out …]\n${text}`, omitted });
    else if (text) this.#show({ text });
  }

  #afford(text: string): boolean {
    const now = performance.now();
    this.#allowance = Math.min(BURST, this.#allowance + ((now - this.#countedAt) / TICK_MS) * PER_TICK);
    this.#countedAt = now;
    const isAffordable = text.length + EVENT_COST <= this.#allowance;
    if (isAffordable) this.#allowance -= text.length + EVENT_COST;
    return isAffordable;
  }
}
