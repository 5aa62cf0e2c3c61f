import fc from 'fast-check';
import stringWidth from 'string-width';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { LineEditor } from '../../../src/client/terminal/line-editor.ts';
import { Screen } from '../../../src/client/terminal/screen.ts';
import { wrap } from '../../../src/client/terminal/text.ts';
import { Terminal } from './terminal.ts';

const MODEL = { id: 'model', colour: 'plain', gutter: '' } as const;
const LEFT = '\x1b[D';
const paste = (text) => `\x1b[200~${text}\x1b[201~`;

beforeEach(() => void vi.stubEnv('TERM', 'xterm'));

function open(columns = 20, rows = 12) {
  const terminal = new Terminal(columns, rows);
  const screen = new Screen(terminal.stdout);
  const lines = [];
  const editor = new LineEditor(terminal.stdin, screen, {
    line: (text) => lines.push(text),
    ctrlC: vi.fn(),
    end: vi.fn(),
  });
  screen.setStatus('running', 'dim');
  return { terminal, screen, editor, lines };
}

function piped(pieces) {
  let written = '';
  const screen = new Screen({ write: (text) => (written += text), on: vi.fn(), off: vi.fn() });
  for (const piece of pieces) screen.stream(MODEL, piece);
  screen.close();
  return written;
}

describe('typing', () => {
  test('a wrapped draft of wide characters, and its cursor, stay put while output streams past', async () => {
    const { terminal, screen, lines } = open();
    terminal.type(`${'漢字'.repeat(6)}end${LEFT.repeat(4)}`);
    for (const piece of 'The quick brown fox jumps over the lazy dog'.match(/.{1,3}/g)) {
      screen.stream(MODEL, piece);
      await terminal.drawn();
    }
    expect(terminal.text.split('\n')).toEqual([
      ...['The quick brown', 'fox jumps over the', 'lazy dog', '', 'running'],
      ...['> 漢字漢字漢字漢字', '  漢字漢字end'],
    ]);
    expect(terminal.beforeCursor).toBe('  漢字漢');
    terminal.type('!\r');
    expect(await terminal.drawn()).toMatch(/running\n>$/);
    expect(lines).toEqual(['漢字漢字漢字漢字漢字漢!字end']);
  });

  test('a notice in mid-sentence splits no word', async () => {
    const { terminal, screen } = open();
    screen.stream(MODEL, 'unbro');
    screen.say('notice');
    screen.stream(MODEL, 'ken');
    expect(await terminal.drawn()).toMatch(/^notice\nunbroken\n/);
  });

  test('a paste is one draft, sent only at Enter, and the history brings it back', async () => {
    const { terminal, lines } = open();
    terminal.type(`see ${paste('a\r\n\t/stop\rb\x03\n')}`);
    expect(await terminal.drawn()).toBe('\nrunning\n> see a\n      /stop\n  b␃');
    expect(lines).toEqual([]);
    terminal.type('\r\x1b[A\x1b\rmore\r');
    await terminal.drawn();
    expect(lines).toEqual(['see a\n\t/stop\nb\x03\n', 'see a\n\t/stop\nb\x03\n\nmore']);
  });

  test('a draft that is taller than the window shows the rows by the cursor, and leaves nothing behind', async () => {
    const { terminal, screen, editor } = open();
    terminal.type(paste(Array.from({ length: 50 }, (_, i) => `row ${i}`).join('\n')));
    expect(await terminal.drawn()).toBe('\nrunning\n  row 46\n  row 47\n  row 48\n  row 49');
    screen.say('output');
    editor.close();
    expect(await terminal.drawn()).toBe('output');
  });

  test('narrowing the window neither repeats nor erases a row', async () => {
    const { terminal, screen } = open(40);
    screen.say('kept');
    screen.stream(MODEL, 'one two three four five six');
    terminal.type('hi');
    await terminal.drawn();
    terminal.resize(16);
    expect(await terminal.drawn()).toBe('kept\none two three\nfour five six\n\nrunning\n> hi');
  });

  test('closing gives the terminal back as it was', async () => {
    const { terminal, editor } = open();
    await terminal.drawn();
    expect([terminal.stdin.isRaw, terminal.emulator.modes.bracketedPasteMode]).toEqual([true, true]);
    editor.close();
    await terminal.drawn();
    expect(terminal.stdin.isRaw).toBe(false);
    expect(terminal.emulator.modes).toEqual(new Terminal().emulator.modes);
  });
});

describe("others' text", () => {
  const codes = ['\x1b[2J', '\x1b]0;title\x07', '\x9b1A', '\b', '\r', '\n', '\r\n', '\x7f', '\u202e', '\t', '🙂', 'a '];
  const text = fc.array(fc.constantFrom(...codes)).map((parts) => parts.join(''));

  test('escape codes are shown, not obeyed, in output, notices and the status', async () => {
    const { terminal, screen } = open(60);
    const titled = vi.fn();
    terminal.emulator.onTitleChange(titled);
    screen.say('safe\rrm \x1b[8mhidden');
    for (const piece of ['\x1b', '[2', 'J\x1b', ']0;title\x07 \x9b']) screen.stream(MODEL, piece);
    screen.setStatus('\x1b[H\u202e', 'dim');
    expect(await terminal.drawn()).toBe('safe␍rm ␛[8mhidden\n␛[2J␛]0;title␇ <U+009B>\n\n␛[H<U+202E>\n>');
    expect(titled).not.toHaveBeenCalled();
  });

  test('wherever a stream is split, the output is the same and holds no control character', () => {
    const property = fc.property(text, (whole) => {
      expect(piped(whole.split(''))).toBe(piped([whole]));
      expect(piped([whole]).replace(/[\n\t]/g, '')).not.toMatch(/[\p{Cc}\u202e]/u);
    });
    fc.assert(property, { seed: 1 });
  });

  test('the rows of a line fit, split no character, and join up to the line', () => {
    const line = fc.array(fc.constantFrom('word', ' ', '漢', '👩‍👩‍👧', 'e\u0301', '🇯🇵'), { size: 'medium' });
    const property = fc.property(line, fc.integer({ min: 4, max: 30 }), (parts, columns) => {
      const rows = wrap(parts.join(''), columns);
      expect(rows.join('')).toBe(parts.join(''));
      expect(rows.filter((row) => stringWidth(row) > columns || !row.isWellFormed() || /^\p{M}/u.test(row))).toEqual(
        [],
      );
    });
    fc.assert(property, { seed: 1 });
  });
});
