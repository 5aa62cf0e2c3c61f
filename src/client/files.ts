// The requests that move a file's bytes, which are streamed where all others are JSON.
import { MidturnError } from './error.ts';
import { type ApiRequest, connect, type Endpoint } from './http.ts';

export type FileContent = string | Blob | ArrayBuffer | Uint8Array | ReadableStream<Uint8Array>;

export interface DownloadOptions {
  /** As the header has it, such as `bytes=1024-`. */
  range?: string;
  /** An ETag. If the file has another now, `range` is ignored, and the status is 200 and not 206. */
  ifRange?: string;
  /** An ETag. If the file still has it, the status is 304, with no body. */
  ifNoneMatch?: string;
  signal?: AbortSignal;
}

export function fileAddress(sessionId: string, path: string): string[] {
  const names = path.split('/');
  if (path.isWellFormed?.() !== false && !names.some((name) => ['', '.', '..'].includes(name)))
    return ['sessions', sessionId, 'files', ...names];
  const advice = 'Give it from the workdir, in whole characters, with no ".", ".." or empty name.';
  throw new MidturnError('invalid_request', `${JSON.stringify(path)} is not a file's path. ${advice}`);
}

/** The content as `fetch` can send it. A stream is read as it is sent, so unlike a Blob it can be sent only once. */
export async function bytesOf(content: FileContent): Promise<Blob | ReadableStream<Uint8Array>> {
  if (content instanceof ReadableStream) return isBrowser() ? new Response(content).blob() : content;
  if (content instanceof Blob) return content;
  if (typeof content === 'string' || content instanceof ArrayBuffer || ArrayBuffer.isView(content))
    return new Blob([content as string | ArrayBuffer]);
  // A Blob would take anything else too, and the file would read "[object Object]".
  throw new TypeError("A file's content must be a string, bytes, a Blob or a web ReadableStream.");
}

/** Only Chromium sends a stream, and only over HTTP/2. Another browser may send the stream's name as text. */
const isBrowser = (): boolean => 'document' in globalThis || 'importScripts' in globalThis;

/** Makes one attempt. The body fails as any request does, with a `MidturnError` or the signal's reason. */
export async function download(endpoint: Endpoint, path: string[], options: DownloadOptions): Promise<Response> {
  const { range, ifRange, ifNoneMatch, signal } = options;
  const headers = { range, 'if-range': ifRange, 'if-none-match': ifNoneMatch };
  const request: ApiRequest = { method: 'GET', path, headers, accept: 'application/octet-stream', signal };
  const { response, read, close } = await connect(endpoint, request);
  if (response.status === 304) {
    close();
    return response;
  }
  const body = new ReadableStream<Uint8Array>({
    async pull(stream) {
      const chunk = await read().catch((error) => {
        close();
        throw error;
      });
      if (chunk) return stream.enqueue(chunk);
      close();
      stream.close();
    },
    cancel: close,
  });
  return new Response(body, { status: response.status, headers: response.headers });
}
