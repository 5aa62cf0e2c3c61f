/** About this many characters may wait. Beyond that the oldest lines are left out, and so is one that is longer. */
const CAPACITY = 2 ** 20;

const GAP = '[… output left out: its lines were too long, or came faster than the plugins could check them …]\n';

/** Hands a stream of text to a slower reader in whole lines, in order and in bounded memory. */
export class LineBuffer {
  readonly #take: (lines: string) => Promise<void>;
  #waiting = '';
  #hasGap = false;
  /** The start of the current line was left out, so its rest is too. */
  #isSkipping = false;
  #isDue = false;
  #isClosed = false;
  #taken = Promise.resolve();

  constructor(take: (lines: string) => Promise<void>) {
    this.#take = take;
  }

  add(text: string): void {
    if (this.#isClosed) return;
    this.#waiting += text;
    if (this.#isSkipping) this.#skipLineAt(0);
    if (this.#waiting.length > CAPACITY) this.#skipLineAt(this.#waiting.length - CAPACITY / 2);
    if (this.#isDue || !text.includes('\n')) return;
    this.#isDue = true;
    this.#taken = this.#taken.then(() => this.#give(this.#waiting.lastIndexOf('\n') + 1));
  }

  /** Hands over all the rest, though its last line has no end. */
  async end(): Promise<void> {
    this.#isClosed = true;
    await this.#taken;
    await this.#give(this.#waiting.length);
  }

  /** Hands over nothing more. */
  discard(): void {
    [this.#isClosed, this.#waiting, this.#hasGap] = [true, '', false];
  }

  /** Leaves out the line at an index, and all before it. */
  #skipLineAt(index: number): void {
    const end = this.#waiting.indexOf('\n', index);
    this.#hasGap ||= !this.#isSkipping || index > 0;
    this.#isSkipping = end < 0;
    this.#waiting = end < 0 ? '' : this.#waiting.slice(end + 1);
  }

  async #give(length: number): Promise<void> {
    const lines = (this.#hasGap ? GAP : '') + this.#waiting.slice(0, length);
    this.#waiting = this.#waiting.slice(length);
    this.#isDue = this.#hasGap = false;
    if (lines) await this.#take(lines);
  }
}
