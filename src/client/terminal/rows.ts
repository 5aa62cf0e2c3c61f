import stringWidth from 'string-width';

/** How much is shown of a text that is only being named. */
export const SUMMARY_COLUMNS = 160;

let graphemes: Intl.Segmenter | undefined;

/** The length of the longest start of a line that fits. It is never 0 for a line that is not empty. */
function fitting(line: string, columns: number): number {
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

/** Cuts a line into rows, after a space where there is one. Joined, they are the line again. */
export function wrap(line: string, columns: number): string[] {
  const rows: string[] = [];
  let rest = line;
  do {
    const fits = fitting(rest, columns);
    const end = fits < rest.length ? rest.lastIndexOf(' ', fits - 1) + 1 || fits : fits;
    rows.push(rest.slice(0, end));
    rest = rest.slice(end);
  } while (rest);
  return rows;
}

/** A text as a single row, with an ellipsis if that loses some of it. */
export function clip(text: string, columns: number): string {
  const line = text.replace(/\s+/g, ' ').trim();
  return fitting(line, columns) === line.length ? line : `${line.slice(0, fitting(line, columns - 1))}…`;
}

/** A tab's width depends on where it falls, so a row that is measured has none. */
export const untabbed = (text: string): string => text.replaceAll('\t', '    ');
