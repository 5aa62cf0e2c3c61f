import { expect, onTestFinished, test, vi } from 'vitest';
import { OutputThrottle } from '../../src/effects/throttle.ts';
import { start } from '../support/harness.ts';

function watch() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const shown = [];
  return { shown, throttle: new OutputThrottle((piece) => shown.push(piece)) };
}

const withoutNote = ({ text, omitted }) =>
  omitted ? text.replace(`\n[… ${omitted} characters of live output left out …]\n`, '') : text;

test('a flood is cut to a few events a second, which end with the newest and account for every character', () => {
  const { shown, throttle } = watch();
  for (let ms = 0; ms < 10_000; ms += 10) {
    throttle.add('😀y'.repeat(20_000));
    vi.advanceTimersByTime(10);
  }
  throttle.add('the end');
  vi.advanceTimersByTime(250);
  const text = shown.map(withoutNote).join('');
  expect(shown.length).toBeLessThan(50);
  expect(text.length).toBeLessThan(1_000_000);
  expect(text.endsWith('the end') && shown.every((piece) => piece.text.isWellFormed())).toBe(true);
  expect(shown.reduce((sum, { omitted = 0 }) => sum + omitted, text.length)).toBe(60_000_007);

  vi.advanceTimersByTime(1000);
  throttle.add('at once');
  expect(shown.at(-1)).toEqual({ text: 'at once' });
});

test('many tiny pieces are joined, and none is lost', () => {
  const { shown, throttle } = watch();
  const pieces = Array.from({ length: 10_000 }, (_, n) => `${n} `);
  for (const piece of pieces) {
    throttle.add(piece);
    vi.advanceTimersByTime(0.2);
  }
  throttle.flush();
  expect(shown.map(({ text }) => text).join('')).toBe(pieces.join(''));
  expect(shown.length).toBeLessThan(1100);
});

test('viewers are told what was left out, and an interrupted call still has the true end of its output', async () => {
  const app = await start();
  const session = await app.session();
  const events = await session.events();
  await session.busy();
  app.hold.runs[0].context.output(`${'y\n'.repeat(500_000)}shown`);
  expect(await events.next('tool.output', ({ omitted }) => omitted)).toMatchObject({
    text: expect.stringMatching(/left out.*shown$/s),
  });
  app.hold.runs[0].context.output(`${'y\n'.repeat(500_000)}the last words`);
  await session.interrupt();
  await session.run();
  expect(app.model.last.raw).toContain('the last words');
});
