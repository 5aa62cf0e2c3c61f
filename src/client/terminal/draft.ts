import stringWidth from 'string-width';
import { harmless } from './harmless.ts';
import { untabbed, wrap } from './rows.ts';

/** What has been typed and not yet sent. */
export interface Draft {
  text: string;
  cursor: number;
}

const PROMPT = '> ';
const INDENT = '  ';

const shown = (text: string) => untabbed(harmless(text));

/** At most `height` rows of a draft, and the place of the cursor among them. */
export function layOut({ text, cursor }: Draft, columns: number, height: number) {
  const rows: string[] = [];
  const place = { row: 0, column: 0 };
  let toCursor = shown(text.slice(0, cursor)).length;
  for (const line of shown(text).split('\n')) {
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
