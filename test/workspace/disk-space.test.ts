// A server here has its data folder on a small disk in memory, which only it and its commands can see.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { fileTools } from '../../src/tools/builtin/files.ts';
import { SeenFiles } from '../../src/tools/seen-files.ts';
import { hasNewEntries } from '../../src/workspace/disk-space.ts';
import { expectProblem, prepare } from '../support/harness.ts';
import { bash } from '../support/tools.ts';
import { contextIn, folder, hasBubblewrap, lifeline, WITH_LIFELINE } from '../tools/fixtures/host.ts';

const MB = 2 ** 20;
const STOPPED = /\[stopped: the disk is nearly full.*MIDTURN_MIN_FREE_BYTES.*\]$/;

async function onSmallDisk(variables = {}, inodes = 100_000) {
  const app = await prepare();
  fs.mkdirSync(app.dataDir);
  const mount = `mount -t tmpfs -o size=64M,nr_inodes=${inodes} small "$0" && exec "$@"`;
  const asRoot = ['unshare', '--map-root-user', '--mount', 'sh', '-c', mount, app.dataDir];
  app.launcher = [
    ...asRoot,
    'bwrap',
    '--unshare-user',
    '--uid',
    '1000',
    '--die-with-parent',
    '--dev-bind',
    '/',
    '/',
    '--',
  ];
  await app.spawn(variables);
  const resultOf = async (session, call) => {
    app.model.script({ tools: [call] });
    expect(await session.run()).toMatchObject({ status: 'completed' });
    const blocks = (await session.list('/messages')).flatMap(({ content }) => content);
    return blocks.findLast(({ type }) => type === 'tool_result').content[0].text;
  };
  const freeMb = async (session) => Number(await resultOf(session, bash('echo $(($(stat -f -c "%a * %S" .)))'))) / MB;
  return { app, session: await app.session(), resultOf, freeMb };
}

describe.skipIf(!hasBubblewrap).for(['off', 'required'])('with the sandbox %s', (MIDTURN_SANDBOX) => {
  test('a command that fills the disk is stopped, and then small ones still run and can free it', async () => {
    const { session, resultOf, freeMb } = await onSmallDisk({ MIDTURN_SANDBOX, MIDTURN_MIN_FREE_BYTES: `${16 * MB}` });
    expect(await resultOf(session, bash('cat /dev/zero > big; echo done'))).toMatch(STOPPED);
    expect(await resultOf(session, bash('fallocate -l 10M more'))).toMatch(STOPPED);
    expect(await freeMb(session)).toBeGreaterThan(12);
    expect(await resultOf(session, bash('echo a > small; rm big more; ls'))).toBe('small\n');
    expect(await resultOf(session, bash('head -c 30M /dev/zero > big; echo done'))).toBe('done\n');
  });

  test("so is one that fills it with many files, and another session's command is left alone", async () => {
    const { app, session, resultOf, freeMb } = await onSmallDisk({ MIDTURN_SANDBOX });
    const [other, { hold, held }] = [await app.session(WITH_LIFELINE), await lifeline()];
    const events = await other.events();
    app.model.script({ tools: [bash(`${hold}; while sleep 0.05; do date >> log; done`)] });
    await other.start();
    await held;
    const filler = 'for ((i = 0; ; i++)); do timeout 9 head -c 100K /dev/zero > $i; done';
    expect(await resultOf(session, bash(filler))).toMatch(STOPPED);
    expect(await freeMb(session)).toBeGreaterThan(8);
    await other.interrupt();
    expect(await events.next('tool.finished')).toMatchObject({ outcome: 'interrupted' });
  });
});

