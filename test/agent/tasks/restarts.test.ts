import { expect, test } from 'vitest';
import { Refusal } from '../../../src/protocol/errors.ts';
import { evicted } from '../../prompt/work.ts';
import { expectProblem } from '../../support/harness.ts';
import { StoreSpy } from '../../support/store.ts';
import { canary } from '../../support/tools.ts';
import { endOf, markerTexts, resultTexts, startFamily, statuses, task } from './family.ts';

const RESUME = { on_restart: 'resume' };

function failNextCommit(store: StoreSpy): void {
  store.beforeCommit = () => {
    store.beforeCommit = undefined;
    throw new Refusal('unavailable', 'The test failed this commit.');
  };
}

async function failCommit({ root }, store: StoreSpy): Promise<void> {
  failNextCommit(store);
  expectProblem(await root.call('PATCH', '', { title: 'never' }), 503, 'unavailable');
}

const BREAKS = {
  'a crash': ({ app }) => app.crash(),
  'a shutdown': ({ app }) => app.restart(),
  'an eviction': ({ app }) => evicted(app),
  'a failed commit': failCommit,
};

test.for(Object.keys(BREAKS))(
  'a family that waits goes on after %s, with its steers, and no task starts twice',
  async (name) => {
    const store = new StoreSpy();
    const options = {
      wrapStore: store.wrap,
      shutdownGraceMs: 600_000,
      ...(name === 'an eviction' && { idleEvictMs: 1 }),
    };
    const family = await startFamily(RESUME, options);
    const { root } = family;
    const { turn, call } = await family.waiting();
    const steer = await root.note('keep', { persist: /crash|shutdown/.test(name) });
    await BREAKS[name](family, store);
    // A request for the child brings in its root.
    const stream = await family.child(1).events();
    expect(await root.wait(turn)).toMatchObject({ status: 'waiting', waiting_for: [call] });
    await family.answer(call);
    expect([await root.ended(turn), (await stream.next('turn.ended')).turn].map(endOf)).toEqual(
      Array(2).fill('completed answered'),
    );
    expect(family.requests('A').map(markerTexts)).toEqual([[], ['keep']]);
    expect(resultTexts(family.last('go'))).toEqual(['A is done']);
    expect(statuses((await root.settled(steer)).relays)).toEqual(['delivered']);
  },
);

test("a crash loses a child's running call, and a moved task goes on", async () => {
  const family = await startFamily(RESUME);
  const { root, app } = family;
  const { turn } = await family.busy();
  await family.move();
  await app.crash();
  expect(endOf(await root.ended(turn))).toBe('completed answered');
  expect(resultTexts(family.last('A'))).toEqual([expect.stringMatching(/outcome unknown/)]);
  expect([statuses(await root.list('/jobs')), app.hold.runs.length]).toEqual([['ok'], 1]);
});

test.for(['root', 'child'])('a crash that loses a steer to the %s pauses the whole family', async (target) => {
  const family = await startFamily(RESUME);
  const { root, app } = family;
  const { turn } = await family.busy(['A', 'B']);
  await (target === 'root' ? root : family.child(1)).note('lost');
  await app.crash();
  expect(statuses([await root.get(), await family.turnOf(1), await family.turnOf(2)])).toEqual(Array(3).fill('paused'));
  expect(await family.child(1).list('/steers')).toMatchObject([{ status: 'dropped', reason: 'server_restart' }]);
  await root.resume();
  expect(endOf(await root.ended(turn))).toBe('completed answered');
});

test.for([
  ['crash', {}, {}, 'server_restart'],
  ['restart', {}, {}, 'shutdown'],
  ['crash', RESUME, { context: 'lost' }, 'server_restart'],
])('a %s that ends the turn ends its children (%j, %j)', async ([how, fields, additions, reason]) => {
  const family = await startFamily(fields);
  const { turn } = await family.busy(['A'], additions);
  await family.app[how]();
  expect([await family.root.ended(turn), await family.turnOf(1)].map(endOf)).toEqual(
    Array(2).fill(`interrupted ${reason}`),
  );
  expect(family.app.model.requests).toHaveLength(2);
});

test("a child's call is still answered during a shutdown that its root would not outlive", async () => {
  const family = await startFamily(RESUME, { shutdownGraceMs: 600_000 });
  const { root, app } = family;
  const { turn, call } = await family.waiting(undefined, { context: 'only in memory' });
  const stopped = app.stop();
  while ((await app.call('GET', '/health')).status === 200);
  await family.answer(call);
  await stopped;
  await app.listen();
  expect(endOf(await root.ended(turn))).toBe('completed answered');
});

test('a root that only waits for its child is not blamed for crashes, and one whose own step keeps dying is', async () => {
  const family = await startFamily(RESUME);
  const { root, app } = family;
  const { turn } = await family.waiting();
  for (let i = 0; i < 4; i++) await app.crash();
  expect((await root.get()).status).toBe('waiting');
  for (let i = 0; i < 5; i++) family.holdReply('go');
  await family.move();
  for (let i = 0; i < 4; i++) {
    await family.request('go', 2 + i);
    await root.list('/steers');
    await app.crash();
  }
  expect((await root.ended(turn)).error.code).toBe('crash_loop');
  expect((await family.turnOf(1)).ended_at).not.toBeNull();
});

test('a task whose start could not be stored starts once, with the steers of its turn', async () => {
  const store = new StoreSpy();
  const family = await startFamily({ ...RESUME, approval: ['task'] }, { wrapStore: store.wrap });
  const { root, app } = family;
  family.script('go', { tools: [task('A')] });
  const turn = await root.run();
  const text = canary();
  await root.note(text);
  failNextCommit(store);
  await expect(family.answer(turn.waiting_for[0])).rejects.toThrow('503');
  expectProblem(await family.child(1).call('GET', '/events'), 404, 'not_found');
  await family.answer(turn.waiting_for[0]);
  await root.ended(turn);
  expect(family.requests('A').map(markerTexts)).toEqual([[text]]);
  app.assertNotWritten(text);
});
