import { setImmediate } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { afterConnections, noteConnection, pacer } from '../src/event-loop.ts';

function stoppedClock() {
  const clock = { ms: 0 };
  vi.spyOn(performance, 'now').mockImplementation(() => clock.ms);
  return clock;
}

test.for([
  ['until a crowd has been accepted', 0, 30],
  ['for 100 ms at most', 10, 10],
])('a commit waits %s', async ([, msEach, expected]) => {
  const clock = stoppedClock();
  let accepted = 0;
  const waited = afterConnections().then(() => accepted);
  while (accepted < 30) {
    accepted++;
    clock.ms += msEach;
    noteConnection();
    await setImmediate();
  }
  expect(await waited).toBe(expected);
});

test('paced work lets a timer run once it has used its time, and not before', async () => {
  const [clock, paced, order] = [stoppedClock(), pacer(2), []];
  setTimeout(() => order.push('timer'), 1);
  for (const piece of [1, 2, 3, 4])
    await paced(() => {
      clock.ms++;
      order.push(piece);
    });
  expect(order).toEqual([1, 2, 'timer', 3, 4]);
});
