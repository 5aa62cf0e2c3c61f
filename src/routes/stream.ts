import type { ServerResponse } from 'node:http';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import type { Settings } from '../config.ts';
import type { Feed, Format, Frame } from '../protocol/frame.ts';
import type { Call } from './route.ts';

const FORMATS = {
  sse: { type: 'text/event-stream; charset=utf-8', heartbeat: ': heartbeat\n\n' },
  ndjson: { type: 'application/x-ndjson', heartbeat: '\n' },
};

/** Answers with a feed. It is written to the socket itself, which alone can tell that a viewer has stalled. */
export function stream(call: Call<never, { format?: Format | undefined }>, feed: Feed): Response {
  const { incoming, outgoing, bearer, tokens, metrics, settings, context } = call;
  const format = call.query.format ?? 'sse';
  const headers = {
    'content-type': FORMATS[format].type,
    'cache-control': 'no-store, no-transform',
    'x-accel-buffering': 'no',
  };
  if (incoming.method === 'HEAD' || outgoing.destroyed) return new Response(null, { headers });

  // The CORS middleware has put its headers on a response that will not be sent.
  const cors = settings.corsOrigins.length > 0 && { ...Object.fromEntries(context.res.headers), vary: 'Origin' };
  outgoing.writeHead(200, { ...cors, ...headers });
  // The headers share a packet with the first frames, if there are any yet. It is the socket that is corked, because
  // on Node 24 a corked response that fills up may never emit `drain`.
  const { socket } = outgoing;
  socket?.cork();
  outgoing.flushHeaders();
  process.nextTick(() => socket?.uncork());
  const pump = new Pump(feed, format, outgoing, settings);
  const releases = [feed.watch(pump.run), bearer && tokens.onInvalid(bearer, () => pump.end())];
  metrics.openStreams++;
  outgoing.once('close', () => {
    metrics.openStreams--;
    for (const release of releases) release?.();
  });
  pump.run();
  return RESPONSE_ALREADY_SENT;
}

/** Moves frames from a feed to a socket, and only as fast as the socket drains. A stalled viewer costs a cursor. */
class Pump {
  readonly #feed: Feed;
  readonly #format: Format;
  readonly #out: ServerResponse;
  /** Set while the store is being read, or other work is being given its turn. */
  #reading = false;
  #lastDrain = Date.now();

  constructor(feed: Feed, format: Format, out: ServerResponse, { heartbeatMs, stallTimeoutMs }: Settings) {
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
    if (this.#isOpen) this.#out.end();
  }

  get #isOpen(): boolean {
    return !this.#out.writableEnded && !this.#out.destroyed;
  }

  #send(frames: Frame[]): void {
    let text = '';
    for (const frame of frames) text += frame.as(this.#format);
    if (text && this.#isOpen && !this.#out.write(text)) this.#lastDrain = Date.now();
  }

  async #sendLater(frames: Promise<Frame[]>): Promise<void> {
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
