import { once } from 'node:events';
import net from 'node:net';
import { onTestFinished } from 'vitest';

/** A message that has left its client, which will hear nothing more on that connection. */
interface Held {
  /** Passes the message on. Resolves when the server next says something. */
  deliver(): Promise<unknown>;
  /** Closes the client's side alone. */
  cutClient(): void;
}

/** A way to a port on loopback. `silence` leaves its connections open and passes nothing more on them. */
export async function relayTo(port: number) {
  const sockets: net.Socket[] = [];
  let trap: { pattern: RegExp; resolve(held: Held): void } | undefined;
  const server = net.createServer((client) => {
    sockets.push(client.on('error', () => undefined));
    if (relay.answer) return void client.once('data', () => client.end(relay.answer));
    const target = net.connect(port, '127.0.0.1').on('error', () => client.destroy());
    sockets.push(target);
    const watch = (bytes: Buffer) => {
      if (!trap?.pattern.test(bytes.toString('latin1'))) return void target.write(bytes);
      client.removeAllListeners('data').removeAllListeners('end');
      target.unpipe().resume();
      const deliver = () => {
        target.write(bytes);
        return once(target, 'data');
      };
      trap.resolve({ deliver, cutClient: () => client.destroy() });
      trap = undefined;
    };
    client.on('data', watch).on('end', () => target.end());
    target.pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const relay = {
    port: server.address().port,
    /** If set, this is what each new connection gets. */
    answer: undefined,
    silence: () => sockets.map((socket) => socket.unpipe().pause()),
    cut: () => sockets.map((socket) => socket.destroy()),
    /** Holds the next message to the server that matches. */
    holdNext: (pattern: RegExp) =>
      new Promise<Held>((resolve) => {
        trap = { pattern, resolve };
      }),
    urlFor: (url: string) => Object.assign(new URL(url), { port: relay.port }).href,
  };
  onTestFinished(() => void (server.close() && relay.cut()));
  return relay;
}
