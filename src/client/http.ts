import type { Problem } from '../protocol/problem.ts';
import { parseRetryAfter } from '../protocol/retry-after.ts';
import { MidturnError } from './error.ts';

export interface Endpoint {
  /** The server's address, with no slash at its end. */
  url: string;
  token: string;
  fetch: typeof fetch;
}

export interface ApiRequest {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** The path's segments, unescaped. */
  path: string[];
  query?: Record<string, string | number | boolean | undefined>;
  body?: object;
  /** A body that is sent as it is, in place of JSON. */
  bytes?: Blob | ReadableStream<Uint8Array>;
  headers?: Record<string, string | undefined>;
  /** `text/event-stream` for a stream. */
  accept?: string;
  idempotencyKey?: string;
  signal?: AbortSignal;
}

/** A stream has a heartbeat every 15 s. A request has none, and may have work to do first, such as a fork's copy. */
const STREAM_SILENCE_MS = 25_000;
const REQUEST_SILENCE_MS = 60_000;
/** An upload shows no progress, so it is given the time that it takes at 20 KB/s. */
const UPLOAD_BYTES_PER_MS = 20;
/** The server waits no longer for a body. */
const LONGEST_UPLOAD_MS = 3_600_000;
const LONGEST_RETRY_AFTER_MS = 3_600_000;

export const EVENT_STREAM = 'text/event-stream';

/** An answer whose headers are in. */
interface Answer {
  response: Response;
  /** The next piece of the body, or undefined at its end. */
  read(): Promise<Uint8Array | undefined>;
  close(): void;
}

/**
 * Makes one attempt at a request, and yields the answer's text as it comes, starting with an empty piece once the
 * headers are in. Throws a `MidturnError`, or the signal's reason. The connection is closed however the attempt ends.
 */
export async function* exchange(endpoint: Endpoint, request: ApiRequest): AsyncGenerator<string, void> {
  const { read, close } = await connect(endpoint, request);
  try {
    yield '';
    const decoder = new TextDecoder();
    for (let piece = await read(); piece; piece = await read()) yield decoder.decode(piece, { stream: true });
  } finally {
    close();
  }
}

/** Makes one attempt at a request, as far as the headers of a successful answer. The caller closes the answer. */
export async function connect(endpoint: Endpoint, request: ApiRequest): Promise<Answer> {
  request.signal?.throwIfAborted();
  const url = addressOf(endpoint, request);
  const { uploadMs, ...body } = bodyOf(request);
  const init = { method: request.method, headers: headersOf(endpoint, request), ...body };
  const silenceMs = request.accept === EVENT_STREAM ? STREAM_SILENCE_MS : REQUEST_SILENCE_MS;
  const connection = new AbortController();
  const close = () => {
    request.signal?.removeEventListener('abort', close);
    connection.abort();
  };

  // The clock runs only while the network is awaited, so a slow reader is never taken for a dead connection.
  async function within<T>(ms: number, work: () => Promise<T>): Promise<T> {
    const timer = setTimeout(() => connection.abort(new Error('the connection went silent')), ms);
    try {
      return await work();
    } catch (cause) {
      request.signal?.throwIfAborted();
      throw new MidturnError('unreachable', `Cannot reach Midturn at ${endpoint.url}: ${rootCauseOf(cause)}`, {
        cause,
      });
    } finally {
      clearTimeout(timer);
    }
  }

  request.signal?.addEventListener('abort', close);
  try {
    const response = await within(silenceMs + uploadMs, () =>
      endpoint.fetch(url, { ...init, signal: connection.signal }),
    );
    const isUnchanged = response.status === 304 && request.headers?.['if-none-match'];
    if (!isUnchanged)
      await refuseUnlessAsked(endpoint, request, response, () => within(silenceMs, () => response.text()));
    // A reader, because not every browser can iterate over a stream.
    const reader = response.body?.getReader();
    return { response, read: async () => reader && (await within(silenceMs, () => reader.read())).value, close };
  } catch (error) {
    close();
    throw error;
  }
}

async function refuseUnlessAsked(
  endpoint: Endpoint,
  request: ApiRequest,
  response: Response,
  text: () => Promise<string>,
) {
  if (!response.ok) throw refusalOf(endpoint, response, await text());
  if (request.accept && !response.headers.get('content-type')?.startsWith(request.accept)) {
    throw unexpected(endpoint, response.status);
  }
}

