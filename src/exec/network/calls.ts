import type { ChildProcess, SendHandle } from 'node:child_process';
import type { Answer } from './messages.ts';

type Answered<Value, Handle> = { value: Value; handle: Handle };

/** Asks a child process questions, whose answers may bring a socket. The child keeps its parent alive only meanwhile. */
export class Calls {
  /** Resolves with the cause once the child has ended, which fails every open question. */
  readonly ended: Promise<string>;
  readonly #child: ChildProcess;
  readonly #waiting = new Map<number, (answer: Answer, handle?: SendHandle) => void>();
  #lastId = 0;
  #whyEnded: string | undefined;

  constructor(child: ChildProcess, name: string) {
    this.#child = child;
    let complaint = '';
    child.stderr?.setEncoding('utf8').on('data', (text) => {
      complaint = (complaint + text).slice(0, 500);
    });
    child.on('message', (answer: Answer, handle) => this.#waiting.get(answer.id)?.(answer, handle));
    this.ended = new Promise((resolve) => {
      const end = (cause: string) => {
        this.#whyEnded ??= `${name} ended (${complaint.trim() || cause})`;
        for (const [id, settle] of this.#waiting) settle({ id, error: this.#whyEnded });
        resolve(this.#whyEnded);
      };
      child.on('error', (error) => end(error.message));
      child.on('close', (code, signal) => end(signal ?? `exit status ${code}`));
    });
    this.#refWhileBusy();
  }

  ask<Value, Handle = undefined>(question: object): Promise<Answered<Value, Handle>> {
    if (this.#whyEnded) return Promise.reject(new Error(this.#whyEnded));
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, ({ value, error }, handle) => {
        this.#waiting.delete(id);
        this.#refWhileBusy();
        if (error) reject(new Error(error));
        else resolve({ value, handle } as Answered<Value, Handle>);
      });
      this.#refWhileBusy();
      this.tell({ ...question, id });
    });
  }

  /** A message is lost only with the child, whose end is reported. */
  tell(message: object): void {
    if (this.#child.connected) this.#child.send(message, () => undefined);
  }

  #refWhileBusy(): void {
    for (const handle of [this.#child, this.#child.channel]) this.#waiting.size > 0 ? handle?.ref() : handle?.unref();
  }
}