describe.skipIf(!hasBubblewrap)('with few inodes', () => {
  test('a command that uses them up is stopped, another is left alone, and files are refused until some are freed', async () => {
    const { app, session, resultOf } = await onSmallDisk({}, 20_000);
    const [other, { hold, held }] = [await app.session(WITH_LIFELINE), await lifeline()];
    const events = await other.events();
    app.model.script({ tools: [bash(`${hold}; while sleep 0.05; do date >> log; done`)] });
    await other.start();
    await held;
    expect(await resultOf(session, bash('mkdir many; for ((i = 0; ; i++)); do : > many/$i || exit; done'))).toMatch(
      STOPPED,
    );
    await other.interrupt();
    expect(await events.next('tool.finished')).toMatchObject({ outcome: 'interrupted' });
    expect(expectProblem(await session.call('PUT', '/files/a', 'a'), 503, 'unavailable').detail).toContain('inodes');
    expect(await resultOf(session, { name: 'write', input: { file_path: 'a', content: 'a' } })).toContain('inodes');
    expectProblem(await session.post('/fork', {}), 503, 'unavailable');
    expect(await resultOf(session, bash('rm -r many; echo done'))).toBe('done\n');
    expect((await session.call('PUT', '/files/a', 'a')).status).toBe(201);
  });

  test('a file system that does not count them is not taken for full', async () => {
    const { session, resultOf } = await onSmallDisk({}, 0);
    expect(await resultOf(session, bash('touch {1..2000}; stat -f -c %c .'))).toBe('0\n');
    expect((await session.call('PUT', '/files/a', 'a')).status).toBe(201);
  });
});

describe.skipIf(!hasBubblewrap)('near the end of the disk', () => {
  test('a large upload is refused, whether it gives its size or not, and a small one is taken', async () => {
    const { app, session, resultOf } = await onSmallDisk({ MIDTURN_MIN_FREE_BYTES: `${12 * MB}` });
    await resultOf(session, bash('cat /dev/zero > big'));
    const refusal = expectProblem(await session.call('PUT', '/files/a', 'a'.repeat(MB)), 503, 'unavailable');
    expect(refusal.detail).toContain('MIDTURN_MIN_FREE_BYTES');
    expect(await resultOf(session, bash('ls -A'))).toBe('big\n');
    expect((await session.call('PUT', '/files/a', 'small')).status).toBe(201);
    const body = new Blob(['a'.repeat(MB)]).stream();
    const headers = { authorization: `Bearer ${app.token}` };
    const unsized = await fetch(`${app.url}${session.path}/files/a`, { method: 'PUT', headers, body, duplex: 'half' });
    expect(await unsized.json()).toMatchObject({ detail: refusal.detail });
  });

  test('a fork whose files do not fit is refused, and leaves none', async () => {
    const { session, resultOf, freeMb } = await onSmallDisk({ MIDTURN_MIN_FREE_BYTES: `${24 * MB}` });
    await resultOf(session, bash('for i in $(seq 3400); do printf "%8000s" > $i; done'));
    const before = await freeMb(session);
    expect(expectProblem(await session.post('/fork', {}), 503, 'unavailable').detail).toContain(
      'MIDTURN_MIN_FREE_BYTES',
    );
    expect(await freeMb(session)).toBeGreaterThan(before - 3);
  });

  test('a workdir on another disk is not concerned', async () => {
    const { app, session, resultOf } = await onSmallDisk();
    await resultOf(session, bash('cat /dev/zero > big'));
    const other = await app.session({ workdir: folder() });
    expect(await resultOf(other, bash('head -c 10M /dev/zero > big; echo done'))).toBe('done\n');
    expect((await other.call('PUT', '/files/a', 'a'.repeat(5 * MB))).status).toBe(201);
  });
});

test('on a disk that is under the setting already, a large write or edit is refused and a small one is made', async () => {
  const [dataDir, workdir] = [folder(), folder()];
  const { blocks, bsize } = fs.statfsSync(dataDir);
  const tools = fileTools({ dataDir, minFreeBytes: blocks * bsize - 1 }, new SeenFiles());
  const call = (name, input) => tools.find((tool) => tool.name === name).run(input, contextIn(workdir));
  const [file_path, large, why] = ['a', 'x'.repeat(17 * MB), 'not written: the disk is nearly full'];
  await call('write', { file_path, content: 'one' });
  await expect(call('write', { file_path, content: large })).rejects.toThrow(why);
  await expect(call('edit', { file_path, old_string: 'one', new_string: large })).rejects.toThrow(why);
  await call('edit', { file_path, old_string: 'one', new_string: 'two' });
  expect(fs.readFileSync(`${workdir}/a`, 'utf8')).toBe('two');
});

test('the look for new files gives up on a large tree, which then counts as changed', () => {
  const top = folder(Object.fromEntries(Array.from({ length: 4999 }, (_, i) => [`in/${i}`, ''])));
  expect(hasNewEntries(top, Infinity)).toBe(false);
  fs.writeFileSync(`${top}/in/more`, '');
  expect(hasNewEntries(top, Infinity)).toBe(true);
});
