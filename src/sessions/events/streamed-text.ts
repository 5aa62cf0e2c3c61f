import type { Span } from '../../db/schema.ts';
/** The text of the reply being written. It is kept in pieces, since joining at each delta would take quadratic time. */
export class StreamedText {
  readonly reply: Omit<Span, 'from' | 'to'>;
  readonly #pieces: string[] = [];
  length = 0;
  /** How much of it had been written at the last event. */
  logged = 0;

  constructor(reply: StreamedText['reply']) {
    this.reply = reply;
  }

  add(text: string): void {
    this.#pieces.push(text);
    this.length += text.length;
  }

  /** The text from an offset to the end. It walks backwards, because viewers are nearly always near the end. */
  from(offset: number): string {
    let index = this.#pieces.length;
    let start = this.length;
    while (start > offset) start -= this.#pieces[--index]?.length ?? 0;
    return this.#pieces
      .slice(index)
      .join('')
      .slice(offset - start);
  }
}
