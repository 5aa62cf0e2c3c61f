// Passes HTTP on, for the proxy and for previews. Both directions are parsed, so neither side can smuggle a message.
import http from 'node:http';
import type { Duplex } from 'node:stream';

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect)$/;

export const endToEnd = (headers: http.IncomingHttpHeaders): http.IncomingHttpHeaders =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));

/** An answer of Midturn's own. One that has begun can only be cut off. */
export function answerPlainly(reply: http.ServerResponse, status: number, text: string): void {
  if (reply.headersSent) return void reply.destroy();
  const headers = { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store' };
  reply.writeHead(status, http.STATUS_CODES[status], headers).end(`${text.trimEnd()}\n`);
}

/** Node hands over a CONNECT or an upgrade as a bare socket. This lets it be answered, once, as any request is. */
export function replyOn(request: http.IncomingMessage, head: Buffer): http.ServerResponse {
  const { socket } = request;
  const reply = new http.ServerResponse(request);
  socket.on('error', () => undefined).on('drain', () => reply.emit('drain'));
  socket.unshift(head);
  // A client that leaves before any answer would otherwise hold its connection until one came.
  const written = socket.bytesWritten;
  socket.once('end', () => socket.bytesWritten === written && socket.destroy());
  reply.shouldKeepAlive = false;
  // It throws if the client has not waited for the answer to its last request.
  try {
    reply.assignSocket(socket);
  } catch {
    socket.destroy();
    reply.destroy();
  }
  return reply.once('finish', () => socket.destroySoon());
}

/** Joins two connections. When one closes, the other does too, once it has sent what it holds. */
export function splice(first: Duplex, second: Duplex): void {
  for (const [from, to] of [
    [first, second],
    [second, first],
  ] as const) {
    const close = () => to.end(() => to.destroy());
    from.on('error', () => to.destroy()).pipe(to);
    if (from.destroyed) close();
    else from.once('close', close);
  }
}

/** Sends a request over `target`, which is used for no other, and its response back. `headers` may ask for an upgrade. */
export function relay(
  reply: http.ServerResponse,
  target: Duplex,
  { path, headers }: { path: string; headers: http.OutgoingHttpHeaders },
): void {
  const { req: request } = reply;
  const fail = (error: Error) => answerPlainly(reply, 502, `The server gave no valid answer: ${error.message}`);
  const framing = request.headers['transfer-encoding'] && { 'transfer-encoding': 'chunked' };
  const options = { method: request.method, path, headers: { ...headers, ...framing }, createConnection: () => target };
  const onward = http.request(options).on('error', (error) => reply.headersSent || fail(error));
  onward.on('response', (response) => {
    response.on('error', fail);
    // Node parses a status or a header that it refuses to send.
    try {
      reply.writeHead(response.statusCode ?? 502, endToEnd(response.headers));
    } catch (error) {
      return fail(error as Error);
    }
    // An event stream's viewer waits for the headers.
    if (!response.headers['content-length']) reply.flushHeaders();
    response.pipe(reply);
  });
  onward.on('upgrade', ({ rawHeaders }, _, head) => {
    if (!headers.upgrade) return fail(new Error('it changed the protocol unasked'));
    const lines = rawHeaders.map((text, index) => (index % 2 ? `${text}\r\n` : `${text}: `));
    request.socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
    request.socket.write(head);
    splice(request.socket, target);
  });
  request.pipe(onward);
}

/** Aborts when a reply is over or its client has gone. A pipelined reply that waits for its turn is told of neither. */
export function untilClosed(reply: http.ServerResponse): AbortController {
  const controller = new AbortController();
  const { socket } = reply.req;
  const abort = () => {
    socket.off('close', abort);
    controller.abort();
  };
  reply.once('close', abort);
  socket.setMaxListeners(0).once('close', abort);
  if (socket.destroyed) abort();
  return controller;
}
