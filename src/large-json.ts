// Serialising takes some milliseconds for each megabyte of text, and every session waits meanwhile.
import { randomUUID } from 'node:crypto';
import { HEAVY_BYTES, pacer, yieldToEventLoop } from './event-loop.ts';
import { slicesOf } from './protocol/text.ts';

/** A longer string is serialised this many characters at a time. */
const SLICE = 2 ** 15;
const MAX_BUSY_MS = 3;

/** Values are held in the heap while they wait, so no more are begun once they have this many characters together. */
const MAX_UNDER_WAY = 2 ** 24;
let underWay = 0;

function longTextIn(value: unknown): number {
  if (typeof value === 'string') return value.length > SLICE ? value.length : 0;
  if (typeof value !== 'object' || value === null) return 0;
  let length = 0;
  for (const inner of Array.isArray(value) ? value : Object.values(value)) length += longTextIn(inner);
  return length;
}

/**
 * Gives what `JSON.stringify` would give now, as bytes in parts, and lets other work go on between slices of the long
 * strings. Returns undefined if the caller is to serialise the value at once.
 */
export function largeJson(value: unknown): Promise<Buffer[]> | undefined {
  const length = longTextIn(value);
  if (length <= 2 * HEAVY_BYTES || underWay >= MAX_UNDER_WAY) return undefined;
  underWay += length;
  return inSlices(value).finally(() => {
    underWay -= length;
  });
}

async function inSlices(value: unknown): Promise<Buffer[]> {
  const gap = randomUUID();
  const texts: string[] = [];
  const takeLong = (_: string, inner: unknown) =>
    typeof inner === 'string' && inner.length > SLICE && texts.push(inner) ? gap : inner;
  const around = JSON.stringify(value, takeLong).split(gap);
  const paced = pacer(MAX_BUSY_MS);
  const parts = [Buffer.from(around[0] ?? '')];
  // The caller has just made or read the value, which was heavy work too.
  await yieldToEventLoop();
  for (const [index, text] of texts.entries()) {
    for (const slice of slicesOf(text, SLICE))
      parts.push(await paced(() => Buffer.from(JSON.stringify(slice)).subarray(1, -1)));
    parts.push(Buffer.from(around[index + 1] ?? ''));
  }
  return parts;
}
