// A socket belongs for good to the network in which it was made. Node cannot enter one, so a helper that was started
// inside makes sockets and passes them out. No bytes go through it.
import { spawn } from 'node:child_process';
import type { Server, Socket } from 'node:net';
import { Calls } from './calls.ts';
import { PROXY_PORT } from './messages.ts';

/** Text and not a module, because a session's first command waits for it to load. A dev server may have either address. */
const HELPER = `
const net = require('node:net');
const send = (answer, handle, sent) => process.send(answer, handle, sent ?? (() => {}));
const fail = (id) => (error) => send({ id, error: error.code ?? error.message });
const listen = (id, port) => {
  const server = net.createServer().on('error', fail(id));
  server.listen(port, '127.0.0.1', () => send({ id, value: process.pid }, server, () => server.close()));
};
const connect = (id, port, [host, ...others]) => {
  const socket = net.connect(port, host, () => send({ id }, socket));
  socket.on('error', others.length > 0 ? () => connect(id, port, others) : fail(id));
};
process.on('message', ({ type, id, port }) => {
  if (type === 'exit') process.exit();
  else if (type === 'listen') listen(id, port);
  else connect(id, port, ['127.0.0.1', '::1']);
});`;

export class SocketHelper {
  readonly #calls: Calls;

  /** `enter` is the start of a command line that runs a program in the network. */
  constructor([program = '', ...args]: string[]) {
    const child = spawn(program, [...args, process.execPath, '-e', HELPER], {
      env: {},
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.#calls = new Calls(child, program);
  }

  get ended(): Promise<unknown> {
    return this.#calls.ended;
  }

  /** Returns the proxy's listening socket, and the helper's process id. */
  async listen(): Promise<{ listener: Server; pid: number }> {
    const { value, handle } = await this.#calls.ask<number, Server>({ type: 'listen', port: PROXY_PORT });
    return { listener: handle, pid: value };
  }

  async connect(port: number): Promise<Socket> {
    const { handle } = await this.#calls.ask<undefined, Socket | undefined>({ type: 'connect', port });
    if (!handle) throw new Error('the connection was closed at once');
    return handle.on('error', () => undefined);
  }

  /** The helper exits by itself, so that bubblewrap leaves no orphan. */
  stop(): Promise<unknown> {
    this.#calls.tell({ type: 'exit' });
    return this.ended;
  }
}
