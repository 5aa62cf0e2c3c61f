import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { backUp } from '../../src/db/sqlite/backup.ts';
import { Refusal } from '../../src/protocol/errors.ts';
import { databaseOf, select, tablesWith } from '../db/connect.ts';
import { eventually } from '../support/files.ts';
import { gate } from '../support/gate.ts';
import { expectProblem, start, startProcess } from '../support/harness.ts';
import { withMovedCall } from '../support/jobs.ts';
import { SHARED_POSTGRES } from '../support/postgres.ts';
import { pidOf } from '../support/processes.ts';
import { StoreSpy } from '../support/store.ts';
import { bash, canary } from '../support/tools.ts';

const filesOf = (app, id: string) =>
  fs.readdirSync(app.dataDir, { recursive: true }).filter((name) => name.includes(id));
const listed = (app) => select(app, 'select session_id from removals').map((row) => row.session_id);
const sessionIds = async (app) => (await app.list('/sessions')).map(({ id }) => id);

/** A session with a file, a call that became a job, a persisted steer, and messages that need several slices. */
async function setUp(options = {}) {
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap, ...options });
  const secret = canary();
  const session = await app.session({ persist_steers: true });
  const { finish, turn, job } = await withMovedCall(session);
  await finish();
  session.write('notes', secret);
  for (let n = 0; n < 4; n++) await session.ok('POST', '/messages', { text: `${secret} ${'x'.repeat(140_000)}` }, 201);
  await session.run();

  /** Holds the next commit that has a change of this type, until it is let go or failed. */
  const hold = (type: string) => {
    const [reached, outcome] = [gate(), gate<boolean>()];
    onTestFinished(() => outcome.open(false));
    store.beforeCommit = async (changes) => {
      if (!changes.some((change) => change.type === type)) return;
      store.beforeCommit = undefined;
      reached.open();
      if (!(await outcome)) throw new Refusal('unavailable', 'The test failed this commit.');
    };
    return { reached, letGo: () => outcome.open(true), fail: () => outcome.open(false) };
  };
  return { app, store, session, secret, hold, turn, job };
}

describe('a fork', () => {
  test('is copied in slices, and is no session until it is whole', async () => {
    const { app, store, session, hold } = await setUp();
    const last = hold('finish_fork');
    const answer = session.post('/fork', {});
    await last.reached;
    const [id] = listed(app);
    expect(await sessionIds(app)).toEqual([session.id]);
    for (const route of ['', '/messages'])
      expectProblem(await app.call('GET', `/sessions/${id}${route}`), 404, 'not_found');

    last.letGo();
    const fork = app.wrap((await answer).body);
    expect(await fork.list('/messages')).toEqual(await session.list('/messages'));
    for (const rows of ['/steers', '/jobs', '/tool_calls']) expect(await fork.list(rows), rows).toHaveLength(1);
    const copies = store.changes.filter(({ type, slice }) => type === 'copy_slice' && slice.table === 'messages');
    expect([copies.length, listed(app)]).toEqual([4, []]);
    expect(filesOf(app, id)).toEqual([`workspaces/${id}`, `workspaces/${id}/notes`]);
  });

  test('has every row of a history of many small ones, once', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ tools: Array.from({ length: 210 }, () => app.hold.returns('done')) });
    await session.run();
    for (let n = 0; n < 210; n++) await session.ok('POST', '/messages', { text: `note ${n}` }, 201);
    await session.run();
    const fork = app.wrap(await session.ok('POST', '/fork', {}, 201));
    const callsOf = async (each) => (await each.list('/tool_calls')).map(({ call_id }) => call_id);
    expect(await callsOf(fork)).toEqual(await callsOf(session));
    expect(await fork.list('/messages')).toEqual(await session.list('/messages'));
    await session.ok('DELETE', '', undefined, 204);
    expect(select(app, `select count(*) as count from events`)).toEqual([{ count: 216 }]);
  });

  test.for(['copy_slice', 'finish_fork'])('that fails at %s leaves nothing', async (type) => {
    const { app, session, hold } = await setUp();
    const held = hold(type);
    const answer = session.post('/fork', {});
    await held.reached;
    const [id] = listed(app);
    held.fail();
    expectProblem(await answer, 503, 'unavailable');
    expect([tablesWith(app, id), filesOf(app, id)]).toEqual([[], []]);
  });

  test('whose last commit took effect and seemed to fail is kept whole', async () => {
    const { app, store, session, secret } = await setUp();
    store.beforeCommit = async (changes) => {
      if (!changes.some(({ type }) => type === 'finish_fork')) return;
      await store.real.commit(changes);
      throw new Refusal('unavailable', 'The test lost the answer.');
    };
    expectProblem(await session.post('/fork', {}), 503, 'unavailable');
    const fork = app.wrap((await app.list('/sessions'))[0]);
    expect(await fork.list('/messages')).toEqual(await session.list('/messages'));
    expect([fork.id === session.id, fs.readFileSync(path.join(fork.workdir, 'notes'), 'utf8')]).toEqual([
      false,
      secret,
    ]);
  });

  test('whose source is deleted meanwhile is a 404, and keeps none of its words', async () => {
    const { app, store, session, secret } = await setUp();
    let copies = 0;
    store.beforeCommit = (changes) =>
      changes.some(({ type }) => type === 'copy_slice') && ++copies === 3 && session.ok('DELETE', '', undefined, 204);
    expectProblem(await session.post('/fork', {}), 404, 'not_found');
    expect([tablesWith(app, 'ses_'), filesOf(app, 'ses_')]).toEqual([[], []]);
    app.assertNotWritten(secret);
  });

  test('that a crash cuts short is removed at the next start, and its source is not', async () => {
    const { app, store, session } = await setUp();
    const history = await session.list('/messages');
    const copied = gate();
    store.beforeRead = () => {
      if (filesOf(app, 'notes').length < 2) return undefined;
      store.beforeRead = undefined;
      copied.open();
      return gate();
    };
    session.post('/fork', {}).catch(() => undefined);
    await copied;
    const [id] = listed(app);
    expect(filesOf(app, id)).toContain(`workspaces/${id}/notes`);
    await app.crash();
    await eventually(() => listed(app)).toEqual([]);
    expect([tablesWith(app, id), filesOf(app, id)]).toEqual([[], []]);
    expect([await session.list('/messages'), fs.readdirSync(session.workdir)]).toEqual([history, ['notes']]);
  });

  test.skipIf(SHARED_POSTGRES)('keeps its files when a backup from its middle is restored', async () => {
    const { app, session, hold } = await setUp();
    const last = hold('finish_fork');
    const answer = session.post('/fork', {});
    await last.reached;
    await backUp(app.dataDir, path.join(app.dir, 'backup'));
    last.letGo();
    const [fork, later] = [(await answer).body, await app.session()];
    await app.stop();
    fs.renameSync(path.join(app.dir, 'backup'), databaseOf(app));
    await app.listen();
    await eventually(() => tablesWith(app, fork.id)).toEqual([]);
    expect([fork, later].map(({ workdir }) => fs.readdirSync(workdir))).toEqual([['notes'], []]);
  });
});

