import fs from 'node:fs';
import { expect, test, vi } from 'vitest';
import { gate } from '../support/gate.ts';
import { expectProblem, start } from '../support/harness.ts';
import { StoreSpy } from '../support/store.ts';

/** Holds each sync until the test ends it, with an error or with none. */
function holdSyncs() {
  const syncs: { fd: number; end(error?: Error): void }[] = [];
  const spy = vi.spyOn(fs, 'fdatasync').mockImplementation((fd, end) => void syncs.push({ fd, end }));
  const release = () => {
    spy.mockRestore();
    for (const { end } of syncs) end();
  };
  return { syncs, release, count: (wanted: number) => expect.poll(() => syncs.length).toBe(wanted) };
}

test('no tool starts until its start is on the disk, and the server answers others meanwhile', async () => {
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap });
  const session = await app.session();
  const held = gate();
  store.beforeCommit = (changes) => {
    if (changes.some(({ row }) => row?.type === 'tool.started')) held.open(holdSyncs());
  };
  app.model.script({ tools: [app.hold.returns('ran')] });
  const turn = session.run();
  const { syncs, count, release } = await held;
  await count(1);
  expect(fs.fstatSync(syncs[0].fd).ino).toBe(fs.statSync(`${app.dataDir}/midturn.db-wal`).ino);
  await app.ok('GET', '/health');
  expect(app.hold.runs).toEqual([]);
  release();
  expect([(await turn).reason, app.hold.runs.length]).toEqual(['answered', 1]);
});

test('all commits that come during a sync share the next, and none is answered before that', async () => {
  const app = await start();
  const { syncs, count } = holdSyncs();
  const first = app.session();
  await count(1);
  let answered = 0;
  const rest = Array.from({ length: 10 }, () => app.session().then(() => answered++));
  await expect.poll(() => app.list('/sessions')).toHaveLength(11);
  syncs[0].end();
  await Promise.all([first, count(2)]);
  expect(answered).toBe(0);
  syncs[1].end();
  await Promise.all(rest);
  expect(syncs).toHaveLength(2);
});

test('a commit whose sync fails is answered with 503, and the next is tried', async () => {
  const app = await start();
  vi.spyOn(fs, 'fdatasync').mockImplementationOnce((_, end) => end(new Error('EIO')));
  expect(expectProblem(await app.call('POST', '/tokens', {}), 503, 'unavailable').detail).toContain('EIO');
  await app.ok('POST', '/tokens', {}, 201);
});

test('with synchronous normal, a commit waits for no sync', async () => {
  const app = await start({ synchronous: 'normal' });
  const { syncs } = holdSyncs();
  await (await app.session()).run();
  expect(syncs).toEqual([]);
});
