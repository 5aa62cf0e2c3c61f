// The network process. It makes the sessions' networks and runs their proxies, so that neither delays the server.
import type { Socket } from 'node:net';
import os from 'node:os';
import { messageOf } from '../../protocol/text.ts';
import { Slots } from '../../slots.ts';
import { attempt } from '../../workspace/best-effort.ts';
import type { Answer, Namespaces, Notice, Question } from './messages.ts';
import { type HeldNamespaces, holdNamespaces, inNetwork } from './namespaces.ts';
import type { RefusalCause, Refusals } from './policy.ts';
import { EgressProxy } from './proxy.ts';
import { SocketHelper } from './sockets.ts';

/** For each cause, in one command's result. */
const MAX_NAMED_HOSTS = 50;

/** A helper is kept for this long after a preview's last connection began. */
const HELPER_IDLE_MS = 30_000;

const opening = new Slots(os.availableParallelism());

class Network {
  readonly proxy: EgressProxy;
  /** The running commands. A connection does not tell whose it is, so each of them hears of every refusal. */
  readonly commands = new Map<number, Refusals>();
  #namespaces: HeldNamespaces | undefined;
  #helper: SocketHelper | undefined;
  #helperTimer: NodeJS.Timeout | undefined;
  /** Resolves once every helper that was stopped has ended. */
  #helpersEnded: Promise<unknown> = Promise.resolve();

  constructor({ upstream, policy }: Question & { type: 'open' }) {
    this.proxy = new EgressProxy(upstream, (cause, host) => this.#noteRefusal(cause, host));
    this.proxy.setPolicy(policy);
  }

  async open(enter: string[]): Promise<Namespaces> {
    const helper = new SocketHelper(enter);
    try {
      const { listener, pid } = await helper.listen();
      this.proxy.listen(listener);
      this.#namespaces = holdNamespaces({ user: `/proc/${pid}/ns/user`, net: `/proc/${pid}/ns/net` });
      return this.#namespaces;
    } finally {
      void helper.stop();
    }
  }

  connect(port: number): Promise<Socket> {
    if (!this.#namespaces || this.commands.size === 0) throw new Error('no command is running');
    if (!this.#helper) {
      const helper = new SocketHelper(inNetwork(this.#namespaces));
      void helper.ended.then(() => this.#helper === helper && this.#stopHelper());
      this.#helper = helper;
      this.#helperTimer = setTimeout(() => this.#stopHelper(), HELPER_IDLE_MS);
    }
    this.#helperTimer?.refresh();
    return this.#helper.connect(port);
  }

  endCommand(command: number): Refusals {
    const refusals = this.commands.get(command) ?? {};
    this.commands.delete(command);
    if (this.commands.size === 0) this.#stopHelper();
    return refusals;
  }

  close(): void {
    this.proxy.close();
    this.#stopHelper();
    void this.#helpersEnded.then(() => this.#namespaces?.close());
  }

  #stopHelper(): void {
    if (!this.#helper) return;
    clearTimeout(this.#helperTimer);
    const ended = this.#helper.stop();
    this.#helpersEnded = this.#helpersEnded.then(() => ended);
    this.#helper = undefined;
  }

  #noteRefusal(cause: RefusalCause, host: string): void {
    for (const refusals of this.commands.values()) {
      const hosts = refusals[cause] ?? [];
      if (hosts.length > MAX_NAMED_HOSTS || hosts.includes(host)) continue;
      refusals[cause] = [...hosts, hosts.length < MAX_NAMED_HOSTS ? host : 'and more'];
    }
  }
}

const networks = new Map<number, Network>();

async function answer(question: Question): Promise<{ value?: unknown; socket?: Socket }> {
  if (question.type === 'open') networks.set(question.network, new Network(question));
  const network = networks.get(question.network);
  if (!network) throw new Error('the network has been closed');
  if (question.type === 'command_ended') return { value: network.endCommand(question.command) };
  if (question.type === 'connect') return { socket: await network.connect(question.port) };
  const free = await opening.take();
  return { value: await network.open(question.enter).finally(free) };
}

function take(notice: Notice): void {
  const network = networks.get(notice.network);
  if (notice.type === 'command_started') return void network?.commands.set(notice.command, {});
  if (notice.type === 'policy') return network?.proxy.setPolicy(notice.policy);
  network?.close();
  networks.delete(notice.network);
}

const send = (message: Answer, socket?: Socket) => process.send?.(message, socket, undefined, () => undefined);

process.on('message', (message: Notice | (Question & { id: number })) => {
  if (!('id' in message)) return take(message);
  const { id } = message;
  answer(message).then(
    ({ value, socket }) => send({ id, value }, socket),
    (error) => send({ id, error: messageOf(error) }),
  );
});

// The server is gone, however it went.
process.on('disconnect', () => process.exit());

// A download must not take the processor from a steer.
attempt(() => os.setPriority(Math.min(19, os.getPriority() + 10)));
