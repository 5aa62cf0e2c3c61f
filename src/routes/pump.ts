import type { Writable } from 'node:stream';
import type { Settings } from '../config.ts';
import type { Feed, Format, Sendable } from '../protocol/frame.ts';

export const FORMATS = {
  sse: { type: 'text/event-stream; charset=utf-8', heartbeat: ': heartbeat\n\n' },
  ndjson: { type: 'application/x-ndjson', heartbeat: '\n' },
};

/** Moves frames from a feed to a response, and only as fast as that drains. A stalled viewer costs a cursor. */
export class Pump {
  readonly #feed: Feed<Sendable>;
  readonly #format: Format;
  readonly #out: Writable;
  /** Set while the store is being read, or other work is being given its turn. */
  #reading = false;
  #lastDrain = Date.now();
  /** Gives the text that ends the stream. */
  ending = (): string => '';

  constructor(feed: Feed<Sendable>, format: Format, out: Writable, { heartbeatMs, stallTimeoutMs }: Settings) {
    this.#feed = feed;
    this.#format = format;
    this.#out = out;
    const timer = setInterval(() => this.#beat(stallTimeoutMs), heartbeatMs);
    out.on('drain', () => {
      this.#lastDrain = Date.now();
      this.run();
    });
    out.once('close', () => clearInterval(timer));
  }

  readonly run = (): void => {
    while (!this.#reading && this.#isOpen && !this.#out.writableNeedDrain) {
      const frames = this.#feed.read();
      if (frames instanceof Promise) void this.#sendLater(frames);
      else if (frames.length > 0) this.#send(frames);
      else {
        if (this.#feed.done) this.end();
        return;
      }
    }
  };

  end(): void {
    if (this.#isOpen) this.#out.end(this.ending());
  }

  get #isOpen(): boolean {
    return !this.#out.writableEnded && !this.#out.destroyed;
  }

  #send(frames: Sendable[]): void {
    let text = '';
    for (const frame of frames) text += frame.as(this.#format);
    if (text && this.#isOpen && !this.#out.write(text)) this.#lastDrain = Date.now();
  }

  async #sendLater(frames: Promise<Sendable[]>): Promise<void> {
    this.#reading = true;
    try {
      this.#send(await frames);
    } catch {
      // The viewer resumes from its last id, and is then told what is wrong.
      this.#out.destroy();
    }
    // A long replay must not keep the event loop to itself.
    setImmediate(() => {
      this.#reading = false;
      this.run();
    });
  }

  #beat(stallTimeoutMs: number): void {
    const out = this.#out;
    if (this.#isOpen && !out.writableNeedDrain) out.write(FORMATS[this.#format].heartbeat);
    else if (Date.now() - this.#lastDrain >= stallTimeoutMs) out.destroy();
  }
}
