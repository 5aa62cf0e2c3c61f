import type { WriteStream } from 'node:tty';
import stringWidth from 'string-width';
import { clip, type Draft, escapeControlCodes, expandTabs, layOutDraft, wrap } from './text.ts';

/** A terminal, a pipe or a file. */
export type Output = NodeJS.WritableStream & Partial<Pick<WriteStream, 'isTTY' | 'columns' | 'rows' | 'hasColors'>>;

const COLOURS = { plain: '', bold: '1', dim: '2', red: '31', green: '32', yellow: '33', cyan: '36' };
export type Colour = keyof typeof COLOURS;

/** Whose text is streaming, and how it is drawn. */
interface TextSource {
  id: string;
  colour: Colour;
  gutter: string;
}

const ERASE_DOWN = '\x1b[J';
const up = (rows: number) => (rows > 0 ? `\x1b[${rows}A` : '');
const toColumn = (column: number) => `\x1b[${column + 1}G`;
/** A terminal may count a character wider than we do. With its wrapping off, our count of rows is still right. */
const unwrapped = (text: string) => `\x1b[?7l${text}\x1b[?7h`;

/**
 * The only writer of the chat's output, so all control codes are escaped here. Finished lines scroll away as usual.
 * Below them a terminal has a footer that is drawn again and again: the unfinished row, the status and the draft.
 */
export class Screen {
  readonly isTerminal: boolean;
  readonly #out: Output;
  readonly #coloured: boolean;
  #finished = '';
  #open: { source: TextSource; text: string; afterReturn: boolean } | undefined;
  #status: { text: string; colour: Colour } = { text: '', colour: 'dim' };
  #draft: Draft | undefined;
  /** The widths of the footer's rows, as far as the cursor. */
  #drawn: number[] = [];
  #pendingDraw: NodeJS.Immediate | undefined;

  constructor(out: Output) {
    this.#out = out;
    this.isTerminal = out.isTTY === true && process.env.TERM !== 'dumb';
    this.#coloured = this.isTerminal && out.hasColors?.() === true;
    out.on('resize', this.#resized);
  }

  /** Adds whole lines above any row that is still streaming, so that they never split a word. */
  say(text: string, colour: Colour = 'plain', gutter = ''): void {
    const indent = ' '.repeat(gutter.length);
    const rows = text.split('\n').flatMap((line) => this.#wrap(escapeControlCodes(line), gutter));
    for (const [index, row] of rows.entries()) this.#finish((index ? indent : gutter) + row, colour);
    this.#redraw();
  }

  /** Adds an address on one line, however long, so that it can be clicked and copied. */
  link(url: string): void {
    this.#finish(escapeControlCodes(url), 'cyan');
    this.#redraw();
  }

  /** Adds a piece of streamed text. A carriage return, as in a progress bar, starts a new line. */
  stream(source: TextSource, piece: string): void {
    if (this.#open?.source.id !== source.id) this.endStream();
    const { text = '', afterReturn = false } = this.#open ?? {};
    const added = (afterReturn ? piece.replace(/^\n/, '') : piece).replace(/\r\n?/g, '\n');
    const [first, ...others] = escapeControlCodes(added).split('\n');
    const rows = [text + first, ...others].flatMap((line) => this.#wrap(line, source.gutter));
    this.#open = { source, text: rows.pop() ?? '', afterReturn: piece ? piece.endsWith('\r') : afterReturn };
    for (const row of rows) this.#finish(source.gutter + row, source.colour);
    this.#redraw();
  }

  endStream(): void {
    if (this.#open?.text) this.#finish(this.#open.source.gutter + this.#open.text, this.#open.source.colour);
    this.#open = undefined;
    this.#redraw();
  }

  setStatus(text: string, colour: Colour): void {
    this.#status = { text, colour };
    this.#redraw();
  }

  /** With no draft there is no prompt and no status. */
  setDraft(draft: Draft | undefined): void {
    this.#draft = draft;
    this.#redraw();
  }

  /** Asks the terminal to mark the start and the end of pasted text. */
  markPastes(on: boolean): void {
    this.#out.write(on ? '\x1b[?2004h' : '\x1b[?2004l');
  }

  clear(): void {
    this.#out.write(`\x1b[H${ERASE_DOWN}`);
    this.#drawn = [];
    this.#redraw();
  }

  /** Writes all that is buffered, and leaves the cursor on an empty row for the shell. */
  release(): void {
    this.endStream();
    this.#draft = undefined;
    this.#draw();
  }

  close(): void {
    this.#out.off('resize', this.#resized);
    this.release();
  }

  /** The last column is left empty, because terminals disagree on where the cursor is once it is filled. */
  get #columns(): number {
    return Math.max((this.#out.columns || 80) - 1, 8);
  }

  #wrap(line: string, gutter: string): string[] {
    return this.isTerminal ? wrap(expandTabs(line), this.#columns - gutter.length) : [line];
  }

  #paint(text: string, colour: Colour): string {
    return this.#coloured && COLOURS[colour] ? `\x1b[${COLOURS[colour]}m${text}\x1b[m` : text;
  }

  #finish(row: string, colour: Colour): void {
    this.#finished += `${this.#paint(row, colour)}\n`;
  }

  readonly #resized = (): void => {
    if (this.#open) this.stream(this.#open.source, '');
    this.#redraw();
  };

  /** A burst of events or keys is drawn once. */
  readonly #redraw = (): void => {
    this.#pendingDraw ??= setImmediate(() => this.#draw());
  };

  #draw(): void {
    clearImmediate(this.#pendingDraw);
    this.#pendingDraw = undefined;
    const text = this.isTerminal ? this.#eraseFooter() + this.#finished + this.#drawFooter() : this.#finished;
    this.#finished = '';
    if (text) this.#out.write(text);
  }

  #eraseFooter(): string {
    // If the window has been narrowed, the terminal has folded the rows that no longer fit.
    const rows = this.#drawn.reduce((sum, width) => sum + (Math.ceil(width / (this.#columns + 1)) || 1), 0);
    return `\r${up(rows - 1)}${ERASE_DOWN}`;
  }

  #drawFooter(): string {
    const rows: { text: string; colour: Colour }[] = [];
    const open = this.#open;
    if (open?.text) rows.push({ text: open.source.gutter + open.text, colour: open.source.colour });
    let cursor = { row: 0, column: stringWidth(rows[0]?.text ?? '') };
    if (this.#draft) {
      const status = clip(escapeControlCodes(this.#status.text), this.#columns);
      rows.push({ text: '', colour: 'plain' }, { ...this.#status, text: status });
      // The footer must fit the window: a row that has scrolled off cannot be erased.
      const draft = layOutDraft(this.#draft, this.#columns, Math.max(Math.floor((this.#out.rows || 24) / 3), 1));
      cursor = { row: rows.length + draft.row, column: draft.column };
      rows.push(...draft.rows.map((text) => ({ text, colour: 'plain' as const })));
    }
    this.#drawn = [...rows.slice(0, cursor.row).map(({ text }) => stringWidth(text)), cursor.column];
    const painted = rows.map(({ text, colour }) => this.#paint(text, colour)).join('\n');
    return unwrapped(painted) + up(rows.length - 1 - cursor.row) + toColumn(cursor.column);
  }
}
