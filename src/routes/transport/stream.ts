import type { Writable } from 'node:stream';
import type { Settings } from '../../config.ts';
import { type Feed, type Format, PIECE_BYTES, type Sendable } from '../../protocol/frame.ts';
import type { TurnQuery } from '../../protocol/queries.ts';
import type { ApiRequest } from '../route.ts';
import type { InFlight } from './in-flight.ts';

export const asksForStream = (query: Partial<TurnQuery>, { req }: ApiRequest['context']): boolean =>
  query.stream ?? (query.format !== undefined || !!req.header('accept')?.includes('text/event-stream'));

/** Answers with a feed, which is read only as fast as the viewer reads. */
export function stream(
  req: ApiRequest<never, { format?: Format | undefined }>,
  feed: Feed<Sendable>,
  more = {},
): Response {
  const { connection, bearer, tokens, metrics, settings, context } = req;
  const format = req.query.format ?? 'sse';
  const headers = {
    'content-type': FORMATS[format].type,
    'cache-control': 'no-store, no-transform',
    'x-accel-buffering': 'no',
    ...more,
  };
  if (context.req.method === 'HEAD' || context.req.raw.signal.aborted) {
    feed.watch(() => undefined)();
    return new Response(null, { headers });
  }

  const cors = settings.corsOrigins.length > 0 ? { ...Object.fromEntries(context.res.headers), vary: 'Origin' } : {};
  const { out, response } = connection.openStream(headers, cors);
  const pump = new Pump(feed, format, out, req);
  const releases = [feed.watch(pump.run), tokens.onInvalid(bearer, () => pump.end()), req.places.keep(bearer)];
  metrics.openStreams++;
  out.once('close', () => {
    metrics.openStreams--;
    for (const release of releases) release();
  });
  pump.run();
  return response;
}

export const FORMATS = {
  sse: { type: 'text/event-stream; charset=utf-8', heartbeat: ': heartbeat\n\n' },
  ndjson: { type: 'application/x-ndjson', heartbeat: '\n' },
};

/**
 * Moves frames from a feed to a response, only as fast as the client reads. A stalled viewer costs a cursor, and a share
 * in the frames that it was last given.
 */
export class Pump {
  readonly #feed: Feed<Sendable>;
  readonly #format: Format;
  readonly #out: Writable;
  readonly #inFlight: InFlight;
  /** Frames that have been read, and not yet written. */
  #frames: Sendable[] = [];
  /** A large frame that is going out in pieces, and how much of it has been sent. */
  #large: { bytes: Buffer; sent: number } | undefined;
  /** True while the store is being read, or the pump has yielded to the event loop. */
  #reading = false;
  #lastDrain = Date.now();
  /** Returns the text that ends the stream. */
  ending = (): string => '';

  constructor(feed: Feed<Sendable>, format: Format, out: Writable, server: { settings: Settings; inFlight: InFlight }) {
    const { heartbeatMs, stallTimeoutMs } = server.settings;
    this.#feed = feed;
    this.#format = format;
    this.#out = out;
    this.#inFlight = server.inFlight;
    const timer = setInterval(() => this.#beat(stallTimeoutMs), heartbeatMs);
    out.on('drain', () => {
      this.#lastDrain = Date.now();
      // A socket that takes all at once emits `drain` in the same event loop iteration. Only one wait may be under way,
      // or the end of the first would let a second read of the store begin.
      if (this.#large && !this.#reading) this.#runLater();
      else this.run();
    });
    out.once('close', () => {
      clearInterval(timer);
      this.#release();
    });
  }

  readonly run = (): void => {
    while (!this.#reading && this.#isOpen && !this.#out.writableNeedDrain) {
      const frames = this.#frames.length > 0 ? this.#frames : this.#feed.read();
      if (frames instanceof Promise) void this.#sendLater(frames);
      else if (frames.length > 0) this.#send(frames);
      else {
        if (this.#feed.done) this.end();
        return;
      }
    }
  };

  end(): void {
    if (this.#large) this.#cut();
    else if (this.#isOpen) this.#out.end(this.ending());
  }

  get #isOpen(): boolean {
    return !this.#out.writableEnded && !this.#out.destroyed;
  }

  /** Makes one write: of the frames before the first large one, or else of a piece of that. */
  #send(frames: Sendable[]): void {
    if (!this.#isOpen) return;
    this.#frames = frames;
    const first = frames[0]?.as(this.#format) ?? '';
    if (typeof first !== 'string') return this.#sendPiece(first);
    const large = frames.findIndex((frame) => typeof frame.as(this.#format) !== 'string');
    this.#frames = large < 0 ? [] : frames.splice(large);
    let text = '';
    for (const frame of frames) text += frame.as(this.#format);
    if (text) this.#write(text);
  }

  #sendPiece(bytes: Buffer): void {
    const from = this.#large?.sent ?? 0;
    const sent = from + PIECE_BYTES;
    this.#large = { bytes, sent };
    this.#write(bytes.subarray(from, sent));
    if (sent < bytes.length) return this.#inFlight.hold(bytes, bytes.length, this.#cut);
    this.#frames.shift();
    this.#release();
  }

  #write(data: string | Buffer): void {
    if (!this.#out.write(data)) this.#lastDrain = Date.now();
  }

  #release(): void {
    if (this.#large) this.#inFlight.release(this.#large.bytes, this.#cut);
    this.#large = undefined;
  }

  /** Closes the connection. The viewer resumes from its last id. */
  readonly #cut = (): void => {
    this.#release();
    this.#out.destroy();
  };

  async #sendLater(frames: Promise<Sendable[]>): Promise<void> {
    this.#reading = true;
    try {
      this.#send(await frames);
    } catch {
      // The viewer is told what is wrong when it resumes.
      this.#cut();
    }
    this.#runLater();
  }

  /** A long replay or a large frame must not keep the event loop to itself. */
  #runLater(): void {
    this.#reading = true;
    setImmediate(() => {
      this.#reading = false;
      this.run();
    });
  }

  #beat(stallTimeoutMs: number): void {
    const out = this.#out;
    if (!this.#isOpen || out.writableNeedDrain) {
      if (Date.now() - this.#lastDrain >= stallTimeoutMs) out.destroy();
    } else if (!this.#large) out.write(FORMATS[this.#format].heartbeat);
  }
}
