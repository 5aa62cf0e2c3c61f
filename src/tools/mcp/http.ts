import {
  type FetchLike,
  isJSONRPCNotification,
  isJSONRPCRequest,
  type JSONRPCMessage,
  ProtocolErrorCode,
  StreamableHTTPClientTransport,
  type TransportSendOptions,
} from '@modelcontextprotocol/client';
import type { RequestInit } from 'undici';
import { MAX_MESSAGE_BYTES } from './stdio.ts';

const NO_ANSWER = {
  code: ProtocolErrorCode.InternalError,
  message: 'its response broke off or was too large, and had no answer. The outcome is unknown',
};

/** Node's own `fetch` gives up after 300 s of silence, and reads a response of any size. Requests keep their own time. */
const fetchWithOwnLimits: FetchLike = async (url, init) => {
  const { Dispatcher, fetch, getGlobalDispatcher } = await import('undici');
  // The process's own dispatcher still sends the request, because it may have been given a proxy.
  const dispatcher = new Dispatcher();
  dispatcher.dispatch = (request, handler) =>
    getGlobalDispatcher().dispatch({ ...request, headersTimeout: 0, bodyTimeout: 0 }, handler);
  // Node's types for `fetch` come from another version of undici.
  const { body, status, statusText, headers } = await fetch(url, { ...(init as RequestInit), dispatcher });
  // The size is counted here, and not by the agent, which would count the bytes before they are decompressed.
  let bytes = 0;
  const limit = new TransformStream<Uint8Array>({
    transform(chunk, stream) {
      bytes += chunk.length;
      if (bytes > MAX_MESSAGE_BYTES) throw new Error(`its response is too large: over ${MAX_MESSAGE_BYTES} bytes`);
      stream.enqueue(chunk);
    },
  });
  return new Response(body?.pipeThrough(limit), { status, statusText, headers: [...headers] });
};

/**
 * If a resumed stream ends before its first event, the client forgets its place, and waits on a new stream that will
 * never hold the answer. So only the connection's own stream, the first to be opened, may start from no event.
 */
function refusingLostStreams(fetch: FetchLike): FetchLike {
  let connection: AbortSignal | null | undefined;
  return async (url, init) => {
    if (init?.method !== 'GET' || new Headers(init.headers).has('last-event-id')) return fetch(url, init);
    connection ??= init.signal;
    return init.signal === connection ? fetch(url, init) : new Response(null, { status: 405 });
  };
}

/** Ties each request to its own response, so that the end of one is the end of the other, and of nothing else. */
export class HttpTransport extends StreamableHTTPClientTransport {
  readonly #open = new Map<unknown, AbortController>();

  constructor({ url, headers }: { url: string; headers: Record<string, string> }) {
    super(new URL(url), { requestInit: { headers }, fetch: refusingLostStreams(fetchWithOwnLimits) });
    // The client calls this handler as well as its own handler.
    this.onmessage = (message) => 'method' in message || this.#open.delete(message.id);
  }

  override async send(message: JSONRPCMessage, options: TransportSendOptions = {}): Promise<void> {
    if (!isJSONRPCRequest(message)) {
      const cancels = isJSONRPCNotification(message) && message.method === 'notifications/cancelled';
      return super.send(message, options).finally(() => cancels && this.#abort(message.params?.requestId));
    }
    const { id } = message;
    const request = new AbortController();
    this.#open.set(id, request);
    options.requestSignal?.addEventListener('abort', () => this.#abort(id));
    // The client does not listen for the end of a stream that cannot be resumed, and would wait out its time.
    const onRequestStreamEnd = () => this.#open.has(id) && this.onmessage?.({ jsonrpc: '2.0', id, error: NO_ANSWER });
    try {
      await super.send(message, { ...options, requestSignal: request.signal, onRequestStreamEnd });
    } catch (error) {
      this.#open.delete(id);
      throw error;
    }
  }

  /** A server never answers a cancelled request, so its socket would stay open. */
  #abort(id: unknown): void {
    this.#open.get(id)?.abort();
    this.#open.delete(id);
  }
}
