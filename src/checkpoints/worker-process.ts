// The server's side of a checkpoint worker, which is started when it is first needed, and again if it dies.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { nodeArguments } from '../own-programs.ts';
import { Refusal } from '../protocol/errors.ts';
import type { Answer, Piece, Requests, WorkerSettings } from './messages.ts';

export class WorkerProcess {
  readonly #settings: WorkerSettings;
  readonly #pending = new Map<number, (message: Omit<Answer, 'id'> | Piece) => void>();
  #child: ChildProcess | undefined;
  #lastId = 0;
  #isClosed = false;

  constructor(settings: WorkerSettings) {
    this.#settings = settings;
  }

  get isRunning(): boolean {
    return this.#child !== undefined;
  }

  async ask<Name extends keyof Requests>(name: Name, ...args: Parameters<Requests[Name]>) {
    if (this.#isClosed) throw new Refusal('unavailable', 'The server has shut down. Try again shortly.');
    const id = ++this.#lastId;
    let joined: Buffer | undefined;
    const answered = new Promise<Omit<Answer, 'id'>>((resolve) =>
      this.#pending.set(id, (message) => {
        if (!('bytes' in message)) return resolve(message);
        joined ??= Buffer.alloc(message.total);
        joined.set(message.bytes, message.at);
      }),
    );
    this.#child ??= this.#start();
    // A request is lost only with the worker, whose end is reported.
    this.#child.send({ id, name, args }, () => undefined);
    const { value, error } = await answered.finally(() => this.#pending.delete(id));
    if (!error) return (joined ?? value) as ReturnType<Requests[Name]>;
    throw new Refusal(
      error.code ?? 'unavailable',
      error.code ? error.message : `Checkpoints failed: ${error.message}.`,
    );
  }

  /** The worker exits between two of its transactions, as it does when the server dies. */
  async close(): Promise<void> {
    this.#isClosed = true;
    const child = this.#child;
    if (!child?.connected) return;
    child.disconnect();
    await once(child, 'exit').catch(() => undefined);
  }

  #start(): ChildProcess {
    const given = [JSON.stringify(this.#settings), String(process.pid)];
    // It is detached so that Ctrl-C reaches only the server, which gives its turns time to end.
    const child = spawn(process.execPath, [...nodeArguments('checkpoints'), ...given], {
      cwd: '/',
      env: {},
      detached: true,
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    const failAll = (why: string) => {
      if (this.#child !== child) return;
      this.#child = undefined;
      for (const settle of this.#pending.values()) settle({ error: { message: `their process ended (${why})` } });
    };
    return child
      .on('message', (message: Answer | Piece) => this.#pending.get(message.id)?.(message))
      .on('error', (error) => failAll(error.message))
      .on('exit', (code, signal) => failAll(signal ?? `exit status ${code}`));
  }
}
