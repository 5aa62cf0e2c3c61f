import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { FaultError } from './faults.ts';
import type { CallLimits } from './models.ts';
import { transient } from './provider.ts';
import { limited } from './response-limits.ts';

type Options = http.RequestOptions & { timeout: number };

const DROPPED = ['ECONNRESET', 'EPIPE'];

const ignore = () => undefined;

/**
 * A `fetch` for the SDKs on Node's own HTTP client. The built-in one passes every delta through a web stream and an
 * SDK sets a timer for each, which together cost more than all that Midturn does with it. Redirects are not followed.
 */
export function httpTransport(limits: CallLimits): typeof fetch {
  return async (address, { method, headers, body, signal } = {}) => {
    const url = new URL(String(address));
    const fields = Object.fromEntries(new Headers(headers));
    const options = { method, headers: fields, signal: signal ?? undefined, timeout: limits.modelTimeoutMs };
    // A body that is a string would be measured, copied behind the headers and only then encoded.
    const bytes = typeof body === 'string' ? Buffer.from(body) : body;
    return responseOf(await send(url, options, bytes), url.href, method, limits);
  };
}

/** llama.cpp offers to keep a connection, and drops it after a stream. A request that meets that goes again, once. */
async function send(url: URL, options: Options, body: unknown, isRepeat = false): Promise<http.IncomingMessage> {
  const { signal, ...rest } = options;
  signal?.throwIfAborted();
  const request = (url.protocol === 'https:' ? https : http).request(url, rest);
  // Node's own `signal` option keeps a dozen more listeners for as long as the reply lasts.
  const abort = () => request.destroy(signal?.reason);
  signal?.addEventListener('abort', abort);
  request.on('close', () => signal?.removeEventListener('abort', abort));
  let incoming: http.IncomingMessage | undefined;
  request.on('timeout', () => {
    const message = `The model sent nothing for ${options.timeout / 1000} seconds.`;
    (incoming ?? request).destroy(new FaultError(transient('connection_error', message)));
  });
  // Once the headers have come, an error reaches the SDK through the body.
  request.on('error', ignore);
  // Node takes its own listener off a socket as a response ends. An abort at that moment would end the process.
  request.on('socket', (socket) => socket.off('error', ignore).on('error', ignore));
  try {
    [incoming] = (await once(request.end(body), 'response')) as [http.IncomingMessage];
    return incoming;
  } catch (error) {
    const wasDropped = request.reusedSocket && DROPPED.includes((error as NodeJS.ErrnoException).code ?? '');
    if (wasDropped && !isRepeat) return send(url, options, body, true);
    throw error;
  }
}

function responseOf(
  incoming: http.IncomingMessage,
  url: string,
  method: string | undefined,
  limits: CallLimits,
): Response {
  const { statusCode: status = 500, headersDistinct } = incoming;
  const headers = new Headers(
    Object.entries(headersDistinct).map(([name, values]) => [name, String(values?.join(', '))] as [string, string]),
  );
  const ok = status >= 200 && status < 300;
  const body = limited(incoming, { ok }, method, limits);
  const read = () => text(body);
  const json = () => read().then(JSON.parse);
  // An SDK reads no other field of a response, and takes any async iterable as a body, as it must for node-fetch.
  return { ok, status, url, headers, body, text: read, json } as unknown as Response;
}

/** As for curl, a proxy with no scheme speaks plain HTTP. */
function proxyIn(name: string): string | undefined {
  const given = process.env[name] || process.env[name.toUpperCase()];
  return given && (given.includes('://') ? given : `http://${given}`);
}

/** A `fetch` that obeys the proxy variables and `NO_PROXY`, if any proxy is set. 0 lets a body be silent for ever. */
export function proxiedFetch(silenceMs = 0): typeof fetch | undefined {
  const [httpProxy = '', httpsProxy = ''] = ['http_proxy', 'https_proxy'].map(proxyIn);
  if (!httpProxy && !httpsProxy) return undefined;
  let agent: Promise<unknown> | undefined;
  return async (url, init) => {
    agent ??= import('undici').then(({ EnvHttpProxyAgent, Pool }) => {
      // The caller has its own limit for the headers. Limits that are given to the agent miss a forwarded request.
      const factory = (origin: string | URL, options: object) =>
        new Pool(origin, { ...options, headersTimeout: 0, bodyTimeout: silenceMs });
      // Many proxies tunnel only to port 443, so plain HTTP is forwarded.
      return new EnvHttpProxyAgent({ httpProxy, httpsProxy, factory, proxyTunnel: false });
    });
    return fetch(url, { ...init, redirect: 'manual', dispatcher: await agent } as RequestInit);
  };
}
