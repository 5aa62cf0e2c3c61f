import type { Event } from './events.ts';

export type Format = 'sse' | 'ndjson';

/** A frame that is longer than this goes out in pieces of this size. */
export const PIECE_BYTES = 64 * 1024;

/** A socket copies a string that it cannot send yet, where bytes are shared by all who wait for them. */
export const toSend = (text: string): string | Buffer => (text.length > PIECE_BYTES ? Buffer.from(text) : text);

/** An outgoing event, which is serialised when the first viewer needs it, and once for all viewers. */
export class Frame {
  readonly event: Event;
  readonly id: string | undefined;
  #sse: string | Buffer | undefined;
  #ndjson: string | Buffer | undefined;

  /** `json` is the event, if it has been serialised already. */
  constructor(event: Event, id?: string, json?: Buffer[]) {
    this.event = event;
    this.id = id;
    if (json) this.#sse = Buffer.concat([Buffer.from(this.#sseHead), ...json, Buffer.from('\n\n')]);
  }

  as(format: Format): string | Buffer {
    if (format === 'ndjson') {
      this.#ndjson ??= toSend(`${JSON.stringify({ ...this.event, id: this.id })}\n`);
      return this.#ndjson;
    }
    this.#sse ??= toSend(`${this.#sseHead}${JSON.stringify(this.event)}\n\n`);
    return this.#sse;
  }

  get #sseHead(): string {
    return `${this.id ? `id: ${this.id}\n` : ''}event: ${this.event.type}\ndata: `;
  }
}

/** All that a stream needs of what it sends. */
export type Sendable = Pick<Frame, 'as'>;

/** A viewer's place in a stream of events. */
export interface Feed<Item extends Sendable = Frame> {
  /** The next few frames, or none if the viewer has caught up. A promise means that the store had to be read. */
  read(): Item[] | Promise<Item[]>;
  /** True once nothing more will come. */
  readonly done: boolean;
  /** Calls `wake` when there may be more to read, until the returned function is called, which also closes the feed. */
  watch(wake: () => void): () => void;
}

/** A feed of one session, which can be opened again where it stopped. */
export interface SessionFeed extends Feed {
  /** The id to go on from. */
  readonly lastId: string;
  /** Whether the feed is done for good, and not only because its session has left this node's memory. */
  readonly isFinished: boolean;
}
