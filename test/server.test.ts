import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { createServer } from '../src/index.ts';
import { cleanEnvironment } from './support/app.ts';
import { gate } from './support/gate.ts';
import { expectProblem, prepare, start } from './support/harness.ts';
import { markersOf } from './support/prompt.ts';

describe('start-up', () => {
  test('is refused while another server holds the data folder, and does not disturb it', async () => {
    const app = await start();
    const { finish } = await (await app.session()).busy();
    const link = path.join(app.dir, 'link');
    fs.symlinkSync(app.dataDir, link);
    await expect(createServer({ port: 0, dataDir: link })).rejects.toThrow(`holds the data folder ${app.dataDir}`);
    expect(await finish()).toMatchObject({ status: 'completed' });
  });

  test('names a port in use, starts no queued turn, and lets go of the data folder', async () => {
    const [other, app] = [await start(), await start()];
    const session = await app.session();
    await session.busy();
    const queued = await session.start();
    const port = Number(new URL(other.url).port);
    await expect(app.restart({ port })).rejects.toThrow(new RegExp(`port ${port} .*MIDTURN_PORT.*EADDRINUSE`));
    await app.listen({ port: 0 });
    expect(await session.wait(queued)).toMatchObject({ status: 'completed' });
  });

  test("on SQLite names no node, and does not load PostgreSQL's driver", async () => {
    const app = await (await prepare()).spawn({ NODE_DEBUG: 'module', MIDTURN_PLUGINS: 'recall' });
    const session = await app.session();
    await session.busy();
    expect([(await app.ok('GET', '/health')).node, (await session.get()).node]).toEqual([null, null]);
    expect(['better-sqlite3', 'pg'].filter((name) => app.log.includes(`node_modules/${name}/`))).toEqual([
      'better-sqlite3',
    ]);
  });

  test('keeps workspaces and homes in MIDTURN_WORKSPACES_DIR, which no workdir may overlap', async () => {
    const app = await prepare();
    const workspacesDir = path.join(app.dir, 'disk', 'work');
    const session = await (await app.listen({ workspacesDir })).session();
    expect(fs.readdirSync(workspacesDir).sort()).toEqual(['homes', session.id]);
    for (const workdir of [session.workdir, path.dirname(workspacesDir), app.dataDir])
      expectProblem(await app.call('POST', '/sessions', { workdir }), 400, 'invalid_request');
    await session.ok('DELETE', '', undefined, 204);
    expect(fs.readdirSync(workspacesDir)).toEqual(['homes']);
  });

  test('names a plugin that does not load', async () => {
    await expect(start({ plugins: ['./no-such-plugin.mjs'] })).rejects.toThrow('no-such-plugin.mjs');
  });

  test('names a data folder that cannot be made', async () => {
    const app = await prepare();
    fs.writeFileSync(app.dataDir, 'a file');
    await expect(app.listen()).rejects.toThrow(`${app.dataDir} (MIDTURN_DATA_DIR)`);
  });

  test('keeps the data folder and the token to their owner, and the token across restarts', async () => {
    const app = await prepare();
    fs.mkdirSync(app.dataDir, { mode: 0o755 });
    await app.listen({ token: undefined });
    const file = path.join(app.dataDir, 'token');
    const token = fs.readFileSync(file, 'utf8').trim();
    expect([app.dataDir, file].map((each) => fs.statSync(each).mode & 0o777)).toEqual([0o700, 0o600]);
    await app.restart();
    expect((await app.call('GET', '/sessions', undefined, { token })).status).toBe(200);
  });

  test('does not lock others out of a shared folder that it was pointed at', async () => {
    const app = await prepare();
    fs.mkdirSync(app.dataDir);
    fs.chmodSync(app.dataDir, 0o1777);
    fs.writeFileSync(path.join(app.dataDir, 'not-ours'), '');
    await expect(app.listen()).rejects.toThrow('MIDTURN_DATA_DIR');
    expect([fs.statSync(app.dataDir).mode & 0o7777, fs.readdirSync(app.dataDir)]).toEqual([0o1777, ['not-ours']]);
  });

  test.for([
    [{}, 'claude-opus-5-6'],
    [{ model: 'demo' }, 'demo'],
  ])('with %j and no key has the model %s', async ([options, model]) => {
    const { dataDir } = await prepare();
    cleanEnvironment();
    const server = await createServer({ port: 0, dataDir, logLevel: 'silent', ...options });
    await server.close();
    expect(server.model).toBe(model);
  });
});

describe('shutdown', () => {
  test('lets a running turn be watched and steered to its end, takes no new work, and keeps the queue', async () => {
    const app = await start({ shutdownGraceMs: 600_000 });
    const [session, idle] = [await app.session(), await app.session()];
    const { release } = await session.busy();
    const queued = await session.start('queued');
    expect((await app.call('GET', '/health', undefined, { token: null })).body).toMatchObject({ status: 'ok' });

    const stopped = app.stop();
    for (const answer of [
      await app.call('GET', '/health'),
      await app.call('POST', '/sessions'),
      await session.post('/turns', { text: 'more' }),
      await session.post('/fork'),
      await idle.post('/steer', { text: 'would start a turn' }),
      await idle.post('/compact'),
    ]) {
      expectProblem(answer, 503, 'unavailable');
    }
    const streams = [await session.events(), await app.stream('GET', '/events')];
    await session.note('wrap up');
    release();
    await stopped;
    for (const stream of streams) {
      expect(await stream.ended).toBe('closed');
      expect(stream.of('turn.ended')).toMatchObject([{ turn: { status: 'completed' } }]);
    }
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'wrap up' }]);
    expect(app.model.requests).toHaveLength(2);

    await app.listen();
    expect(await session.wait(queued)).toMatchObject({ status: 'completed' });
  });

  test('interrupts what outlasts the grace, keeps its text, and tells those who wait', async () => {
    const app = await start({ shutdownGraceMs: 10 });
    const session = await app.session();
    const stream = await session.events();
    app.model.script({ text: ['So far', gate()] });
    const turn = session.run();
    await stream.next('text.delta');
    const queued = session.post('/turns?wait=true', { text: 'queued' });
    await stream.next('turn.queued');
    await session.note('forgotten');
    await session.note('kept', { persist: true });
    await app.stop();
    expect(await turn).toMatchObject({ status: 'interrupted', reason: 'shutdown', output: 'So far' });
    // A 503 would invite the caller to queue it a second time.
    expect((await queued).body.status).toBe('queued');

    await app.listen();
    expect(await session.list('/steers')).toMatchObject([{ reason: 'shutdown' }, { status: 'promoted' }]);
    expect((await session.idle()).map(({ status }) => status)).toEqual(['interrupted', 'completed', 'completed']);
  });
});
