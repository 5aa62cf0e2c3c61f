import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { expectProblem, prepare, start } from '../support/harness.ts';
import { bash } from '../support/tools.ts';

const MB = 2 ** 20;
const DISK_MB = 40;
const canMount = spawnSync('unshare', ['-Urm', 'true']).status === 0;

/** The server's data folder is a small tmpfs, which only its own process has mounted. */
async function onSmallDisk() {
  const app = await prepare();
  fs.mkdirSync(app.dataDir);
  const mount = `mount -t tmpfs -o size=${DISK_MB}m,mode=700 tmpfs "$MIDTURN_DATA_DIR" && exec "$@"`;
  app.launcher = ['unshare', '-Urm', 'sh', '-c', mount, 'sh'];
  await app.spawn({ MIDTURN_MIN_FREE_BYTES: '0', MIDTURN_SANDBOX: 'off' });
  const inside = (file: string) => `/proc/${app.child.pid}/root${file}`;
  const free = () => fs.statfsSync(inside(app.dataDir)).bavail * fs.statfsSync(inside(app.dataDir)).bsize;
  const fill = (file: string) =>
    expect(() => fs.writeFileSync(inside(file), Buffer.alloc(DISK_MB * MB))).toThrow('ENOSPC');
  return { app, free, fill };
}

/** Adds messages of a size until one is refused. */
async function talkUntilFull(session, size: number): Promise<void> {
  let answer = { status: 201 };
  while (answer.status === 201) answer = await session.post('/messages', { text: 'x'.repeat(size) });
  expectProblem(answer, 503, 'unavailable');
}

describe.skipIf(!canMount)('with the disk full, a delete frees', () => {
  test('a workspace, again and again', async () => {
    const { app, free, fill } = await onSmallDisk();
    for (let round = 0; round < 3; round++) {
      const session = await app.session();
      await session.run();
      fill(`${session.workdir}/large`);
      await talkUntilFull(session, 1);
      await session.ok('DELETE', '', undefined, 204);
      expect(free()).toBeGreaterThan(30 * MB);
    }
  });

  test('the workspace of a turn whose own tool filled it', async () => {
    const { app, free } = await onSmallDisk();
    const session = await app.session();
    app.model.script({ tools: [bash(`head -c ${DISK_MB}M /dev/zero > large; seq 50000`)] });
    await session.start();
    await app.logged(/a commit failed/);
    await session.ok('DELETE', '', undefined, 204);
    expect(free()).toBeGreaterThan(30 * MB);
  });

  test.for([100_000, 1_000_000])('a history of messages of %i bytes, and keeps its neighbour', async (size) => {
    const { app, free } = await onSmallDisk();
    const [session, neighbour] = [await app.session(), await app.session()];
    await talkUntilFull(session, size);
    await session.ok('DELETE', '', undefined, 204);
    expect(free()).toBeGreaterThan(30 * MB);
    expect(await neighbour.run()).toMatchObject({ status: 'completed' });
  });

  test.for([1, 3, 10])('a history of %i MB, when another program has taken the rest', async (size) => {
    const { app, free, fill } = await onSmallDisk();
    const session = await app.session();
    for (let n = 0; n < size * 4; n++) await session.ok('POST', '/messages', { text: 'x'.repeat(MB / 4) }, 201);
    fill(`${app.dataDir}/other`);
    await session.ok('DELETE', '', undefined, 204);
    expect(free()).toBeGreaterThan(size * MB);
    expect(await (await app.session()).run()).toMatchObject({ status: 'completed' });
  });

  test('all that a fork had copied when it ran out of space', async () => {
    const { app, free } = await onSmallDisk();
    const session = await app.session();
    for (let n = 0; n < 10; n++) await session.ok('POST', '/messages', { text: 'x'.repeat(MB) }, 201);
    const before = free();
    expectProblem(await session.post('/fork', {}), 503, 'unavailable');
    expect(free()).toBeGreaterThan(before - 2 * MB);
    expect(await app.list('/sessions')).toHaveLength(1);
  });
});

test('a file system that gives no size is not taken for a full one', async () => {
  const statfs = vi.spyOn(fs, 'statfsSync').mockReturnValue({ ...fs.statfsSync('/'), blocks: 0, bfree: 0, bavail: 0 });
  onTestFinished(() => statfs.mockRestore());
  const session = await (await start()).session();
  expect(await session.run('x'.repeat(100_000))).toMatchObject({ status: 'completed' });
});
