import { once } from 'node:events';
import { Readable, Writable } from 'node:stream';
import { Refusal } from '../../protocol/errors.ts';
import { type Connection, FLUSH_MS, type Handler, SHUT_DOWN } from './connection.ts';

/** Serves requests that another server passes on, using nothing of them but the standard Request. */
export function mount(handle: Handler): { fetch(request: Request): Promise<Response>; stop(): Promise<void> } {
  const open = new Map<MountedConnection, Promise<void>>();
  let isStopped = false;

  const fetch = async (request: Request) => {
    if (typeof request?.url !== 'string')
      throw new TypeError("Midturn's fetch takes a Request. Call it as fetch(new Request(url, init)).");
    const connection = new MountedConnection(request, isStopped);
    const response = connection.answer(handle);
    const forget = () => void open.delete(connection);
    open.set(connection, response.then(() => connection.streamed).then(forget, forget));
    return response;
  };

  // The store closes next, and answers that are under way still read it.
  const stop = async () => {
    isStopped = true;
    let timer: NodeJS.Timeout | undefined;
    const timeUp = new Promise((resolve) => {
      timer = setTimeout(resolve, FLUSH_MS);
    });
    await Promise.race([Promise.all(open.values()), timeUp]);
    clearTimeout(timer);
    for (const connection of open.keys()) connection.cut();
  };
  return { fetch, stop };
}

class MountedConnection implements Connection {
  readonly isLate: boolean;
  readonly isMounted = true;
  /** Resolves when the response's stream is over, if the response is a stream. */
  streamed: Promise<unknown> | undefined;
  readonly #request: Request;
  readonly #headers = new Map<string, string>();
  #in: Readable | undefined;
  #out: Writable | undefined;

  constructor(request: Request, isLate: boolean) {
    this.#request = request;
    this.isLate = isLate;
  }

  async answer(handle: Handler): Promise<Response> {
    const response = await handle(this.#request, this);
    // The outer server discards the rest of a body that was too large. Cancelling it could close the socket too soon.
    this.#in?.pause();
    for (const [name, value] of this.#headers) response.headers.set(name, value);
    return response;
  }

  setHeader(name: string, value: string): void {
    this.#headers.set(name, value);
  }

  body(): Readable {
    const { body, bodyUsed, signal } = this.#request;
    if (bodyUsed) throw new Error("The host has already read this request's body. Let it read a clone of the request.");
    this.#in = body ? Readable.fromWeb(body, { signal }) : Readable.from([]);
    return this.#in;
  }

  openStream(headers: Record<string, string>) {
    const { out, body } = responseBody(this.#request);
    this.#out = out;
    this.streamed = once(out, 'close');
    return { out, response: new Response(body, { headers }) };
  }

  cut(): void {
    this.#in?.destroy(new Refusal('unavailable', SHUT_DOWN));
    this.#out?.destroy();
  }
}

/** Stands in for a socket's buffer: a viewer counts as stalled once this much is unread. */
const BUFFER_BYTES = 64 * 1024;

/**
 * A response's body that behaves as a socket does: `out` empties as `body` is read, closes when the client leaves, and
 * breaks `body` if it is destroyed. `Readable.toWeb` cannot end without an error when the client leaves, and the
 * outer server would log each of those.
 */
function responseBody(request: Request): { out: Writable; body: ReadableStream<Uint8Array> } {
  /** The body's controller, which is undefined once the body is over. */
  let queue: ReadableStreamDefaultController<Uint8Array> | undefined;
  let resume: (() => void) | undefined;
  const close = () => {
    queue?.close();
    queue = undefined;
    out.destroy();
  };
  const out = new Writable({
    write(chunk: Buffer, _encoding, done) {
      if (chunk.length > 0) queue?.enqueue(chunk);
      if ((queue?.desiredSize ?? 0) > 0) done();
      else resume = done;
    },
    final: close,
    destroy(_error, done) {
      // This reference keeps the Request alive: a copy of one loses the original's signal once it is collected.
      request.signal.removeEventListener('abort', close);
      queue?.error(new Error('Midturn cut off an event stream: its viewer stalled, or its events could not be read.'));
      queue = undefined;
      done();
    },
  });
  const body = new ReadableStream<Uint8Array>(
    {
      start(controller) {
        queue = controller;
      },
      pull() {
        const waiting = resume;
        resume = undefined;
        waiting?.();
      },
      cancel() {
        queue = undefined;
        out.destroy();
      },
    },
    new ByteLengthQueuingStrategy({ highWaterMark: BUFFER_BYTES }),
  );
  request.signal.addEventListener('abort', close);
  return { out, body };
}
