// A loopback proxy in front of an app, which loses what a bad network would. It follows the app across restarts.
import { once } from 'node:events';
import net from 'node:net';
import { onTestFinished } from 'vitest';
import type { App } from '../support/app.ts';

export class FlakyProxy {
  url = '';
  /** Each of the next connections is cut after this many bytes of answers. At 0, the request is still carried out. */
  readonly budgets: number[] = [];
  /** While set, new connections are reset. */
  down = false;
  /** While set, connections stay open and no answer gets through. */
  silent = false;
  cuts = 0;
  readonly #sockets = new Set<net.Socket>();

  static async start(app: App): Promise<FlakyProxy> {
    const proxy = new FlakyProxy();
    const server = net.createServer((client) => proxy.#relay(client, Number(new URL(app.url).port)));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    proxy.url = `http://127.0.0.1:${(server.address() as net.AddressInfo).port}`;
    onTestFinished(() => {
      server.close();
      proxy.cut();
    });
    return proxy;
  }

  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  #relay(client: net.Socket, port: number): void {
    if (this.down) return void client.destroy();
    const server = net.connect(port, '127.0.0.1');
    this.#sockets.add(client);
    let budget: number | undefined;
    client.on('error', () => server.destroy()).pipe(server);
    client.on('close', () => this.#sockets.delete(client) && server.destroy());
    server.on('error', () => client.destroy()).on('close', () => client.end());
    server.on('data', (bytes) => {
      if (this.silent) return;
      budget ??= this.budgets.shift() ?? Number.POSITIVE_INFINITY;
      client.write(bytes.subarray(0, budget));
      budget -= bytes.length;
      if (budget >= 0) return;
      this.cuts++;
      server.destroy();
    });
  }
}
