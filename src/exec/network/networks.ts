// The server's side of the sessions' networks. There is one network process for the whole process, from the first on.
import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { nodeArguments } from '../../own-programs.ts';
import { Refusal } from '../../protocol/errors.ts';
import { messageOf } from '../../protocol/text.ts';
import { CERTIFICATE_VARIABLES } from '../environment.ts';
import type { Ending, Program } from '../launcher/messages.ts';
import { isProgram, systemProgram } from '../programs.ts';
import { Calls } from './calls.ts';
import { type Answers, type Notice, PROXY_PORT, type Question, type Upstream } from './messages.ts';
import { type HeldNamespaces, holdNamespaces, inNetwork, inNewNetwork } from './namespaces.ts';
import { explainRefusals, type Policy, type Refusals } from './policy.ts';

export const MAX_PREVIEW_CONNECTIONS = 256;

const [PROXY, LOCAL] = [`http://127.0.0.1:${PROXY_PORT}`, 'localhost,.localhost,127.0.0.1,::1,0.0.0.0'];

/** Programs differ in the case that they read. Node's `fetch` reads none unless it is told to. */
const PROXY_VARIABLES = {
  ...{ HTTP_PROXY: PROXY, HTTPS_PROXY: PROXY, ALL_PROXY: PROXY, NO_PROXY: LOCAL },
  ...{ http_proxy: PROXY, https_proxy: PROXY, all_proxy: PROXY, no_proxy: LOCAL },
  NODE_USE_ENV_PROXY: '1',
};

/** The lines that explain what the proxy refused while a command ran, if anything. */
export type Refused = { refusals: string };

type Start = (program: Program) => Promise<Ending>;

function explainFailure(error: unknown): never {
  const cure = "The operator can mend that, or share the machine's network with MIDTURN_NETWORK=host.";
  throw new Error(`The command was not run, since its network could not be made: ${messageOf(error)}. ${cure}`);
}

let running: Calls | undefined;
let lastId = 0;
/** The networks that the running process has open. */
const served = new Set<Network>();

