// Uploads and downloads, one chunk at a time, with HTTP's validators and ranges.
import type { BigIntStats } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { invalid, Refusal } from '../../protocol/errors.ts';
import type { OpenFile } from '../../workspace/file.ts';
import type { ApiRequest } from '../route.ts';

/** What CORS must let a page on another origin send and read. */
export const FILE_HEADERS = {
  asked: ['Range', 'If-Range', 'If-None-Match'],
  answered: ['Accept-Ranges', 'Content-Disposition', 'Content-Range', 'ETag'],
};

/** The ctime is there because a command can rewrite a file and put its mtime back. */
export const etagOf = ({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string =>
  `"${[ino, size, mtimeNs, ctimeNs].map((part) => part.toString(36)).join('-')}"`;

/** Answers a GET or a HEAD with an open file, and sees that it is closed. */
export async function download(req: ApiRequest<'file_path'>, { handle, stats }: OpenFile): Promise<Response> {
  const { headers: asked, method } = req.context.req.raw;
  const [etag, size] = [etagOf(stats), Number(stats.size)];
  const validators = { etag, 'cache-control': 'private, no-cache, no-transform' };
  if (isListed(etag, asked.get('if-none-match'))) {
    await handle.close();
    return new Response(null, { status: 304, headers: validators });
  }

  const takesRange = method === 'GET' && (asked.get('if-range') ?? etag) === etag;
  const range = takesRange ? rangeOf(asked.get('range') ?? '', size) : undefined;
  const [start, end] = range ?? [0, size];
  const hasBody = method === 'GET' && start < end;
  if (!hasBody) await handle.close();
  if (range && !hasBody) {
    req.context.res.headers.set('content-range', `bytes */${size}`);
    throw new Refusal('range_not_satisfiable', `The file has ${size} bytes, and none is in that range.`);
  }
  const headers = {
    ...validators,
    // Whatever a model wrote, a browser must save it and never run it as a page of this origin.
    'content-type': 'application/octet-stream',
    'content-disposition': attachment(req.params.file_path),
    'content-length': String(end - start),
    'accept-ranges': 'bytes',
    ...(range && { 'content-range': `bytes ${start}-${end - 1}/${size}` }),
  };
  return new Response(hasBody ? send(req, handle, start, end) : null, { status: range ? 206 : 200, headers });
}

const isListed = (etag: string, header: string | null): boolean =>
  header?.split(',').some((tag) => ['*', etag, `W/${etag}`].includes(tag.trim())) ?? false;

/** The start, and the end that follows the last byte. Several ranges, or a malformed one, are ignored, as HTTP allows. */
function rangeOf(header: string, size: number): [start: number, end: number] | undefined {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/i.exec(header) ?? [];
  // An empty file has no last bytes to name in a Content-Range, so it is sent whole.
  if (!first) return last && size > 0 ? [Math.max(0, size - Number(last)), size] : undefined;
  if (!last) return [Number(first), size];
  return Number(last) < Number(first) ? undefined : [Number(first), Math.min(Number(last) + 1, size)];
}

/** RFC 6266: the exact name, escaped, after a plain one for clients that do not read it. */
function attachment(path: string): string {
  const name = path.slice(path.lastIndexOf('/') + 1);
  const exact = encodeURIComponent(name).replace(/['()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`);
  return `attachment; filename="${name.replace(/[^\w .,+=@()-]/gu, '_')}"; filename*=UTF-8''${exact}`;
}

const CHUNK_BYTES = 256 * 1024;

type Transfer = Pick<ApiRequest, 'context' | 'bearer' | 'tokens' | 'places' | 'settings'>;

/** Calls `cut` if a transfer stalls, or its token is revoked or expires. */
function watch({ bearer, tokens, settings }: Transfer, cut: (why: Refusal) => void) {
  const { stallTimeoutMs } = settings;
  const stalled = () => cut(invalid(`No part of the file moved for ${stallTimeoutMs} ms. Try again.`));
  const revoked = () => cut(new Refusal('unauthorized', 'The token has expired or been revoked. Get a new one.'));
  const timer = setTimeout(stalled, stallTimeoutMs).unref();
  const release = tokens.onInvalid(bearer, revoked);
  return {
    moved: () => void timer.refresh(),
    end() {
      clearTimeout(timer);
      release();
    },
  };
}

export function refuseIfTooLarge(size: number, limit: number): void {
  if (size > limit) throw new Refusal('too_large', `The file is larger than ${limit} bytes (MIDTURN_MAX_FILE_BYTES).`);
}

/** Writes the request's body to a file. `meter` is told of each chunk first, and may refuse it. */
export async function receive(req: Transfer, handle: FileHandle, meter: (bytes: number) => void): Promise<void> {
  const { body, headers } = req.context.req.raw;
  const cutShort = () => invalid('The connection closed before the whole file came. Send it again.');
  const stop = new AbortController();
  const transfer = watch(req, (why) => stop.abort(why));
  let size = 0;
  const save = async (chunk: Uint8Array) => {
    size += chunk.length;
    refuseIfTooLarge(size, req.settings.maxFileBytes);
    meter(chunk.length);
    await handle.appendFile(chunk);
    transfer.moved();
  };
  const sink = new WritableStream<Uint8Array>({ write: (chunk) => save(chunk).catch((error) => stop.abort(error)) });
  // Cancelling the body would close the connection, and the caller would never learn why.
  const piped = body?.pipeTo(sink, { signal: stop.signal, preventCancel: true });
  await Promise.resolve(piped)
    .catch(() => stop.abort(cutShort()))
    .finally(transfer.end);
  stop.signal.throwIfAborted();
  if (size < Number(headers.get('content-length'))) throw cutShort();
}

/** The bytes of a file from `start` up to `end`. The stream closes the handle, however it ends. */
export function send(req: Transfer, handle: FileHandle, start: number, end: number): ReadableStream<Uint8Array> {
  let position = start;
  let transfer: ReturnType<typeof watch>;
  const freePlace = req.places.keep(req.bearer);
  const close = () => {
    freePlace();
    transfer.end();
    return handle.close().catch(() => undefined);
  };
  const fail = (stream: ReadableStreamDefaultController, why: unknown) => {
    stream.error(why);
    void close();
  };
  const next = async (stream: ReadableStreamDefaultController) => {
    transfer.moved();
    const buffer = Buffer.allocUnsafeSlow(Math.min(CHUNK_BYTES, end - position));
    const { bytesRead } = await handle.read({ buffer, position });
    // The length has been promised, so the client must see a failure and not an end.
    if (bytesRead === 0) throw new Error('A file was truncated while it was being sent.');
    position += bytesRead;
    if (position === end) await close();
    stream.enqueue(buffer.subarray(0, bytesRead));
    if (position === end) stream.close();
  };
  return new ReadableStream({
    start(stream) {
      transfer = watch(req, (why) => fail(stream, why));
    },
    pull: (stream) => next(stream).catch((error) => fail(stream, error)),
    cancel: close,
  });
}
