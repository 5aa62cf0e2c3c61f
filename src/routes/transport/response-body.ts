import { Writable } from 'node:stream';

/** Stands in for a socket's buffer: a viewer counts as stalled once this much is unread. */
const BUFFER_BYTES = 64 * 1024;

/**
 * A response's body that behaves as a socket does: `out` drains as `body` is read, closes when the client leaves, and
 * breaks `body` if it is destroyed. `Readable.toWeb` cannot end without an error when the client leaves, and the host
 * would log each of those.
 */
export function responseBody(request: Request): { out: Writable; body: ReadableStream<Uint8Array> } {
  /** Undefined once the body is over. */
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
      // This also keeps the Request alive. A copy of one stops following the original's signal once it is collected.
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
