// `read` gives an image, or as much of a text file or a PDF as one result holds.
import path from 'node:path';
import type { ImageBlock } from '../../protocol/content.ts';
import { imageTypeOf } from '../../protocol/images.ts';
import type { OpenFile } from '../../workspace/file.ts';
import { RESULT_BUDGET } from '../budget.ts';
import type { Secrets } from '../secret-mask.ts';
import type { ToolOutput } from '../tool.ts';
import { readPdf } from './read-pdf.ts';
import { BOM, type FileCall, MAX_FILE_BYTES, open, scan, whyNotText } from './text-file.ts';

export interface ReadInput {
  view_range?: number[];
  start_column?: number;
}

/** Leaves space for the notes, so that the result is not cut again. */
const MAX_CHARACTERS = RESULT_BUDGET - 500;
/** This is 5 MiB as base64. */
const MAX_IMAGE_BYTES = 3.75 * 2 ** 20;

const IMAGE_EXTENSIONS = ['.png', '.jpg', '.jpeg', '.gif', '.webp'];
/** PDF readers look this far for the header. */
const HEAD_BYTES = 1024;

export async function read(input: ReadInput, call: FileCall): Promise<ToolOutput> {
  const file = await open(call, 'read');
  try {
    return (await readMedia(file, input, call)) ?? (await readText(file, input, call));
  } finally {
    await file.handle.close();
  }
}

/** Returns undefined for a file that is neither a PDF nor an image, by its first bytes and its name. */
async function readMedia(file: OpenFile, input: ReadInput, call: FileCall): Promise<ToolOutput | undefined> {
  const { handle, stats } = file;
  const { buffer: head } = await handle.read(Buffer.alloc(HEAD_BYTES), 0, HEAD_BYTES, 0);
  const extensions = [call.name, call.path].map((name) => path.extname(name).toLowerCase());
  const isNamedPdf = extensions.includes('.pdf');
  const header = head.indexOf('%PDF-');
  if (header === 0 || (header > 0 && isNamedPdf)) return readPdf(file, input.view_range, call);
  if (!extensions.some((extension) => IMAGE_EXTENSIONS.includes(extension))) return;
  const media_type = imageTypeOf(head);
  if (!media_type) return;
  if (stats.size > MAX_IMAGE_BYTES) {
    throw new Error(`${call.name} has ${stats.size} bytes, over the limit of ${MAX_IMAGE_BYTES}. Scale it down.`);
  }
  const data = await handle.readFile('base64');
  return [{ type: 'image', source: { type: 'base64', media_type, data } } satisfies ImageBlock];
}

async function readText({ handle, stats }: OpenFile, input: ReadInput, call: FileCall): Promise<string> {
  if (input.view_range?.length === 1) throw new Error('view_range must be [start_line, end_line]');
  const excerpt = new Excerpt(input);
  const isHuge = stats.size > MAX_FILE_BYTES;
  const facts = await scan(handle, call.signal, (text) => excerpt.add(text) && isHuge);
  if (facts.hasNul && !facts.isValid) throw new Error(`${call.name} ${whyNotText(facts)}. Look at it with a command.`);
  if (excerpt.first > Math.max(1, excerpt.lines)) throw new Error(`${call.name} has only ${excerpt.lines} lines.`);

  const { start, text, last } = excerpt;
  const length = cutPoint(text, call.secrets ?? []);
  const notes = length < text.length ? [excerpt.howToGoOn(length, isHuge ? undefined : excerpt.lines)] : [];
  // A scan that ended early may have ended within a character.
  const why = whyNotText({ ...facts, isValid: facts.isValid || isHuge });
  if (why) notes.push(`This file ${why}. It may be shown wrongly, and only a command can change it.`);

  const endsAtLineEnd = notes.length > 0 || last < excerpt.line;
  const shown = endsAtLineEnd ? text.slice(0, length).replace(/\r?\n$/, '') : text;
  if (!isHuge && call.call_id) {
    const span: [number, number] = [start, start + length < excerpt.length ? start + length : Infinity];
    call.seen.noteRead(call.session_id, call.call_id, { path: call.path, hash: facts.hash, text: shown, span });
  }
  if (excerpt.length === 0) return '[This file is empty.]';
  if (!shown.trim())
    notes.unshift(`${text.length === excerpt.length ? 'This file' : 'This part'} holds only whitespace.`);
  return [shown, ...notes.map((note) => `[${note}]`)].join('\n');
}

/** How much of a text fits in a result. The cut splits no secret, and if it can no line or word, so that masks still match. */
function cutPoint(text: string, secrets: Secrets): number {
  if (text.length <= MAX_CHARACTERS) return text.length;
  const head = text.slice(0, MAX_CHARACTERS).replace(/[\ud800-\udbff]$/, '');
  const afterWord = Math.max(...[...' ,;"'].map((separator) => head.lastIndexOf(separator) + 1));
  let cut = [head.lastIndexOf('\n') + 1, afterWord].find((at) => at > head.length / 2) ?? head.length;
  for (const [, secret] of secrets) {
    const at = text.lastIndexOf(secret, cut - 1);
    if (at > 0 && at + secret.length > cut) cut = at;
  }
  return cut;
}

/** Collects the start of a range of lines from the slices of a file, and counts the file's lines. */
class Excerpt {
  readonly first: number;
  readonly last: number;
  readonly #column: number;
  #toSkip: number;
  text = '';
  /** The offset of `text` in the file. */
  start = 0;
  /** The characters and the lines that have gone by. */
  length = 0;
  lines = 0;
  /** The line that the next character is in. */
  line = 1;

  constructor({ view_range: [first = 1, last = 0] = [], start_column = 1 }: ReadInput) {
    this.first = Math.max(1, first);
    this.last = last > 0 ? last : Infinity;
    if (this.last < this.first)
      throw new Error('view_range must be [start_line, end_line], and not end before it starts');
    this.#column = start_column;
    this.#toSkip = start_column - 1;
  }

  get #isComplete(): boolean {
    return this.line > this.last || this.text.length > 2 * MAX_CHARACTERS;
  }

  /** Returns true when the excerpt needs no more slices. */
  add(slice: string): boolean {
    let at = this.length === 0 && slice.startsWith(BOM) ? 1 : 0;
    while (at < slice.length) {
      const end = slice.indexOf('\n', at) + 1 || slice.length;
      if (this.line < this.first) this.start += end - at;
      else if (!this.#isComplete) this.#collect(slice.slice(at, end));
      this.length += end - at;
      this.lines = this.line;
      if (slice[end - 1] === '\n') this.line++;
      at = end;
    }
    return this.#isComplete;
  }

  #collect(part: string): void {
    const skipped = this.line === this.first ? Math.min(this.#toSkip, part.length) : 0;
    this.#toSkip -= skipped;
    this.start += skipped;
    this.text += part.slice(skipped);
  }

  /** The note for a result that holds only the first `length` characters. */
  howToGoOn(length: number, total: number | undefined): string {
    const lines = this.text.slice(0, length).split('\n');
    const line = this.first + lines.length - 1;
    const column = (line === this.first ? this.#column : 1) + (lines.at(-1)?.length ?? 0);
    const range = `view_range [${line}, ${this.last === Infinity ? -1 : this.last}]`;
    const where = `${column > 1 ? 'within' : 'before'} line ${line}${total ? ` of ${total}` : ''}`;
    return `Cut ${where}. For the rest, read with ${range}${column > 1 ? ` and start_column ${column}` : ''}.`;
  }
}
