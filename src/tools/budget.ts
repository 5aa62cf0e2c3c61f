import type { InputBlock, ToolResultBlock } from '../protocol/content.ts';
import { isBlank, textBlock, textOf } from '../protocol/text.ts';

export const RESULT_BUDGET = 50_000;
export const REPLY_BUDGET = 200_000;

const ADVICE = "To see them, ask for less at once, or save a command's output to a file and read or search that.";

/** The length of the line that says what was cut, so that a cut text fits its budget with it. */
const NOTE_LENGTH = 60 + ADVICE.length;

function joinEnds(head: string, tail: string, length: number, budget: number): string {
  const half = Math.max(0, budget - NOTE_LENGTH) >> 1;
  const note = `\n[… ${length - 2 * half} of ${length} characters cut. ${ADVICE} …]\n`;
  return `${head.slice(0, half)}${note}${tail.slice(tail.length - half)}`.toWellFormed();
}

export const cut = (text: string, budget: number): string =>
  text.length <= budget ? text : joinEnds(text, text, text.length, budget);

/** Collects a stream of text in bounded memory, and returns it as `cut` would have. */
export class HeadAndTail {
  readonly #budget: number;
  #head = '';
  #tail = '';
  #length = 0;

  constructor(budget: number) {
    this.#budget = budget;
  }

  add(text: string): void {
    this.#length += text.length;
    if (this.#head.length < this.#budget) this.#head += text.slice(0, this.#budget - this.#head.length);
    this.#tail += text;
    if (this.#tail.length > 2 * this.#budget) this.#tail = this.#tail.slice(-this.#budget);
  }

  get text(): string {
    return this.followedBy('');
  }

  /** Returns the text that would result from adding `rest`, which is not added. */
  followedBy(rest: string): string {
    const [head, length] = [this.#head + rest, this.#length + rest.length];
    return length <= this.#budget ? head : joinEnds(head, this.#tail + rest, length, this.#budget);
  }
}

const lengthOf = (content: InputBlock[]): number =>
  content.reduce((sum, block) => sum + (block.type === 'text' ? block.text.length : 0), 0);

/** Content that is over budget becomes one cut text, followed by its images. */
export function cutContent(content: InputBlock[], budget: number): InputBlock[] {
  if (lengthOf(content) <= budget) return content;
  const text = cut(textOf(content, '\n'), budget);
  const images = content.filter((block) => block.type === 'image');
  return isBlank(text) ? images : [textBlock(text), ...images];
}

/** Cuts the results of one reply to their joint budget. Short ones stay whole, and the long ones share the rest. */
export function cutResults(results: ToolResultBlock[]): ToolResultBlock[] {
  const lengths = results.map((result) => lengthOf(result.content)).sort((a, b) => a - b);
  let left = REPLY_BUDGET;
  for (const [i, length] of lengths.entries()) {
    const share = Math.floor(left / (lengths.length - i));
    if (length > share) return results.map((result) => ({ ...result, content: cutContent(result.content, share) }));
    left -= length;
  }
  return results;
}
