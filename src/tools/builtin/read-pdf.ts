import { MAX_PDF_BYTES, type Parsed, parsePdf, type Reader, unreadable } from '../../content/pdf/parse.ts';
import type { OpenFile } from '../../workspace/file.ts';
import { RESULT_BUDGET } from '../budget.ts';

/** What the pages may take of a result, so that the notes after them are never cut. */
const MAX_LENGTH = RESULT_BUDGET - 1000;
const MAX_PAGES = 200;

/** Returns as many whole pages of `view_range` as fit in a result. */
export async function readPdf({ handle, stats }: OpenFile, view_range: number[] | undefined, reader: Reader) {
  if (stats.size > MAX_PDF_BYTES)
    throw unreadable(`it has over ${MAX_PDF_BYTES} bytes. Try a program such as pdftotext`);
  const [start = 1, end = 0] = view_range ?? [];
  const first = Math.max(1, start);
  const wanted = end > 0 ? end : Number.POSITIVE_INFINITY;
  if (wanted < first) throw new Error('For a PDF, view_range is [first_page, last_page].');
  const range = { first, last: Math.min(wanted, first + MAX_PAGES - 1), maxLength: MAX_LENGTH };
  const parsed = await parsePdf(() => handle.readFile(), range, reader);
  const { pageCount, failure } = parsed;
  if (first > pageCount) throw new Error(`The PDF ends at page ${pageCount}. Its view_range counts pages.`);
  if (failure && parsed.pages.length === 0) throw unreadable(`${failure}, at page ${first} of ${pageCount}`);

  const pages = fittingPages(parsed);
  const next = first + pages.length;
  const last = Math.min(wanted, pageCount);
  const why = failure ? `The parser stopped, as ${failure}. ` : '';
  const rest = next <= last ? [`[${why}For the rest, read with view_range: [${next}, ${last}].]`] : [];
  return [`[PDF, pages ${first} to ${next - 1} of ${pageCount}]`, ...pages, ...parsed.notes, ...rest].join('\n\n');
}

/** A page that is too long by itself is cut, so that every read moves on. */
function fittingPages({ pages }: Parsed): string[] {
  let length = 0;
  const fitting = pages.filter((page) => {
    length += page.length + 2;
    return length <= MAX_LENGTH;
  });
  if (fitting.length > 0) return fitting;
  const note = '[The rest of this page does not fit in a result. A program such as pdftotext can give it.]';
  return [`${pages[0]?.slice(0, MAX_LENGTH)}\n${note}`];
}
