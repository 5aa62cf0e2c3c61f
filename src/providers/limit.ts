import { FaultError } from './faults.ts';

/** A reply of 128,000 tokens, each in an event of its own, is about half of this. */
const MAX_RESPONSE_MB = 128;
/** For one event of a stream, or a body that is not a stream. An SDK copies all of one each time that it grows. */
const MAX_EVENT_MB = 8;

/** A response's body, which fails once it is too large. */
export async function* limited(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let [total, inEvent, tail] = [0, 0, ''];
  for await (const chunk of body) {
    // A blank line ends an event, and may begin in the chunk before.
    const text = tail + Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString('latin1');
    tail = text.slice(-2);
    total += chunk.length;
    inEvent = (/\n\r?\n|\r\r/.test(text) ? 0 : inEvent) + chunk.length;
    if (total > MAX_RESPONSE_MB * 2 ** 20) throw tooLarge(`a response of over ${MAX_RESPONSE_MB} MB`);
    if (inEvent > MAX_EVENT_MB * 2 ** 20) throw tooLarge(`over ${MAX_EVENT_MB} MB in one piece`);
    yield chunk;
  }
}

const tooLarge = (what: string) =>
  new FaultError({ kind: 'fatal', error: { code: 'response_too_large', message: `The provider sent ${what}.` } });
