import type { IncomingMessage, ServerResponse } from 'node:http';

/** Lets pages of the listed origins call the API. The headers go on the socket's response, so streams get them too. */
export function allowOrigin(origins: string[], { headers, method }: IncomingMessage, outgoing: ServerResponse): void {
  if (origins.length === 0) return;
  outgoing.setHeader('vary', 'Origin');
  const { origin } = headers;
  if (!origin || !(origins.includes(origin) || origins.includes('*'))) return;
  outgoing.setHeader('access-control-allow-origin', origin);
  outgoing.setHeader('access-control-expose-headers', 'Idempotent-Replayed, Retry-After');
  if (method !== 'OPTIONS') return;
  outgoing.setHeader('access-control-allow-methods', 'GET, POST, PATCH, DELETE');
  outgoing.setHeader(
    'access-control-allow-headers',
    'Authorization, Cache-Control, Content-Type, Idempotency-Key, Last-Event-ID',
  );
  outgoing.setHeader('access-control-max-age', '7200');
}
