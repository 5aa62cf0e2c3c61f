// A file's bytes on their way in or out, one chunk at a time.
import type { FileHandle } from 'node:fs/promises';
import { Refusal } from '../../protocol/errors.ts';
import type { Call } from '../route.ts';
import { invalid } from './decode.ts';

const CHUNK_BYTES = 256 * 1024;

type Transfer = Pick<Call, 'context' | 'bearer' | 'tokens' | 'settings'>;

/** Calls `cut` if a transfer stalls, or its token is revoked or expires. */
function watch({ bearer, tokens, settings }: Transfer, cut: (why: Refusal) => void) {
  const { stallTimeoutMs } = settings;
  const stalled = () => cut(invalid(`No part of the file moved for ${stallTimeoutMs} ms. Try again.`));
  const revoked = () => cut(new Refusal('unauthorized', 'The token has expired or been revoked. Get a new one.'));
  const timer = setTimeout(stalled, stallTimeoutMs).unref();
  const release = bearer && tokens.onInvalid(bearer, revoked);
  return {
    moved: () => void timer.refresh(),
    end() {
      clearTimeout(timer);
      release?.();
    },
  };
}

export function refuseIfTooLarge(size: number, limit: number): void {
  if (size > limit) throw new Refusal('too_large', `The file is larger than ${limit} bytes (MIDTURN_MAX_FILE_BYTES).`);
}

/** Writes the request's body to a file. `meter` is told of each chunk first, and may refuse it. */
export async function receive(call: Transfer, handle: FileHandle, meter: (bytes: number) => void): Promise<void> {
  const { body, headers } = call.context.req.raw;
  const cutShort = () => invalid('The connection closed before the whole file came. Send it again.');
  const stop = new AbortController();
  const transfer = watch(call, (why) => stop.abort(why));
  let size = 0;
  const save = async (chunk: Uint8Array) => {
    size += chunk.length;
    refuseIfTooLarge(size, call.settings.maxFileBytes);
    meter(chunk.length);
    await handle.appendFile(chunk);
    transfer.moved();
  };
  const sink = new WritableStream<Uint8Array>({ write: (chunk) => save(chunk).catch((error) => stop.abort(error)) });
  // Cancelling the body would close the connection, and the caller would never learn why.
  const piped = body?.pipeTo(sink, { signal: stop.signal, preventCancel: true });
  await Promise.resolve(piped)
    .catch(() => stop.abort(cutShort()))
    .finally(transfer.end);
  stop.signal.throwIfAborted();
  if (size < Number(headers.get('content-length'))) throw cutShort();
}

/** The bytes of a file from `start` up to `end`. The stream closes the handle, however it ends. */
export function send(call: Transfer, handle: FileHandle, start: number, end: number): ReadableStream<Uint8Array> {
  let position = start;
  let transfer: ReturnType<typeof watch>;
  const close = () => {
    transfer.end();
    return handle.close().catch(() => undefined);
  };
  const fail = (stream: ReadableStreamDefaultController, why: unknown) => {
    stream.error(why);
    void close();
  };
  const next = async (stream: ReadableStreamDefaultController) => {
    transfer.moved();
    const buffer = Buffer.allocUnsafeSlow(Math.min(CHUNK_BYTES, end - position));
    const { bytesRead } = await handle.read({ buffer, position });
    // The length has been promised, so the client must see a failure and not an end.
    if (bytesRead === 0) throw new Error('A file was truncated while it was being sent.');
    position += bytesRead;
    if (position === end) await close();
    stream.enqueue(buffer.subarray(0, bytesRead));
    if (position === end) stream.close();
  };
  return new ReadableStream({
    start(stream) {
      transfer = watch(call, (why) => fail(stream, why));
    },
    pull: (stream) => next(stream).catch((error) => fail(stream, error)),
    cancel: close,
  });
}
