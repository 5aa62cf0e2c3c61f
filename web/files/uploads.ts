import { Midturn } from '../../src/client/client.ts';
import { readDurable } from '../parts/durable.ts';
import { serverUrl } from '../shell/address.ts';

export interface Upload {
  /** From the workdir. The file is alone in its folder. */
  path: string;
  /** Where the browser has stored the file. */
  fileKey: string;
}

/** A `fetch` that reports how many bytes of its body have gone, which only XMLHttpRequest can tell. */
const fetchWithProgress =
  (onProgress: (bytes: number) => void): typeof fetch =>
  (url, { method = 'GET', headers, body, signal } = {}) =>
    new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      request.open(method, String(url));
      for (const [name, value] of new Headers(headers)) request.setRequestHeader(name, value);
      request.upload.onprogress = ({ loaded }) => onProgress(loaded);
      request.onload = () => resolve(new Response(request.responseText || null, { status: request.status }));
      request.onerror = request.onabort = () => reject(new Error('the upload was cut off'));
      signal?.addEventListener('abort', () => request.abort());
      request.send(body as Blob);
    });

/** A file that cannot be read would fail as an outage does, and be tried for ever. */
async function readUpload({ path, fileKey }: Upload): Promise<{ path: string; file: File }> {
  const file = readDurable<File>(fileKey);
  const start = await file
    ?.slice(0, 1)
    .arrayBuffer()
    .catch(() => undefined);
  if (!file || !start) throw new Error(`This browser no longer has ${path.split('/').at(-1)}. Attach it again.`);
  return { path, file };
}

interface Options {
  token: string;
  signal: AbortSignal;
  onProgress(percent: number): void;
}

export async function putUploads(sessionId: string, uploads: Upload[], { token, signal, onProgress }: Options) {
  const files = await Promise.all(uploads.map(readUpload));
  const total = files.reduce((sum, { file }) => sum + file.size, 0) || 1;
  let done = 0;
  const send = fetchWithProgress((bytes) => onProgress(Math.floor((100 * (done + bytes)) / total)));
  const client = new Midturn({ url: serverUrl(), token, fetch: send, retries: 0 });
  for (const { path, file } of files) {
    await client.putFile(sessionId, path, file, { signal });
    done += file.size;
  }
}

/** Takes the files of a message that will not be sent out of the workdir. Some may never have arrived. */
export async function removeUploads(client: Midturn, sessionId: string, uploads: Upload[]): Promise<void> {
  const paths = uploads.flatMap(({ path }) => [path, path.slice(0, path.lastIndexOf('/'))]);
  for (const path of paths) await client.deleteFile(sessionId, path).catch(() => undefined);
}
