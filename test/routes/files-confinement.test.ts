import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openIn, treeOf, withSession } from '../support/files.ts';
import { expectProblem } from '../support/harness.ts';

async function withOutside() {
  const made = await withSession();
  const outside = fs.mkdtempSync(path.join(made.app.dir, 'outside'));
  for (const name of ['key', 'only-outside']) fs.writeFileSync(path.join(outside, name), 'secret');
  const expectUntouched = () => {
    expect(treeOf(outside)).toEqual(['key', 'only-outside']);
    expect(fs.readFileSync(path.join(outside, 'key'), 'utf8')).toBe('secret');
  };
  return { ...made, outside, expectUntouched };
}

test('no link is followed, and deleting one deletes only the link', async () => {
  const { session, inside, outside, expectUntouched } = await withOutside();
  fs.symlinkSync(outside, inside('folder'));
  fs.symlinkSync(path.join(outside, 'key'), inside('link'));
  fs.symlinkSync(path.join(outside, 'new'), inside('dangling'));
  for (const route of [
    'GET /link',
    'PUT /link',
    'PUT /dangling',
    'GET ?path=folder',
    'GET /folder/key',
    'PUT /folder/a/b',
    'DELETE /folder/key',
  ]) {
    const [method, rest] = route.split(' ');
    expect(expectProblem(await session.call(method, `/files${rest}`), 409, 'file_conflict').detail).toContain('link');
  }
  for (const name of ['link', 'folder', 'dangling']) await session.ok('DELETE', `/files/${name}`, undefined, 204);
  expect([treeOf(session.workdir), openIn(session.workdir)]).toEqual([[], []]);
  expectUntouched();
});

test('a FIFO or a socket is not listed, opened or replaced, and can be deleted', async () => {
  const { app } = await withSession();
  // A socket's path must be short.
  const session = await app.session({ workdir: fs.mkdtempSync(path.join(app.dir, 'w')) });
  execFileSync('mkfifo', [path.join(session.workdir, 'fifo')]);
  const server = net.createServer().listen(path.join(session.workdir, 'socket'));
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  expect(await session.list('/files')).toEqual([]);
  for (const name of ['fifo', 'socket']) {
    for (const route of [`/files/${name}`, `/files/${name}/a`])
      for (const method of ['GET', 'PUT']) expectProblem(await session.call(method, route), 409, 'file_conflict');
    await session.ok('DELETE', `/files/${name}`, undefined, 204);
  }
});

describe("a caller's workdir", () => {
  const expectRefused = async (session, file: string, why: string) => {
    for (const [method, route] of [
      ['GET', '/files'],
      ...['GET', 'PUT', 'DELETE'].map((each) => [each, `/files/${file}`]),
    ])
      expect(expectProblem(await session.call(method, route), 409, 'file_conflict').detail).toContain(why);
  };

  test('is refused once it is gone, or a folder above it is a link', async () => {
    const { app, outside, expectUntouched } = await withOutside();
    const above = path.join(app.dir, 'above');
    const workdir = path.join(above, path.basename(outside));
    fs.mkdirSync(workdir, { recursive: true });
    const session = await app.session({ workdir });
    fs.rmSync(above, { recursive: true });
    await expectRefused(session, 'key', 'removed');
    fs.symlinkSync(app.dir, above);
    await expectRefused(session, 'key', 'link');
    expectUntouched();
  });

  test("may be beside the server's folders, and is refused once a later start puts one inside it", async () => {
    const { app } = await withSession();
    const workdir = `${app.dataDir}-project`;
    fs.mkdirSync(workdir);
    const session = await app.session({ workdir });
    await session.ok('PUT', '/files/a', 'mine', 201);
    await app.restart({ workspacesDir: path.join(workdir, 'shared') });
    await expectRefused(session, 'shared/workdirs', 'data folder');
  });
});

/** Gives the name `swapped` to each of the others in turn, as fast as it can. */
const SWAP = `
  const fs = require('node:fs');
  console.log('started');
  for (;;) for (const name of process.argv.slice(1)) {
    try { fs.renameSync(name, 'swapped'); } catch { try { fs.renameSync('swapped', 'made-' + Math.random()); } catch {} continue; }
    for (let spin = Math.random() * 40; spin > 0; spin--) fs.existsSync('swapped');
    try { fs.renameSync('swapped', name); } catch {}
  }`;

describe.runIf(process.platform === 'linux')('while a command swaps', () => {
  /** Runs `round` until it has given every wanted status often, so that both sides of the race are known to be met. */
  async function race(cwd: string, names: string[], round: () => Promise<number>) {
    const child = spawn(process.execPath, ['-e', SWAP, ...names], { cwd, env: {} });
    const ended = once(child, 'close');
    onTestFinished(() => void child.kill('SIGKILL'));
    await once(child.stdout, 'data');
    const counts = { 200: 0, 409: 0 };
    const worker = async () => {
      while (counts[200] < 20 || counts[409] < 20) {
        const status = await round();
        expect([200, 404, 409]).toContain(status);
        if (status in counts) counts[status]++;
      }
    };
    await Promise.all([worker(), worker(), worker()]).finally(() => child.kill('SIGKILL'));
    await ended;
  }

  test('a folder for a link, nothing outside is read, listed, written or deleted', async () => {
    const { session, inside, outside, expectUntouched } = await withOutside();
    await session.ok('PUT', '/files/folder/key', 'mine', 201);
    fs.symlinkSync(outside, inside('link'));
    await race(session.workdir, ['folder', 'link'], async () => {
      const answers = await Promise.all([
        session.call('GET', '/files/swapped/key'),
        session.call('GET', '/files?path=swapped'),
        session.call('GET', '/files?recursive=true&order=desc'),
        session.call('PUT', '/files/swapped/key', 'mine'),
        session.call('DELETE', '/files/swapped/only-outside'),
      ]);
      for (const { status, text } of answers) {
        expect(status, text).toBeLessThan(500);
        if (status < 300) expect(text).not.toMatch(/secret|only-outside/);
      }
      return answers[0].status;
    });
    expectUntouched();
    expect(openIn(session.workdir)).toEqual([]);
  });

  test('a file for a link or a FIFO, only the file is read and no request hangs', async () => {
    const { session, inside, outside } = await withOutside();
    session.write('file', 'mine');
    fs.symlinkSync(path.join(outside, 'key'), inside('link'));
    execFileSync('mkfifo', [inside('fifo')]);
    await race(session.workdir, ['file', 'link', 'file', 'fifo'], async () => {
      const { status, text } = await session.call('GET', '/files/swapped');
      if (status === 200) expect(text).toBe('mine');
      return status;
    });
    expect(openIn(session.workdir)).toEqual([]);
  });
});
