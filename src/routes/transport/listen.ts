import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { type Settings, urlOf } from '../../config.ts';
import { noteConnection } from '../../event-loop.ts';
import { replyOn } from '../../exec/network/relay.ts';
import { messageOf } from '../../protocol/text.ts';
import { type Connection, FLUSH_MS, type Handler, TUNNEL } from './connection.ts';
import type { InFlight } from './in-flight.ts';

export function listenerFor(handle: Handler, inFlight: InFlight, overrideGlobalObjects: boolean): http.RequestListener {
  const answer = getRequestListener((request, bindings) => handle(request, connectionOf(bindings as HttpBindings)), {
    overrideGlobalObjects,
  });
  return (incoming, outgoing) => void answer(incoming, outgoing).then(() => holdUnsent(outgoing, inFlight));
}

/** An answer that is not a stream is written whole, and stays in memory until its client has read it. */
function holdUnsent(outgoing: http.ServerResponse, inFlight: InFlight): void {
  if (!outgoing.writableEnded || outgoing.destroyed || outgoing.writableLength === 0) return;
  outgoing.once('close', () => inFlight.release(outgoing));
  inFlight.hold(outgoing, outgoing.writableLength, () => inFlight.release(outgoing.destroy()));
}

/** Bodies and streams use the socket itself. Web streams are slower, and cannot close a stalled viewer's socket. */
const connectionOf = ({ incoming, outgoing }: HttpBindings): Connection => ({
  isLate: false,
  isMounted: false,
  setHeader: (name, value) => outgoing.setHeader(name, value),
  body: () => incoming,
  openStream(headers, middleware) {
    outgoing.writeHead(200, { ...middleware, ...headers });
    // The headers share a packet with the first frames, if there are any yet. The socket is corked, because
    // on Node 24 a corked response that fills up may never emit `drain`.
    const { socket } = outgoing;
    socket?.cork();
    outgoing.flushHeaders();
    process.nextTick(() => socket?.uncork());
    return { out: outgoing, response: RESPONSE_ALREADY_SENT };
  },
});

/**
 * Once a server listens for upgrades, Node takes every request with that header for one, and does not read its body.
 * Some clients offer h2c with each request, so the flag that Node goes by is set only for the protocols in use here.
 */
class Incoming extends http.IncomingMessage {
  declare offersUpgrade: boolean;

  set upgrade(isOffered: boolean) {
    this.offersUpgrade = isOffered;
  }

  get upgrade(): boolean {
    if (!this.offersUpgrade) return false;
    const [{ method }, protocol] = [this, this.headers.upgrade?.toLowerCase()];
    return method === 'CONNECT' || protocol === (method === 'GET' ? 'websocket' : TUNNEL);
  }
}

export async function listen(
  listener: http.RequestListener,
  { host, port }: Settings,
): Promise<{ url: string; stop(): Promise<void> }> {
  // A proxy keeps idle connections for a minute or so, and must be the one to close them.
  // Node would cut a request's body after five minutes, which is too soon for a large file.
  const server = http.createServer(
    { keepAliveTimeout: 75_000, requestTimeout: 3_600_000, IncomingMessage: Incoming },
    listener,
  );
  server.on('upgrade', (request, _, head) => listener(request, replyOn(request, head)));
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  server.on('connection', noteConnection);
  try {
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  } catch (error) {
    throw new Error(`Cannot listen on ${host} port ${port} (MIDTURN_HOST, MIDTURN_PORT): ${messageOf(error)}`);
  }

  const stop = async () => {
    const closed = once(server.close(), 'close');
    // Node does not count a connection that was opened ahead of need as idle.
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
    const sweeping = setInterval(() => server.closeIdleConnections(), 5);
    // `closeAllConnections` would leave out those that have been upgraded.
    const cutting = setTimeout(() => {
      for (const socket of sockets) socket.destroy();
    }, FLUSH_MS);
    await closed;
    clearInterval(sweeping);
    clearTimeout(cutting);
  };
  return { url: urlOf(host, (server.address() as AddressInfo).port), stop };
}
