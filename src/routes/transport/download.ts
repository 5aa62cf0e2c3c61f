// What HTTP says about a download: validators, ranges and the file's name.
import type { BigIntStats } from 'node:fs';
import { Refusal } from '../../protocol/errors.ts';
import type { OpenFile } from '../../workspace/file.ts';
import type { Call } from '../route.ts';
import { send } from './transfer.ts';

/** What CORS must let a page on another origin send and read. */
export const FILE_HEADERS = {
  asked: ['Range', 'If-Range', 'If-None-Match'],
  answered: ['Accept-Ranges', 'Content-Disposition', 'Content-Range', 'ETag'],
};

/** The ctime is there because a command can rewrite a file and put its mtime back. */
export const etagOf = ({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string =>
  `"${[ino, size, mtimeNs, ctimeNs].map((part) => part.toString(36)).join('-')}"`;

/** Answers a GET or a HEAD with an open file, and sees that it is closed. */
export async function download(call: Call<'file_path'>, { handle, stats }: OpenFile): Promise<Response> {
  const { headers: asked, method } = call.context.req.raw;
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
    call.context.res.headers.set('content-range', `bytes */${size}`);
    throw new Refusal('range_not_satisfiable', `The file has ${size} bytes, and none is in that range.`);
  }
  const headers = {
    ...validators,
    // Whatever a model wrote, a browser must save it and never run it as a page of this origin.
    'content-type': 'application/octet-stream',
    'content-disposition': attachment(call.params.file_path),
    'content-length': String(end - start),
    'accept-ranges': 'bytes',
    ...(range && { 'content-range': `bytes ${start}-${end - 1}/${size}` }),
  };
  return new Response(hasBody ? send(call, handle, start, end) : null, { status: range ? 206 : 200, headers });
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