/** Starts the process, unless it runs. */
export function networkProcess(): Calls {
  if (running) return running;
  const roots = Object.fromEntries(CERTIFICATE_VARIABLES.map((name) => [name, process.env[name]]));
  // Each look-up of a name holds a thread, and one session's slow ones must leave some for the others.
  const env = { ...roots, UV_THREADPOOL_SIZE: '64' };
  // It is detached for the launcher's reason: Ctrl-C is for the server alone.
  const child = spawn(process.execPath, nodeArguments('network'), {
    cwd: '/',
    env,
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  running = new Calls(child, "the server's network process");
  void running.ended.then(() => {
    running = undefined;
    for (const network of [...served]) network.reopen();
  });
  return running;
}

function upstreamOfServer(): Upstream {
  const read = (name: string) => process.env[name] || process.env[name.toUpperCase()];
  const [http, https] = [read('http_proxy'), read('https_proxy') || read('http_proxy')].map(
    (given) => given && (given.includes('://') ? given : `http://${given}`),
  );
  return { http, https, noProxy: read('no_proxy') ?? '' };
}

const tell = (notice: Notice) => running?.tell(notice);

const ask = <Type extends Question['type']>(question: Question & { type: Type }) =>
  networkProcess().ask<Answers[Type], Socket | undefined>(question);

/** The server holds the namespaces too, so that the commands in them outlast the network process. */
class Network {
  readonly #id = ++lastId;
  readonly #bwrap: string;
  readonly #commands = new Set<number>();
  #policy: Policy;
  #namespaces: HeldNamespaces | undefined;
  #opened: Promise<HeldNamespaces> | undefined;
  #isOpening = false;
  #isReleased = false;
  #connections = 0;

  constructor(bwrap: string, policy: Policy) {
    this.#bwrap = bwrap;
    this.#policy = policy;
  }

  setPolicy(policy: Policy): void {
    this.#policy = policy;
    if (this.#opened) tell({ type: 'policy', network: this.#id, policy });
  }

  async run(program: Program, start: Start): Promise<Ending & Refused> {
    const command = ++lastId;
    const opened = this.#open();
    this.#commands.add(command);
    tell({ type: 'command_started', network: this.#id, command });
    const env = { ...program.env, ...PROXY_VARIABLES };
    const ended = opened.then(
      (held) => start({ ...program, env, argv: [...inNetwork(held), ...program.argv] }),
      explainFailure,
    );
    await Promise.allSettled([ended]);
    const refusals = explainRefusals(await this.#endCommand(command), this.#policy.mode);
    return { ...(await ended), refusals };
  }

  /** Returns undefined if no command runs, so that nothing can be listening. */
  async connect(port: number): Promise<Socket | undefined> {
    if (this.#commands.size === 0) return undefined;
    if (this.#connections >= MAX_PREVIEW_CONNECTIONS)
      throw new Refusal('too_many_pending', `The session's previews have ${MAX_PREVIEW_CONNECTIONS} connections open.`);
    this.#connections++;
    const asked = this.#open().then(() => ask({ type: 'connect', network: this.#id, port }));
    const socket = (await asked.catch(() => undefined))?.handle;
    if (!socket) this.#connections--;
    return socket?.on('error', () => undefined).once('close', () => this.#connections--);
  }

  /** The network process has died. Running commands get their proxy back now, and otherwise the next command does. */
  reopen(): void {
    served.delete(this);
    this.#opened = undefined;
    if (this.#commands.size > 0) this.#open().catch(() => undefined);
  }

  release(): void {
    this.#isReleased = true;
    this.#closeIfUnused();
  }

  async #endCommand(command: number): Promise<Refusals> {
    this.#commands.delete(command);
    const asked = this.#opened && ask({ type: 'command_ended', network: this.#id, command });
    this.#closeIfUnused();
    return (await asked?.catch(() => undefined))?.value ?? {};
  }

  #open(): Promise<HeldNamespaces> {
    this.#opened ??= this.#openInProcess().catch((error) => {
      tell({ type: 'close', network: this.#id });
      this.#opened = undefined;
      throw error;
    });
    return this.#opened;
  }

  async #openInProcess(): Promise<HeldNamespaces> {
    const network = this.#id;
    if (!isProgram(systemProgram('nsenter'))) throw new Error('there is no nsenter, which is part of util-linux');
    const enter = this.#namespaces ? inNetwork(this.#namespaces) : inNewNetwork(this.#bwrap);
    const asked = ask({ type: 'open', network, enter, policy: this.#policy, upstream: upstreamOfServer() });
    for (const command of this.#commands) tell({ type: 'command_started', network, command });
    this.#isOpening = true;
    try {
      const { value } = await asked;
      this.#namespaces ??= holdNamespaces(value);
      served.add(this);
      return this.#namespaces;
    } finally {
      this.#isOpening = false;
      this.#closeIfUnused();
    }
  }

  #closeIfUnused(): void {
    if (!this.#isReleased || this.#isOpening || this.#commands.size > 0) return;
    if (served.delete(this)) tell({ type: 'close', network: this.#id });
    this.#namespaces?.close();
  }
}

/** Networks by a key, which commands that are to share one have in common. Each is made for its first command. */
export class Networks {
  readonly #bwrap: string;
  readonly #policies = new Map<string, Policy>();
  readonly #networks = new Map<string, Network>();

  constructor(bwrap: string) {
    this.#bwrap = bwrap;
  }

  /** A key needs a policy before its first command. A change holds at once, for open connections too. */
  setPolicy(key: string, policy: Policy): void {
    this.#policies.set(key, policy);
    this.#networks.get(key)?.setPolicy(policy);
  }

  /** Forgets a key. Its network is closed as soon as its commands have ended. */
  release(key: string): void {
    this.#networks.get(key)?.release();
    this.#networks.delete(key);
    this.#policies.delete(key);
  }

  /** Has `start` run a program in a key's network, and never in any other. */
  async run(key: string, program: Program, start: Start): Promise<Ending & Refused> {
    const policy = this.#policies.get(key);
    if (!policy) throw new Error("The command was not run, since its session's network has been closed.");
    const network = this.#networks.get(key) ?? new Network(this.#bwrap, policy);
    this.#networks.set(key, network);
    return network.run(program, start);
  }

  /** Connects to a port on a network's loopback. Returns undefined if nothing listens there. */
  async connect(key: string, port: number): Promise<Socket | undefined> {
    return this.#networks.get(key)?.connect(port);
  }
}
