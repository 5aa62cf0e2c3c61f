// Reads and saves a text file in slices, so that a file of any size costs other sessions little time and memory.
import { createHash } from 'node:crypto';
import type { FileHandle } from 'node:fs/promises';
import path from 'node:path';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import { HEAVY_BYTES, yieldToEventLoop } from '../../event-loop.ts';
import { Refusal } from '../../protocol/errors.ts';
import { type DiskSettings, guardWrites, reserveFor } from '../../workspace/disk-space.ts';
import { type OpenFile, openFile, writeFile } from '../../workspace/file.ts';
import type { Workdir } from '../../workspace/folder.ts';
import type { SeenFiles } from '../seen-files.ts';
import type { ToolContext } from '../tool.ts';

export const BOM = '\ufeff';

/** The largest file that is read to its end, which `write` and `edit` need. */
export const MAX_FILE_BYTES = 64 * 2 ** 20;

type Encoding = 'utf-8' | 'utf-16le' | 'utf-16be';

/** A call of a file tool, with the file that it names. */
export interface FileCall extends ToolContext {
  seen: SeenFiles;
  disk: DiskSettings;
  /** As the model wrote it. */
  name: string;
  /** The real path, which is in the workdir. */
  path: string;
}

export interface TextFacts {
  hash: string;
  encoding: Encoding;
  hasBom: boolean;
  /** The one that most lines have. A file of one line has none. */
  lineEnd: '\n' | '\r\n' | '\r' | undefined;
  hasMixedEnds: boolean;
  hasNul: boolean;
  isValid: boolean;
}

/** The file is opened from the workdir without following links, so a link that has come onto its path is refused. */
function placeOf({ workdir, path: real }: FileCall): [Workdir, string] {
  if (real === workdir) throw new Error('file_path is the workdir itself. Give a file in it.');
  return [{ path: workdir, isManaged: false }, path.relative(workdir, real)];
}

/** The caller closes the handle. */
export const open = (call: FileCall, access: 'read' | 'write'): Promise<OpenFile> => openFile(...placeOf(call), access);

/** For `catch`: returns undefined for a file that does not exist. */
export function ignoringMissing(error: unknown): undefined {
  if (!(error instanceof Refusal && error.code === 'not_found')) throw error;
}

/** Hands a file's text, with its BOM, to `take` in slices. The scan ends early if `take` returns true. */
export async function scan(
  handle: FileHandle,
  signal: AbortSignal,
  take?: (text: string) => unknown,
): Promise<TextFacts> {
  const buffer = Buffer.allocUnsafe(HEAVY_BYTES);
  const readAt = async (at: number) => buffer.subarray(0, (await handle.read(buffer, 0, HEAVY_BYTES, at)).bytesRead);
  let bytes = await readAt(0);
  const declared = getBOMEncoding(bytes);
  const encoding = declared ?? 'utf-8';
  const decoder = new TextDecoder(encoding, { ignoreBOM: true });
  const [hash, hashOfText] = [createHash('sha256'), createHash('sha256')];
  const ends = { '\n': 0, '\r\n': 0, '\r': 0 };
  let [position, hasNul, held] = [0, false, ''];
  for (;;) {
    signal.throwIfAborted();
    const isLast = bytes.length === 0;
    const decoded = held + decoder.decode(bytes, { stream: !isLast });
    // No slice ends in the middle of a \r\n.
    held = !isLast && decoded.endsWith('\r') ? '\r' : '';
    const text = decoded.slice(0, decoded.length - held.length);
    hash.update(bytes);
    hashOfText.update(encode(text, encoding));
    hasNul ||= text.includes('\0');
    for (const end of text.match(/\r\n?|\n/g) ?? []) ends[end as keyof typeof ends]++;
    if ((await take?.(text)) === true || isLast) break;
    if (bytes.length === HEAVY_BYTES) await yieldToEventLoop();
    position += bytes.length;
    bytes = await readAt(position);
  }
  const digest = hash.digest('base64');
  // Text is valid if saving it would give back the same bytes.
  const isValid = digest === hashOfText.digest('base64');
  const hasMixedEnds = ends['\n'] > 0 && ends['\r\n'] > 0;
  return { hash: digest, encoding, hasBom: declared !== null, lineEnd: usualEnd(ends), hasMixedEnds, hasNul, isValid };
}

/** A lone \r ends lines only in a file that has no other line ends. */
function usualEnd(ends: Record<'\n' | '\r\n' | '\r', number>): TextFacts['lineEnd'] {
  if (ends['\r\n'] > ends['\n']) return '\r\n';
  if (ends['\n'] > 0) return '\n';
  return ends['\r'] > 0 ? '\r' : undefined;
}

export function encode(text: string, encoding: Encoding): Buffer {
  if (encoding === 'utf-8') return Buffer.from(text);
  const bytes = Buffer.from(text, 'utf16le');
  return encoding === 'utf-16be' ? bytes.swap16() : bytes;
}

/** Says why a file is not text that can be saved again unharmed, if it is not. */
export function whyNotText({ hasNul, isValid, encoding }: TextFacts): string | undefined {
  if (hasNul) return 'holds NUL bytes, so it is binary, UTF-32, or UTF-16 with no byte-order mark';
  return isValid ? undefined : `is not valid ${encoding.toUpperCase()}, so it is damaged or in another encoding`;
}

/** Scans a file that is about to be changed, and refuses one that is too large or is not text. */
export async function scanForChange({ handle, stats }: OpenFile, { name, signal }: FileCall): Promise<TextFacts> {
  if (stats.size > MAX_FILE_BYTES) {
    throw new Error(`${name} has ${stats.size} bytes, over the limit of ${MAX_FILE_BYTES}. Change it with a command.`);
  }
  const facts = await scan(handle, signal);
  const why = whyNotText(facts);
  if (!why) return facts;
  throw new Error(
    `${name} ${why}. It was left as it is. Convert it with iconv, or change or remove it with a command.`,
  );
}

/**
 * Saves what `produce` appends, in place of `old` if there is one. Nothing is saved if `produce` throws, the call is
 * killed, or someone else has changed the file since it was opened.
 */
export async function save(
  call: FileCall,
  old: OpenFile | undefined,
  produce: (append: (bytes: Buffer) => Promise<void>) => Promise<void>,
): Promise<{ hash: string; note: string }> {
  const guard = guardWrites(reserveFor(call.workdir, call.disk));
  const hash = createHash('sha256');
  const fill = (handle: FileHandle) =>
    produce((bytes) => {
      guard(bytes.length);
      hash.update(bytes);
      return handle.writeFile(bytes);
    });
  const confirm = async () => {
    const now = await open(call, 'read').catch(ignoringMissing);
    await now?.handle.close();
    call.signal.throwIfAborted();
    if (stampOf(now) !== stampOf(old)) throw new Error(`${call.name} was changed during this call. Read it again.`);
  };
  await writeFile(...placeOf(call), { fill, confirm });
  const hadLinks = old !== undefined && old.stats.nlink > 1;
  return { hash: hash.digest('base64'), note: hadLinks ? '. Its other hard links keep the old content' : '' };
}

const stampOf = (file: OpenFile | undefined) => file && `${file.stats.ino} ${file.stats.size} ${file.stats.ctimeNs}`;
