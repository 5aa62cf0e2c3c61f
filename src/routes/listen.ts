import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { type Settings, urlOf } from '../config.ts';
import { messageOf } from '../protocol/text.ts';

/** How long the last frames and answers get to leave, once streams have been ended. */
const FLUSH_MS = 1000;

export async function listen(
  listener: http.RequestListener,
  { host, port }: Settings,
): Promise<{ url: string; stop(): Promise<void> }> {
  // A proxy keeps idle connections for a minute or so, and must be the one to close them.
  const server = http.createServer({ keepAliveTimeout: 75_000 }, listener);
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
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
    const cutting = setTimeout(() => server.closeAllConnections(), FLUSH_MS);
    await closed;
    clearInterval(sweeping);
    clearTimeout(cutting);
  };
  return { url: urlOf(host, (server.address() as AddressInfo).port), stop };
}
