import { expect, it } from 'vitest';
import { timesOf } from '../../src/webhooks/schedule.ts';

it('has the first retry due in time to be made within 10 seconds', () => {
  expect(timesOf(0).delayMs).toBeLessThan(7000);
});

it.each([0, 1, 2, 3, 10, 5000])(
  'ends attempt %i before the next is due, which is within about half an hour',
  (attempts) => {
    const { timeoutMs, delayMs } = timesOf(attempts);
    expect(timeoutMs).toBeLessThan(delayMs);
    expect(delayMs).toBeLessThan(34 * 60_000);
  },
);
