import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { afterConnections, beforeHeavyWork, noteConnection, pacer, yieldToEventLoop } from '../src/event-loop.ts';
import { gate } from './support/gate.ts';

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

test('heavy work waits until a commit that is under way has been answered', async () => {
  const order = [];
  const threeTimers = sleep(1)
    .then(() => sleep(1))
    .then(() => sleep(1));
  const answered = beforeHeavyWork(threeTimers).then(() => order.push('answer'));
  await Promise.all([answered, yieldToEventLoop().then(() => order.push('piece'))]);
  expect(order).toEqual(['answer', 'piece']);
});

test('heavy work goes on beside a commit that hangs', async () => {
  const [disk, order] = [gate(), []];
  const answered = beforeHeavyWork(disk).then(() => order.push('answer'));
  await yieldToEventLoop().then(() => order.push('piece'));
  disk.open();
  await answered;
  expect(order).toEqual(['piece', 'answer']);
});
