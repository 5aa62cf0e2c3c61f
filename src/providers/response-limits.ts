// The limits on a response's bytes, before an SDK parses them. `reply/limits.ts` has those on the parsed reply.
import { ReadableStream } from 'node:stream/web';
import { setImmediate } from 'node:timers/promises';
import { FaultError } from './faults.ts';
import type { CallLimits } from './models.ts';
import { type Fault, transient } from './provider.ts';

const MB = 2 ** 20;
/** The limit for one event of a stream, or a body that is not a stream. An SDK holds either whole in memory. */
const MAX_PIECE_BYTES = 8 * MB;
/** A reply of 128,000 tokens, each in an event of its own, is about half of the least that this allows. */
const maxStreamBytes = ({ maxReplyBytes }: CallLimits) => 16 * Math.max(maxReplyBytes, MAX_PIECE_BYTES);
/** How many bytes are passed on before yielding to the event loop. */
const SLICE_BYTES = 4096;

type Body = AsyncIterable<Uint8Array>;

export const tooLarge = (message: string): Fault => ({ kind: 'fatal', error: { code: 'response_too_large', message } });

const sentTooMuch = (bytes: number, how: string) =>
  new FaultError(tooLarge(`The provider sent over ${Math.floor(bytes / MB)} MB in one ${how}.`));

/** A response's body, which fails at its limits. Only a reply is a stream: an error or a list of models is not. */
export const limited = (body: Body, { ok }: { ok: boolean }, method: string | undefined, limits: CallLimits): Body =>
  ok && method === 'POST' ? limitedStream(body, maxStreamBytes(limits)) : limitedPiece(body, limits.modelTimeoutMs);

/** Applies the same limits to a standard Response. */
export function limitedResponse(response: Response, method: string | undefined, limits: CallLimits): Response {
  if (!response.body) return response;
  return new Response(ReadableStream.from(limited(response.body, response, method, limits)), response);
}

async function* limitedPiece(body: Body, timeoutMs: number): Body {
  const deadline = performance.now() + timeoutMs;
  let total = 0;
  for await (const chunk of body) {
    total += chunk.length;
    if (total > MAX_PIECE_BYTES) throw sentTooMuch(MAX_PIECE_BYTES, 'piece');
    if (performance.now() > deadline)
      throw new FaultError(
        transient('connection_error', `The provider's answer took over ${timeoutMs / 1000} seconds.`),
      );
    yield chunk;
  }
}

/** Part of an event is held back until its end comes, since an SDK may copy all of one each time that it grows. */
async function* limitedStream(body: Body, maxBytes: number): Body {
  const held: Buffer[] = [];
  let [total, inPiece, sincePause, tail, hasData] = [0, 0, 0, '', false];
  for await (const chunk of body) {
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      const slice = Buffer.from(chunk.buffer, chunk.byteOffset + at, Math.min(chunk.length - at, SLICE_BYTES));
      held.push(slice);
      total += slice.length;
      inPiece += slice.length;
      sincePause += slice.length;
      if (total > maxBytes) throw sentTooMuch(maxBytes, 'response');
      if (inPiece > MAX_PIECE_BYTES) throw sentTooMuch(MAX_PIECE_BYTES, 'piece');
      // What is looked for may begin in the slice before.
      const text = tail + slice.toString('latin1');
      tail = text.slice(-4);
      hasData ||= text.includes('data:');
      if (/\n\r?\n|\r\r/.test(text)) {
        // The SDKs keep comments as part of the next event that has data.
        if (hasData) [inPiece, hasData] = [0, false];
        yield held.length > 1 ? Buffer.concat(held) : slice;
        held.length = 0;
      }
      if (sincePause >= SLICE_BYTES) sincePause = await setImmediate(0);
    }
  }
  if (held.length > 0) yield Buffer.concat(held);
}
