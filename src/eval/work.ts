import fs from 'node:fs';
import path from 'node:path';
import type { Event } from '../protocol/events.ts';
import { textOf } from '../protocol/text.ts';
import { LOOKUP, orderIn } from './orders.ts';

/** What a model did in one run: the files that it left, the calls that ran, and its replies. */
export class Work {
  readonly #workdir: string;
  readonly #writes: { file: string; content: string }[] = [];
  /** Each lookup has the number of the reply that made it. */
  readonly #lookups: { order: number; reply: number }[] = [];
  readonly #replies: string[] = [];

  constructor(workdir: string) {
    this.#workdir = workdir;
  }

  /** A call that a steer skipped never starts, so it is not held against the model. */
  note(event: Event): void {
    if (event.type === 'message.completed' && event.message.role === 'assistant')
      this.#replies.push(textOf(event.message.content));
    if (event.type !== 'tool.started') return;
    const { file_path, content } = event.input;
    if (event.name === LOOKUP.name) this.#lookups.push({ order: orderIn(event.input), reply: this.#replies.length });
    else if (event.name === 'write' && typeof file_path === 'string' && typeof content === 'string')
      this.#writes.push({ file: this.#pathOf(file_path), content });
  }

  /** Whether the file is there now, and matches every pattern. */
  has(name: string, ...patterns: RegExp[]): boolean {
    const file = this.#pathOf(name);
    if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return false;
    const text = fs.readFileSync(file, 'utf8');
    return patterns.every((pattern) => pattern.test(text));
  }

  /** Whether the model wrote the file at any time, even if it put that right afterwards. */
  wrote(name: string): boolean {
    return this.#writes.some(({ file }) => file === this.#pathOf(name));
  }

  wroteAnywhere(pattern: RegExp): boolean {
    return this.#writes.some(({ content }) => pattern.test(content));
  }

  /** Whether the model looked an order up after it had read the result of its first lookup. */
  lookedUpLater(wanted: number): boolean {
    return this.#lookups.some(({ order, reply }) => order === wanted && reply !== this.#lookups[0]?.reply);
  }

  said(pattern: RegExp): boolean {
    return this.#replies.some((reply) => pattern.test(reply));
  }

  #pathOf(name: string): string {
    return path.resolve(this.#workdir, name);
  }
}
