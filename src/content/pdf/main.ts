// The parser: a process that gives the text of one PDF and exits. A hostile PDF can hang or crash only this process.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { getDocumentProxy, getResolvedPDFJS } from 'unpdf';
import { messageOf } from '../../protocol/text.ts';
import type { ParseEvent, ParseRequest } from './messages.ts';

type Pdf = Awaited<ReturnType<typeof getDocumentProxy>>;

/** A piece of a line. Its `transform` has its distance from the left edge at index 4. */
interface Piece {
  str: string;
  dir: string;
  transform: number[];
  hasEOL: boolean;
}

interface Annotation {
  fieldName?: string;
  fieldValue?: string | string[] | null;
  contentsObj?: { str: string };
  subtype: string;
}

/** A heap limit would miss decompressed streams, and a timer would wait for the parsing, so a thread watches the memory. */
const WATCH_MEMORY = `
const { workerData: maxBytes } = require('node:worker_threads');
setInterval(() => process.memoryUsage.rss() > maxBytes && process.kill(process.pid, 'SIGKILL'), 10);`;

/** Resolves once the line is written, since the next page may be the one that gets the process killed. */
const emit = (event: ParseEvent) => new Promise((done) => process.stdout.write(`${JSON.stringify(event)}\n`, done));

/** PDF.js asks for the tables of older Chinese, Japanese and Korean fonts, which unpdf lacks, and drops their text. */
class NoFontData {
  async fetch({ kind }: { kind: string }): Promise<never> {
    if (kind === 'cMapUrl') await emit({ type: 'unknown_encoding' });
    throw new Error('No font data is installed.');
  }
}

async function readInput(): Promise<Uint8Array> {
  let base64 = '';
  for await (const chunk of process.stdin.setEncoding('utf8')) {
    base64 += chunk;
    if (chunk.includes('\0')) break;
  }
  return new Uint8Array(Buffer.from(base64, 'base64'));
}

/** What people fill in or comment is not part of a page's own text. */
function linesOf({ subtype, fieldName, fieldValue, contentsObj }: Annotation): string[] {
  if (fieldValue?.length) return [`[Form field ${fieldName}: ${fieldValue}]`];
  return contentsObj?.str && subtype !== 'Popup' && subtype !== 'Link' ? [`[Comment: ${contentsObj.str}]`] : [];
}

/** Browsers write a line of Arabic or Hebrew from its left end, and with the shapes of letters in place of the letters. */
function inReadingOrder(line: Piece[]): string {
  const textOf = (pieces: Piece[]) => pieces.map(({ str }) => str).join('');
  const length = (direction: string) => textOf(line.filter(({ dir, str }) => dir === direction && str.trim())).length;
  const [start = 0, end = 0] = [line[0]?.transform[4], line.findLast(({ str }) => str)?.transform[4]];
  const text = textOf(start < end && length('rtl') > length('ltr') ? line.toReversed() : line);
  return text.replace(/[\ufb1d-\ufdff\ufe70-\ufefc]/g, (shape) => shape.normalize('NFKC'));
}

async function pageText(pdf: Pdf, number: number): Promise<string> {
  const page = await pdf.getPage(number);
  const { items } = await page.getTextContent();
  const annotations: Annotation[] = await page.getAnnotations();
  page.cleanup();
  const lines: Piece[][] = [[]];
  for (const piece of items.filter((item) => 'str' in item)) {
    lines.at(-1)?.push(piece);
    if (piece.hasEOL) lines.push([]);
  }
  const whole = [...lines.map(inReadingOrder), ...annotations.flatMap(linesOf)].join('\n');
  // A font with no table of its characters gives control codes.
  return whole.replace(/[^\P{Cc}\s]/gu, '\ufffd').trim();
}

async function parse({ first, last, maxLength, maxMemoryBytes }: ParseRequest): Promise<void> {
  const watcher = new Worker(WATCH_MEMORY, { eval: true, workerData: maxMemoryBytes, execArgv: [] });
  // PDF.js is loaded while the thread starts.
  const [bytes] = await Promise.all([readInput(), once(watcher, 'online'), getResolvedPDFJS()]);
  const pdf = await getDocumentProxy(bytes, { verbosity: 0, isEvalSupported: false, BinaryDataFactory: NoFontData });
  await emit({ type: 'opened', pageCount: pdf.numPages });
  let length = 0;
  for (let number = first; number <= Math.min(last, pdf.numPages) && length <= maxLength; number++) {
    const text = await pageText(pdf, number).catch(() => null);
    length += text?.length ?? 0;
    await emit({ type: 'page', text: text?.slice(0, maxLength + 1) ?? null });
  }
}

function causeOf(error: unknown): string {
  if (error instanceof Error && error.name === 'PasswordException') return 'it is encrypted, and needs a password';
  return `it is damaged, or is not a PDF (${messageOf(error).slice(0, 200)})`;
}

// PDF.js fetches pages ahead, and leaves the rejection unhandled when one is damaged.
process.on('unhandledRejection', () => undefined);
await parse(JSON.parse(process.argv[2] ?? '')).catch((error) => emit({ type: 'failed', cause: causeOf(error) }));
process.exit();
