// The server's side of the PDF parser, which is a new process for each PDF.
import { HEAVY_BYTES } from '../../event-loop.ts';
import { launch } from '../../exec/launcher/launch.ts';
import type { Ending } from '../../exec/launcher/messages.ts';
import { NO_LIMITS } from '../../exec/limits.ts';
import { bashArgv } from '../../exec/programs.ts';
import { nodeArguments } from '../../own-programs.ts';
import { Refusal } from '../../protocol/errors.ts';
import { FairSlots } from '../../slots.ts';
import type { ParseEvent, ParseRequest } from './messages.ts';

export const MAX_PDF_BYTES = 32 * 2 ** 20;
const MAX_MEMORY_MIB = 512;
const TIMEOUT_MS = 30_000;

/** One workdir's slow PDFs leave slots for the others. */
const SLOTS = { perKey: 1, total: 4 };
const toolParsers = new FairSlots(SLOTS);
/** A steer must not wait for the tool call that it is meant to stop. */
const inputParsers = new FairSlots(SLOTS);

/** Who waits for a PDF. */
export interface Reader {
  workdir: string;
  /** The PDF is in a caller's input, and not in a tool's result. */
  isInput?: boolean;
  signal?: AbortSignal;
}

export interface Parsed {
  pageCount: number;
  /** The pages from the first that was asked for, each under a line with its number. */
  pages: string[];
  /** What the model has to know about all of them. */
  notes: string[];
  /** Why the parser ended before it was done, if it did. */
  failure: string | undefined;
}

export const unreadable = (cause: string): Refusal =>
  new Refusal('invalid_request', `The PDF cannot be read: ${cause}.`);

/** `load` gives the PDF as bytes or base64, and is called only once a parser is free. Rejects if the PDF cannot be opened. */
export async function parsePdf(
  load: () => string | Promise<Buffer>,
  range: Omit<ParseRequest, 'maxMemoryBytes'>,
  { workdir, isInput, signal }: Reader,
): Promise<Parsed> {
  const request: ParseRequest = { ...range, maxMemoryBytes: MAX_MEMORY_MIB * 2 ** 20 };
  const parsers = isInput ? inputParsers : toolParsers;
  const { events, ending } = await parsers.run(workdir, async () => {
    signal?.throwIfAborted();
    return runParser(await load(), request, signal);
  });
  signal?.throwIfAborted();
  const failure = events.find((event) => event.type === 'failed')?.cause ?? failureOf(ending);
  const pageCount = events.find((event) => event.type === 'opened')?.pageCount;
  if (!pageCount) throw unreadable(failure ?? 'it has no pages');
  const pages = events.filter((event) => event.type === 'page').map(({ text }, i) => pageOf(range.first + i, text));
  const lacksText = events.some(({ type }) => type === 'unknown_encoding');
  const notes = lacksText ? ['[Some text is missing: a Chinese, Japanese or Korean font could not be decoded.]'] : [];
  return { pageCount, pages, notes, failure };
}

/** The parser reads base64 up to a NUL. A file is encoded piece by piece, so that it is never in the heap. */
function* inputOf(pdf: string | Buffer): Generator<string> {
  const step = (HEAVY_BYTES / 4) * 3;
  if (typeof pdf === 'string') yield pdf;
  else for (let at = 0; at < pdf.length; at += step) yield pdf.toString('base64', at, at + step);
  yield '\0';
}

async function runParser(pdf: string | Buffer, request: ParseRequest, signal: AbortSignal | undefined) {
  if (Buffer.byteLength(pdf, 'base64') > MAX_PDF_BYTES) throw unreadable(`it has over ${MAX_PDF_BYTES} bytes`);
  const node = [process.execPath, ...nodeArguments('pdf'), JSON.stringify(request)];
  // A core dump would put an unpersisted steer's document on the disk.
  const program = { argv: bashArgv('ulimit -c 0; exec "$@"', node), cwd: '/', env: {}, limits: NO_LIMITS };
  let text = '';
  const output = (more: string) => {
    text += more;
  };
  const ending = await launch(program, { input: inputOf(pdf), output, signal, timeoutMs: TIMEOUT_MS });
  // Node's own warnings are in the output too, and a parser that was killed may have left half a line.
  const lines = text.split('\n').slice(0, -1);
  const events = lines.filter((line) => line.startsWith('{"type"')).map((line): ParseEvent => JSON.parse(line));
  return { events, ending };
}

function failureOf({ stopped, signal, code }: Ending): string | undefined {
  if (stopped === 'timeout') return `it takes over ${TIMEOUT_MS / 1000} s to parse`;
  if (signal === 'SIGKILL') return `it takes over ${MAX_MEMORY_MIB} MiB of memory to parse`;
  return code === 0 ? undefined : `the parser ended with ${signal ?? `exit status ${code}`}`;
}

function pageOf(number: number, text: string | null): string {
  if (text === null) return `[Page ${number} is damaged, and cannot be read.]`;
  if (text === '') return `[Page ${number} has no text: it is only a picture, such as a scan, or is blank.]`;
  return `[Page ${number}]\n${text.toWellFormed()}`;
}
