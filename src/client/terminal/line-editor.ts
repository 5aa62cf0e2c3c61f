import { createInterface, emitKeypressEvents, type Interface, type Key } from 'node:readline';
import { PassThrough, Writable } from 'node:stream';
import type { ReadStream } from 'node:tty';
import type { Screen } from './screen.ts';

/** A keyboard or a pipe. */
export type Keyboard = NodeJS.ReadableStream & Partial<Pick<ReadStream, 'isTTY' | 'setRawMode'>>;

interface Handlers {
  line(text: string): void;
  ctrlC(): void;
  end(): void;
}

/** Readline would send the draft at a newline, so a code point that is never text stands in for one. */
const NEWLINE = '\ufdd0';
const withNewlines = (line: string) => line.replaceAll(NEWLINE, '\n');

/** Reads lines from a keyboard. Readline does the editing and keeps the history, unseen; the screen draws the draft. */
export class LineEditor {
  readonly #keyboard: Keyboard;
  readonly #screen: Screen;
  readonly #handlers: Handlers;
  readonly #readline: Interface;
  #pasted: string | undefined;
  #closed = false;

  constructor(keyboard: Keyboard, screen: Screen, handlers: Handlers) {
    this.#keyboard = keyboard;
    this.#screen = screen;
    this.#handlers = handlers;
    const unseen = new Writable({ write: (_chunk, _encoding, done) => done() });
    this.#readline = createInterface({ input: new PassThrough(), output: unseen, terminal: true, historySize: 1000 })
      .on('line', (line) => handlers.line(withNewlines(line)))
      .on('SIGTSTP', () => this.#suspend())
      .on('close', () => {
        this.#closed = true;
        handlers.end();
      });
    emitKeypressEvents(keyboard);
    keyboard.on('keypress', this.#press).once('end', handlers.end).resume();
    this.#takeKeyboard(true);
  }

  get isEmpty(): boolean {
    return this.#readline.line === '';
  }

  clear(): void {
    this.#readline.write(null, { ctrl: true, name: 'e' });
    this.#readline.write(null, { ctrl: true, name: 'u' });
  }

  close(): void {
    this.#readline.close();
    this.#keyboard.off('keypress', this.#press).pause();
    this.#takeKeyboard(false);
  }

  readonly #press = (text: string | undefined, key: Key): void => {
    if (key.ctrl && key.name === 'c' && this.#pasted === undefined) this.#handlers.ctrlC();
    else if (this.#closed) return;
    else if (key.name === 'paste-start') this.#pasted = '';
    else if (key.name === 'paste-end') this.#endPaste();
    else if (this.#pasted !== undefined) this.#pasted += key.sequence;
    else if (key.meta && key.name === 'return') this.#readline.write(NEWLINE);
    else if (key.ctrl && key.name === 'l') this.#screen.clear();
    else this.#readline.write(text ?? '', key);
    if (this.#pasted === undefined) this.#show();
  };

  /** A paste joins the draft whole, so none of its lines is sent, or run as a command, before Enter. */
  #endPaste(): void {
    this.#readline.write((this.#pasted ?? '').replace(/\r\n?|[\n\u2028\u2029]/g, NEWLINE));
    this.#pasted = undefined;
  }

  #show(): void {
    this.#screen.setDraft({ text: withNewlines(this.#readline.line), cursor: this.#readline.cursor });
  }

  #takeKeyboard(take: boolean): void {
    this.#keyboard.setRawMode?.(take);
    this.#screen.markPastes(take);
    if (take) this.#show();
    else this.#screen.release();
  }

  #suspend(): void {
    if (process.platform === 'win32') return;
    this.#takeKeyboard(false);
    // The signal goes to the whole group, as the terminal's would, so that a launcher such as npx stops too.
    // The call returns when the shell lets us go on.
    process.kill(0, 'SIGTSTP');
    this.#takeKeyboard(true);
  }
}