/** What `fetch` needs to send a request's body, and how long that may take. */
function bodyOf({ body, bytes }: ApiRequest) {
  if (!bytes) {
    const json = JSON.stringify(body);
    return { body: json, uploadMs: body ? json.length / UPLOAD_BYTES_PER_MS : 0 };
  }
  const uploadMs = Math.min('size' in bytes ? bytes.size / UPLOAD_BYTES_PER_MS : LONGEST_UPLOAD_MS, LONGEST_UPLOAD_MS);
  // Unless redirects are ruled out, Node's fetch keeps all that it has sent in memory, in case it has to send it again.
  return { body: bytes, duplex: 'half', redirect: 'error', window: null, uploadMs } as const;
}

/** `crypto.randomUUID` is missing from pages served over plain HTTP; `getRandomValues` is not. */
export const newIdempotencyKey = (): string =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, '0')).join('');

/** The error does not quote the URL, because a password or a token may be what is wrong with it. */
export function baseOf(url: string | URL): string {
  const advice = "The server's URL must look like http://127.0.0.1:8787, with no user, query or fragment.";
  if (!/^https?:\/\/[^/?#@]+(\/[^?#]*)?$/i.test(String(url))) throw new TypeError(advice);
  try {
    return new URL(url).href.replace(/\/+$/, '');
  } catch {
    throw new TypeError(advice);
  }
}

function addressOf({ url }: Endpoint, { path, query = {} }: ApiRequest): string {
  const segments = path.map((segment) => {
    // A URL resolves these away, even when escaped, and the request would go to another route.
    if (['', '.', '..'].includes(segment ?? '')) {
      throw new MidturnError('invalid_request', `${JSON.stringify(segment)} is not an id.`);
    }
    return encodeURIComponent(segment);
  });
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, String(value));
  return [`${url}/${segments.join('/')}`, String(search)].filter(Boolean).join('?');
}

function headersOf({ token }: Endpoint, { body, accept, idempotencyKey, headers: more = {} }: ApiRequest): Headers {
  // The token is checked here because the error from `Headers` would quote the token.
  if (!/^[!-~]*$/.test(token)) {
    throw new MidturnError(
      'unauthorized',
      'A token is printable ASCII with no spaces. Check that it was copied whole.',
    );
  }
  const headers = new Headers({ authorization: `Bearer ${token}` });
  if (body) headers.set('content-type', 'application/json');
  if (accept) headers.set('accept', accept);
  if (idempotencyKey) headers.set('idempotency-key', idempotencyKey);
  for (const [name, value] of Object.entries(more)) if (value) headers.set(name, value);
  return headers;
}

function refusalOf(endpoint: Endpoint, { status, headers }: Response, text: string): MidturnError {
  const asked = parseRetryAfter(headers.get('retry-after'));
  const retryAfterMs = asked && Math.min(asked, LONGEST_RETRY_AFTER_MS);
  const requestId = headers.get('x-request-id') ?? undefined;
  const problem = problemIn(text);
  if (!problem) return unexpected(endpoint, status, { retryAfterMs, requestId });
  return new MidturnError(problem.code, problem.detail, { status, problem, retryAfterMs, requestId });
}

/** A proxy answers in its own way, usually with HTML. */
function problemIn(text: string): Problem | undefined {
  try {
    const problem: Problem = JSON.parse(text);
    return typeof problem.code === 'string' && typeof problem.detail === 'string' ? problem : undefined;
  } catch {
    return undefined;
  }
}

export function unexpected(
  { url }: Endpoint,
  status: number,
  more?: Pick<MidturnError, 'retryAfterMs' | 'requestId'>,
): MidturnError {
  const message = `The answer from ${url} (HTTP ${status}) is not Midturn's. Check the URL, and any proxy in between.`;
  return new MidturnError('unexpected_response', message, { status, ...more });
}

/** Node's fetch says only "fetch failed", and keeps the reason in `cause`. */
function rootCauseOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const inner: unknown = error instanceof AggregateError ? error.errors[0] : error.cause;
  return inner ? rootCauseOf(inner) : error.message;
}
