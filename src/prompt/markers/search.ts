import { plain, readingsOf } from './readings.ts';

export interface Match {
  start: number;
  end: number;
}

const ASCII = 128;
const PLAIN_ASCII = Array.from({ length: ASCII }, (_, code) => plain(String.fromCharCode(code)));

/** A mask of all ones for an ASCII character that may lie between letters, since it leaves every partial match as it is. */
const KEEPS = Int32Array.from(PLAIN_ASCII, (character) => (/[a-z\d]/.test(character) ? 0 : -1));

/** A shorter text is read sooner than a pattern for its openings is compiled. */
const LONG_TEXT = 2 ** 16;
const OPENING_LETTERS = 4;
/** The loop reads this much after each search for an opening, since most text that is not ASCII has one everywhere. */
const MIN_STRETCH = 256;
const NOT_ASCII = '[^\\0-\\x7f]';

/** A pattern for the ASCII characters whose entry in a table has this bit. */
function anyOf(table: Int32Array, bit: number): string {
  const escaped = (code: number) => `\\x${code.toString(16).padStart(2, '0')}`;
  return `[${Array.from(table, (bits, code) => (bits & bit ? escaped(code) : '')).join('')}]`;
}

const GAP = anyOf(KEEPS, 1);

/** A pattern for a phrase's first letters in ASCII. It gives up, and matches, at any other character or at a long gap. */
function openingOf(places: Int32Array, last: number): RegExp {
  const bits = Array.from({ length: OPENING_LETTERS }, (_, place) => 1 << place).filter((bit) => bit <= last);
  const [first, ...others] = bits.map((bit) => anyOf(places, bit));
  const rest = others.reduceRight((after, letter) => `${GAP}{0,8}(?:${NOT_ASCII}|${letter}${after}|${GAP}{9})`, '');
  return new RegExp(`${NOT_ASCII}|${first}${rest}`, 'g');
}

/**
 * Finds up to 30 letters and digits, however they are spelled and whatever gaps part them, in linear time. This is the
 * shift-and algorithm: bit N of a state says that the text so far can end in the phrase's first N + 1 letters.
 */
export class Phrase {
  /** For each ASCII character, the places in the phrase that it can fill. */
  readonly #places: Int32Array;
  readonly #last: number;
  /** Finds the next place where a match can begin, several times faster than the loop does. */
  #opening: RegExp | undefined;

  constructor(phrase: string) {
    const letters = [...plain(phrase).replace(/[^a-z\d]/g, '')];
    const places = new Map<string, number>();
    for (const [i, letter] of letters.entries()) places.set(letter, (places.get(letter) ?? 0) | (1 << i));
    this.#places = new Int32Array(PLAIN_ASCII.map((character) => places.get(character) ?? 0));
    this.#last = 1 << (letters.length - 1);
  }

  /** Every occurrence, in order and without overlaps. */
  findAll(text: string): Match[] {
    const matches: Match[] = [];
    for (let end = this.#nextEnd(text, 0); end >= 0; end = this.#nextEnd(text, end)) {
      matches.push({ start: this.#startOf(text, end), end });
    }
    return matches;
  }

  #nextEnd(text: string, from: number): number {
    const places = this.#places;
    const last = this.#last;
    let state = 0;
    let nextSkip = text.length < LONG_TEXT ? text.length : from;
    for (let i = from; i < text.length; i++) {
      if (state === 0 && i >= nextSkip) {
        this.#opening ??= openingOf(places, last);
        this.#opening.lastIndex = i;
        i = this.#opening.exec(text)?.index ?? text.length;
        if (i === text.length) break;
        nextSkip = i + MIN_STRETCH;
      }
      const unit = text.charCodeAt(i);
      if (unit < ASCII) {
        state = (((state << 1) | 1) & (places[unit] ?? 0)) | (state & (KEEPS[unit] ?? 0));
      } else {
        const codePoint = text.codePointAt(i) ?? unit;
        if (codePoint > 0xffff) i++;
        state = this.#forwards(state, readingsOf(codePoint));
      }
      if (state & last) return i + 1;
    }
    return -1;
  }

  /** The same search from right to left, which stops inside the range that `#nextEnd` has just read. */
  #startOf(text: string, end: number): number {
    let start = end;
    for (let state = 0; !(state & 1) && start > 0; ) {
      start -= (text.codePointAt(start - 2) ?? 0) > 0xffff ? 2 : 1;
      const codePoint = text.codePointAt(start) ?? 0;
      const readings = codePoint < ASCII ? [KEEPS[codePoint] ? '' : text.charAt(start)] : readingsOf(codePoint);
      state = this.#backwards(state, readings);
    }
    return start;
  }

  // A match may be complete in the middle of a long reading, so both directions keep their final bit.

  #forwards(state: number, readings: readonly string[]): number {
    let any = 0;
    for (const reading of readings) {
      let next = state;
      for (let i = 0; i < reading.length; i++) {
        next = (((next << 1) | 1) & (this.#places[reading.charCodeAt(i)] ?? 0)) | (next & this.#last);
      }
      any |= next;
    }
    return any;
  }

  #backwards(state: number, readings: readonly string[]): number {
    let any = 0;
    for (const reading of readings) {
      let next = state;
      for (let i = reading.length - 1; i >= 0; i--) {
        next = (((next >> 1) | this.#last) & (this.#places[reading.charCodeAt(i)] ?? 0)) | (next & 1);
      }
      any |= next;
    }
    return any;
  }
}
