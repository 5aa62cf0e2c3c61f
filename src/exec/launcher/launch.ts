// The server's side of the launcher. There is one for the whole process, from the first program on.
import { type ChildProcess, spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { packaged } from '../../package.ts';
import { signalGroup } from '../group.ts';
import type { Ending, News, Order, Program } from './messages.ts';

interface LaunchOptions {
  /** For its stdin, which stays open. It is sent once the program can be killed, and not if it has been. */
  input?: string;
  /** Its stdout and stderr, in the order they were written. The program waits while the server is behind. */
  output(text: string): void;
  /** Kills the whole group, at once if it has started. */
  signal?: AbortSignal;
  /** Counted from its start. */
  timeoutMs?: number;
}

/** The less memory it writes in, the less each process that it starts costs it. */
const SMALL = ['--max-semi-space-size=1', '--single-threaded-gc'];

let launcher: Launcher | undefined;
let lastId = 0;

/**
 * Runs a program as a process group, which outlives neither the program nor the server. Rejects if it could not be
 * started, or if the launcher dies, which kills the program too.
 */
export function launch(program: Program, { input = '', output, signal, timeoutMs }: LaunchOptions): Promise<Ending> {
  if (!launcher?.isAlive) launcher = new Launcher();
  const [own, id] = [launcher, ++lastId];
  let timer: NodeJS.Timeout | undefined;
  let stopped: Ending['stopped'];
  let group: number | undefined;
  const stop = (why: Ending['stopped']) => {
    stopped ??= why;
    if (group) signalGroup(group, 'SIGKILL');
  };
  const abort = () => stop('aborted');
  const begin = (pid: number) => {
    group = pid;
    if (signal?.aborted) return abort();
    signal?.addEventListener('abort', abort);
    if (timeoutMs) timer = setTimeout(stop, timeoutMs, 'timeout');
    own.send({ type: 'input', id, text: input });
  };
  return new Promise((resolve, reject) => {
    own.start(id, program, (news) => {
      if (news.type === 'started') return begin(news.pid);
      if (news.type === 'output') return output(news.text);
      // A sandbox that is still being built does not yet die with the launcher.
      if (news.type === 'failed') stop(undefined);
      // From here on, the group's id may be given to someone else.
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
      if (news.type === 'failed') reject(new Error(news.message));
      else resolve({ ...news.ending, stopped: news.ending.stopped ?? stopped });
    });
  });
}

class Launcher {
  isAlive = true;
  readonly #child: ChildProcess;
  readonly #listeners = new Map<number, (news: News) => void>();

  constructor() {
    const args = import.meta.url.endsWith('.ts')
      ? [
          '--import',
          createRequire(import.meta.url).resolve('tsx'),
          fileURLToPath(packaged('src/exec/launcher/main.ts')),
        ]
      : [fileURLToPath(packaged('dist/launcher.js'))];
    // It is detached so that Ctrl-C reaches only the server, which gives its turns time to end.
    const options = { cwd: '/', env: {}, detached: true, serialization: 'advanced' } as const;
    this.#child = spawn(process.execPath, [...SMALL, ...args], {
      ...options,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    this.#child.on('message', (news: News & { id: number }) => this.#hear(news.id, news));
    this.#child.on('error', (error) => this.#lose(error.message));
    this.#child.on('exit', (code, signal) => this.#lose(signal ?? `exit status ${code}`));
  }

  start(id: number, program: Program, listener: (news: News) => void): void {
    this.#listeners.set(id, listener);
    this.#holdServer();
    this.send({ type: 'start', id, program });
  }

  send(order: Order): void {
    // An order is lost only with the launcher, whose end is reported.
    if (this.#child.connected) this.#child.send(order, () => undefined);
  }

  #hear(id: number, news: News): void {
    this.#listeners.get(id)?.(news);
    if (news.type !== 'ended' && news.type !== 'failed') return;
    this.#listeners.delete(id);
    this.#holdServer();
  }

  #lose(why: string): void {
    this.isAlive = false;
    const message = `The server's process that runs commands ended (${why}), so this one was killed or never began.`;
    for (const id of this.#listeners.keys()) this.#hear(id, { type: 'failed', message });
  }

  /** An idle launcher does not keep the server's process from exiting. */
  #holdServer(): void {
    for (const handle of [this.#child, this.#child.channel]) this.#listeners.size > 0 ? handle?.ref() : handle?.unref();
  }
}
