import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { largeJson } from '../src/large-json.ts';

const joined = (parts) => Buffer.concat(parts).toString();

test('gives what JSON.stringify does, wherever a slice ends', () => {
  const unit = fc.constantFrom('a', '"', '\\', '\n', '\0', 'é', '😀', '\ud83d', '\ude00', '$&');
  const long = fc.string({ unit, minLength: 1, maxLength: 5 }).map((text) => text.repeat(300_000 / text.length + 1));
  return fc.assert(
    fc.asyncProperty(long, long, fc.jsonValue(), async (first, second, other) => {
      const value = { first, left: undefined, list: [other, { second }, undefined], at: new Date(0) };
      expect(joined(await largeJson(value)) === JSON.stringify(value)).toBe(true);
    }),
    { seed: 1, numRuns: 15 },
  );
});

test('gives the value as it was at the call, and lets other work go on', async () => {
  const [value, other] = [{ status: 'queued', text: 'x'.repeat(1e6) }, vi.fn()];
  setTimeout(other);
  const json = largeJson(value);
  value.status = 'running';
  const { status } = JSON.parse(joined(await json));
  expect([status, other.mock.calls.length]).toEqual(['queued', 1]);
});

test('leaves a value with little long text to its caller', () => {
  expect([largeJson({ text: 'x'.repeat(100_000) }), largeJson(Array(1000).fill('x'.repeat(1000)))]).toEqual([
    undefined,
    undefined,
  ]);
});

test('holds only so much at once, and takes more when that is done', async () => {
  const value = 'x'.repeat(2 ** 23);
  const begun = [largeJson(value), largeJson(value), largeJson(value)];
  expect((await Promise.all(begun)).map((json) => json && joined(json).length)).toEqual([
    2 ** 23 + 2,
    2 ** 23 + 2,
    undefined,
  ]);
  expect(joined(await largeJson('x'.repeat(1e6)))).toHaveLength(1e6 + 2);
});
