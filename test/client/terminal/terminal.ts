// A terminal emulator that stands in for `process`, so that tests see the screen as a person would.
import { EventEmitter } from 'node:events';
import { PassThrough, Writable } from 'node:stream';
import xterm from '@xterm/headless';
import { Watch } from '../../support/gate.ts';

export class Terminal extends EventEmitter {
  readonly emulator: xterm.Terminal;
  readonly stdin = Object.assign(new PassThrough(), {
    isTTY: true,
    isRaw: false,
    setRawMode: (isRaw) => Object.assign(this.stdin, { isRaw }),
  });
  readonly stdout;
  readonly #watch = new Watch();

  constructor(columns = 80, rows = 24) {
    super();
    this.emulator = new xterm.Terminal({ cols: columns, rows, convertEol: true, allowProposedApi: true });
    const write = (chunk, _encoding, done) => {
      this.emulator.write(chunk, () => this.#watch.changed());
      done();
    };
    this.stdout = Object.assign(new Writable({ write }), { isTTY: true, columns, rows, hasColors: () => true });
  }

  /** Every row, those that have scrolled away included, down to the last that is not blank. */
  get text(): string {
    const buffer = this.emulator.buffer.active;
    const rows = Array.from({ length: buffer.length }, (_, y) => buffer.getLine(y).translateToString().trimEnd());
    return rows.join('\n').trimEnd();
  }

  /** The cursor's row, as far as the cursor. */
  get beforeCursor(): string {
    const buffer = this.emulator.buffer.active;
    return buffer.getLine(buffer.baseY + buffer.cursorY).translateToString(false, 0, buffer.cursorX);
  }

  type(keys: string): void {
    this.stdin.write(keys);
  }

  resize(columns: number): void {
    this.emulator.resize(columns, this.stdout.rows);
    Object.assign(this.stdout, { columns }).emit('resize');
  }

  /** Waits until all that is due has been drawn. */
  async drawn(): Promise<string> {
    await new Promise(setImmediate);
    await new Promise(setImmediate);
    await new Promise<void>((resolve) => this.emulator.write('', resolve));
    return this.text;
  }

  async shows(wanted: string | RegExp): Promise<void> {
    const found = () => (typeof wanted === 'string' ? this.text.includes(wanted) : wanted.test(this.text));
    await this.#watch.until(String(wanted), found).catch((cause) => {
      throw new Error(`The screen never showed ${wanted}:\n${this.text}`, { cause });
    });
  }
}
