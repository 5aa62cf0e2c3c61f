// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control codes are this file's subject
import { HeadAndTail, RESULT_BUDGET } from './budget.ts';
import { SecretMask, type Secrets } from './secret-mask.ts';

/** What the cursor can reach. A longer line is kept whole, but what came before its last part can no longer change. */
const ROWS = 100;
const COLUMNS = 2000;
/** A move past a row's end makes spaces, and a few bytes must not make many. */
const MAX_INDENT = 200;

/** A carriage return that ends no line, a backspace, and the sequences that move the cursor or erase. */
const CONTROL = /(\r(?!\n)|\x08|\x1b\[\d{0,9}[A-GJK])/;
/** All other escape sequences, such as those for colours, titles and links. */
const DECORATION = /\x1b(?!\[\d{0,9}[A-GJK])(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-Z\\^-~])/g;
/** An escape sequence that the next chunk may complete. */
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|\][^\x07\x1b\n]*\x1b?|[ -/]*)$/;
const MAX_SEQUENCE = 1000;

/** Collects a stream of output as a terminal would have shown it, in bounded memory and within a budget. */
export class Terminal {
  /** What has scrolled out of reach. Dropping a control code can join a secret's parts, so that is masked first. */
  readonly #scrolled: HeadAndTail;
  readonly #mask: SecretMask;
  #rows = [''];
  #row = 0;
  #column = 0;
  #unfinished = '';

  /** By default there is space left for a line of the server's, since a second cut would hide the first. */
  constructor(secrets: Secrets, budget = RESULT_BUDGET - 500) {
    this.#scrolled = new HeadAndTail(budget);
    this.#mask = new SecretMask(secrets, (text) => this.#scrolled.add(text));
  }

  add(chunk: string): void {
    const text = this.#unfinished + chunk;
    const sequence = UNFINISHED.exec(text.slice(-MAX_SEQUENCE))?.[0] ?? '';
    const plain = text.slice(0, text.length - sequence.length).replace(DECORATION, '');
    // A last CR may be half of a CRLF.
    const end = plain.length - Number(plain.endsWith('\r'));
    this.#unfinished = plain.slice(end) + sequence;
    for (const [i, part] of plain.slice(0, end).split(CONTROL).entries()) {
      if (i % 2 === 1) this.#obey(part);
      else if (part) this.#print(part);
    }
  }

  /** Adds text as it is, after all the output, wherever the cursor was. */
  append(text: string): void {
    this.#mask.write(this.#screen + text);
    [this.#rows, this.#row, this.#column] = [[''], 0, 0];
  }

  get text(): string {
    return this.#scrolled.followedBy(this.#mask.preview(this.#screen)).toWellFormed();
  }

  /** The rows, without the empty ones below the cursor. */
  get #screen(): string {
    return this.#rows.slice(0, Math.max(this.#row, this.#rows.findLastIndex(Boolean)) + 1).join('\n');
  }

  #print(text: string): void {
    const lastRows = startOfLastLines(text, ROWS);
    for (let at = 0; ; ) {
      // Most output is plain lines, and those that would only scroll past need not be drawn.
      if (at < lastRows && this.#isOnNewRow) {
        this.append(text.slice(at, lastRows));
        at = lastRows;
      }
      const end = text.indexOf('\n', at);
      if (end < 0) return this.#write(text.slice(at));
      this.#write(text.slice(at, end));
      this.#lineFeed();
      at = end + 1;
    }
  }

  get #isOnNewRow(): boolean {
    return this.#column === 0 && this.#row === this.#rows.length - 1 && this.#rows[this.#row] === '';
  }

  /** The CR of a CRLF stays at the end of its row. */
  #write(line: string): void {
    const text = line.endsWith('\r') ? line.slice(0, -1) : line;
    const old = this.#rows[this.#row] ?? '';
    const after = this.#column + text.length;
    const row = text ? old.slice(0, this.#column).padEnd(this.#column) + text + old.slice(after) : old;
    this.#rows[this.#row] = text === line || row.endsWith('\r') ? row : `${row}\r`;
    this.#column = after;
    if (after > COLUMNS) this.append('');
  }

  #lineFeed(): void {
    this.#column = 0;
    if (++this.#row === this.#rows.length) this.#rows.push('');
    if (this.#row < 2 * ROWS) return;
    this.#mask.write(`${this.#rows.splice(0, ROWS).join('\n')}\n`);
    this.#row -= ROWS;
  }

  #obey(control: string): void {
    const [row, column, number] = [this.#row, this.#column, Number(control.slice(2, -1))];
    const count = number || 1;
    switch (control.at(-1)) {
      case '\r':
        return this.#moveTo(row, 0);
      case '\b':
      case 'D':
        return this.#moveTo(row, column - count);
      case 'C':
        return this.#moveTo(row, column + count);
      case 'G':
        return this.#moveTo(row, count - 1);
      case 'A':
        return this.#moveTo(row - count, column);
      case 'B':
        return this.#moveTo(row + count, column);
      case 'F':
        return this.#moveTo(row - count, 0);
      case 'E':
        return this.#moveTo(row + count, 0);
      case 'K':
        return this.#eraseInRow(number);
      default:
        // J erases from the cursor down. Its other forms clear the screen, whose text is worth keeping.
        if (number !== 0) return;
        this.#eraseInRow(0);
        this.#rows.length = row + 1;
    }
  }

  #moveTo(row: number, column: number): void {
    this.#row = Math.max(0, Math.min(row, this.#rows.length - 1));
    this.#column = Math.max(0, Math.min(column, Math.max(this.#rows[this.#row]?.length ?? 0, MAX_INDENT)));
  }

  /** Mode 0 erases from the cursor on, 1 up to the cursor, and 2 all of the row. */
  #eraseInRow(mode: number): void {
    const old = this.#rows[this.#row] ?? '';
    if (mode === 0) this.#rows[this.#row] = old.slice(0, this.#column);
    else this.#rows[this.#row] = mode === 1 ? old.slice(this.#column + 1).padStart(old.length) : '';
  }
}

function startOfLastLines(text: string, count: number): number {
  let end = text.length;
  for (let i = 0; i < count && end > 0; i++) end = text.lastIndexOf('\n', end - 1);
  return end > 0 ? end + 1 : 0;
}
