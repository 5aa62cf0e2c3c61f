// Makes text safe for a terminal, and fits it into rows.
import stringWidth from 'string-width';

/** How much is shown of a text that is only being named. */
export const SUMMARY_COLUMNS = 160;

/** Every control character but tab and newline, and the marks that make text read in another order. */
const CONTROL_CODES = /(?![\t\n])[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/**
 * Shows each character that a terminal would obey as a symbol, such as ␛. Someone who approves a command
 * sees that the character is there, and since no sequence is parsed, it makes no difference where a stream splits one.
 */
export const escapeControlCodes = (text: string): string =>
  text.replace(CONTROL_CODES, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : `<U+${code.toString(16).toUpperCase().padStart(4, '0')}>`;
  });

/** A file's name may hold a line break, which must not start a line of its own. */
export const escapeName = (name: string): string => name.replaceAll('\n', '␊');

let graphemes: Intl.Segmenter | undefined;

/** The length of the longest start of a line that fits, which is never 0 for a line that is not empty. */
function fittingLength(line: string, columns: number): number {
  if (/^[ -~]*$/.test(line.slice(0, columns + 1))) return Math.min(line.length, columns);
  graphemes ??= new Intl.Segmenter();
  // Segmenting takes time in proportion to all that it is given, and no sensible row is longer than this.
  const start = line.slice(0, columns * 16);
  let width = 0;
  for (const { segment, index } of graphemes.segment(start)) {
    width += stringWidth(segment);
    if (width > columns && index > 0) return index;
  }
  return start.length;
}

/** Cuts a line into rows, after a space where there is one. Joined, the rows are the line again. */
export function wrap(line: string, columns: number): string[] {
  const rows: string[] = [];
  let rest = line;
  do {
    const fits = fittingLength(rest, columns);
    const end = fits < rest.length ? rest.lastIndexOf(' ', fits - 1) + 1 || fits : fits;
    rows.push(rest.slice(0, end));
    rest = rest.slice(end);
  } while (rest);
  return rows;
}

/** A text as a single row, with an ellipsis if that loses some of it. */
export function clip(text: string, columns: number): string {
  const line = text.replace(/\s+/g, ' ').trim();
  return fittingLength(line, columns) === line.length ? line : `${line.slice(0, fittingLength(line, columns - 1))}…`;
}

/** A tab's width depends on where it falls, so a row that is measured has none. */
export const expandTabs = (text: string): string => text.replaceAll('\t', '    ');

/** What has been typed and not yet sent. */
export interface Draft {
  text: string;
  cursor: number;
}

const PROMPT = '> ';
const INDENT = '  ';

const printable = (text: string) => expandTabs(escapeControlCodes(text));

/** At most `height` rows of a draft, and the place of the cursor among them. */
export function layOutDraft({ text, cursor }: Draft, columns: number, height: number) {
  const rows: string[] = [];
  const place = { row: 0, column: 0 };
  let toCursor = printable(text.slice(0, cursor)).length;
  for (const line of printable(text).split('\n')) {
    for (const part of wrap(line, columns - PROMPT.length)) {
      if (toCursor >= 0) place.row = rows.length;
      if (toCursor >= 0 && toCursor <= part.length) place.column = PROMPT.length + stringWidth(part.slice(0, toCursor));
      rows.push((rows.length ? INDENT : PROMPT) + part);
      toCursor -= part.length;
    }
    toCursor -= '\n'.length;
  }
  const top = Math.max(place.row - height + 1, 0);
  return { rows: rows.slice(top, top + height), row: place.row - top, column: place.column };
}
