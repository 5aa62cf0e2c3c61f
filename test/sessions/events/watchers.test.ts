import { expect, onTestFinished, test, vi } from 'vitest';
import { Frame } from '../../../src/protocol/frame.ts';
import { Watchers } from '../../../src/sessions/events/watchers.ts';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';

let clock = 1e9;

/** Sessions with a viewer each, on a server that has long been quiet. `wakesAfter` counts what each has had by then. */
function sessions(count: number) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  clock += 1000;
  vi.spyOn(performance, 'now').mockImplementation(() => clock);
  const all = Array.from({ length: count }, () => new Watchers());
  const wakes = all.map(() => 0);
  for (const [i, watchers] of all.entries()) watchers.add(() => wakes[i]++);
  async function wakesAfter(ms: number) {
    clock += ms;
    vi.advanceTimersByTime(ms);
    await new Promise(process.nextTick);
    return wakes;
  }
  return { all, wakesAfter };
}

test('on a quiet server, each delta goes out at once', async () => {
  const { all, wakesAfter } = sessions(3);
  for (let delta = 1; delta <= 20; delta++) {
    for (const watchers of all) watchers.wakeForText();
    expect(await wakesAfter(0)).toEqual([delta, delta, delta]);
    await wakesAfter(1);
  }
});

test('while many sessions stream, the deltas of each share a write, which waits for 50 ms at most', async () => {
  const { all, wakesAfter } = sessions(1000);
  for (const watchers of [...all, ...all, ...all]) watchers.wakeForText();
  expect((await wakesAfter(10)).filter(Boolean)).toHaveLength(44);
  expect(await wakesAfter(40)).toEqual(all.map(() => 1));
});

test('an event does not wait, and takes the gathered text with it', async () => {
  const { all, wakesAfter } = sessions(1000);
  for (const watchers of all) watchers.wakeForText();
  all.at(-1).wake();
  expect((await wakesAfter(0)).at(-1)).toBe(1);
  expect((await wakesAfter(50)).at(-1)).toBe(1);
});

test('thinking is not serialised for a request that only waits, and is for a viewer who comes after it', async () => {
  const [app, thought] = [await start(), gate()];
  const session = await app.session();
  const [serialise, until] = [vi.spyOn(Frame.prototype, 'as'), vi.spyOn(Watchers.prototype, 'until')];
  app.model.script({ before: thought, thinking: 'Hm.', text: 'One.' }, { thinking: 'Ah.', text: 'Two.' });
  const waited = session.run();
  await expect.poll(() => until.mock.calls.length).toBe(1);
  thought.open();
  await waited;
  expect(serialise.mock.contexts.map(({ event }) => event.type)).not.toContain('thinking.delta');
  const viewer = await session.events('?after=now');
  await session.run();
  expect(await viewer.next('thinking.delta')).toMatchObject({ text: 'Ah.' });
});