describe('a delete', () => {
  test('shows none of the rows that it has yet to remove, and holds no other delete', async () => {
    const { app, session, hold, turn, job, secret } = await setUp();
    const [steer] = await session.list('/steers');
    const slice = hold('delete_slice');
    const answer = session.call('DELETE', '');
    await slice.reached;
    const routes = [`/turns/${turn.id}`, `/steers/${steer.id}`, `/jobs/${job.id}`, `/tool_calls/${job.call_id}`];
    for (const route of ['', '/messages', '/turns', '/steers', '/jobs', '/tool_calls', '/events', ...routes])
      expectProblem(await session.call('GET', route), 404, 'not_found');
    await (await app.session()).ok('DELETE', '', undefined, 204);
    slice.letGo();
    expect([(await answer).status, tablesWith(app, session.id)]).toEqual([204, []]);
    app.assertNotWritten(secret);
  });

  test('that a crash cuts short is finished at the next start, though the session had open turns', async () => {
    const { app, store, session, secret } = await setUp();
    await session.busy();
    await session.start('queued');
    const committed = gate();
    store.beforeCommit = async (changes) => {
      if (!changes.some(({ type }) => type === 'delete_session')) return;
      await store.real.commit(changes);
      committed.open();
      throw new Refusal('unavailable', 'The test stopped the delete here.');
    };
    await Promise.all([session.call('DELETE', ''), committed]);
    expect(filesOf(app, session.id)).not.toEqual([]);
    await app.crash();
    await eventually(() => listed(app)).toEqual([]);
    expect([tablesWith(app, session.id), filesOf(app, session.id)]).toEqual([[], []]);
    app.assertNotWritten(secret);
  });

  test('removes the files even if the launcher dies under it', async () => {
    const app = await startProcess({ MIDTURN_SANDBOX: 'off' });
    const session = await app.session();
    app.model.script({ tools: [bash('touch file')] });
    await session.run();
    const launcher = pidOf(app, 'launcher.js');
    process.kill(launcher, 'SIGSTOP');
    const deleted = session.call('DELETE', '');
    await eventually(() => listed(app)).toEqual([session.id]);
    process.kill(launcher, 'SIGKILL');
    expect([(await deleted).status, fs.existsSync(session.workdir)]).toEqual([204, false]);
  });

  test('whose files cannot be removed says so, and is finished without being asked again', async () => {
    const app = await start({ leaseMs: 2000 });
    const session = await app.session();
    const rm = vi.spyOn(fs.promises, 'rm').mockRejectedValue(new Error('busy'));
    const answer = await session.call('DELETE', '').finally(() => rm.mockRestore());
    expect(expectProblem(answer, 503, 'unavailable').detail).toContain('its files');
    expect(listed(app)).toEqual([session.id]);
    await eventually(() => listed(app)).toEqual([]);
  });

  test('whose rows cannot be erased says so, and is finished without being asked again', async () => {
    const { app, session, hold, secret } = await setUp({ leaseMs: 2000 });
    hold('delete_slice').fail();
    expect(expectProblem(await session.call('DELETE', ''), 503, 'unavailable').detail).toContain('is deleted');
    await eventually(() => listed(app)).toEqual([]);
    app.assertNotWritten(secret);
  });
});
