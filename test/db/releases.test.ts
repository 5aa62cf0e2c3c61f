// Stored data opens in every later release. A fixture holds a data folder that a release really wrote, up to a kill -9
// amid open work, with what that release answered before the kill and after a restart on a copy of the folder.
// fixtures/record.ts made 0.1.0 from a build of commit e308c66, both of format 2 from one of b1fe3da,
// and both of format 3 from one of e8f5479.
// If this fails, mend the code, and never the fixture.
import path from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { PAGE_BYTES } from '../../src/db/schema.ts';
import { addUsage } from '../../src/protocol/usage.ts';
import { prepare } from '../support/harness.ts';
import { noticesOf } from '../support/jobs.ts';
import { SHARED_POSTGRES } from '../support/postgres.ts';
import { keyOf, markersOf, textOf } from '../support/prompt.ts';
import { select, storedText } from './connect.ts';
import { ask, load, pack, recovered, unpack } from './fixtures/release.ts';

const RELEASES = SHARED_POSTGRES ? ['format-2-postgres', 'format-3-postgres'] : ['0.1.0', 'format-2', 'format-3'];

describe.for(RELEASES)('the data of release %s', (release) => {
  const then = load(release);

  async function open(options = {}) {
    // Its tokens and its idempotency keys last a day.
    vi.setSystemTime(Date.parse(then.killedAt) + 1000);
    onTestFinished(() => void vi.useRealTimers());
    const app = await prepare();
    const finish = unpack(app, then);
    await app.listen({ ...(!SHARED_POSTGRES && { token: undefined }), ...options });
    const session = async (name: string) => app.wrap(await app.ok('GET', `/sessions/${then.sessions[name]}`));
    return { app, finish, session };
  }

  /** An answer may have gained fields since. */
  async function expectSame(app, exchanges) {
    for (const { request, answer } of exchanges)
      expect(await ask(app, then, request), JSON.stringify(request)).toMatchObject(answer);
  }

  test('gives the answers that it gave before the kill', async () => {
    await expectSame((await open()).app, then.beforeKill);
  });

  test('gives the answers that it gave during its own recovery, and after it', async () => {
    const { app, finish } = await open();
    await recovered(app, then);
    await expectSame(app, then.recovering);
    await finish();
    await expectSame(app, then.recovered);
  });

  test('has its queue run in order, and none of its open calls', async () => {
    const senders = [];
    const { app, finish, session } = await open({
      plugins: [{ name: 'watch', hooks: { pre_llm_call: (facts) => void senders.push(facts) } }],
    });
    await finish();
    const running = await session('running');
    const reasons = (await running.idle()).map(({ reason }) => reason);
    expect(reasons).toEqual(['server_restart', 'answered', 'server_restart', 'answered']);
    const last = app.model.requests.findLast(({ raw }) => raw.includes('Run three commands'));
    expect(last.raw).toMatch(/finished.*outcome unknown.*Skipped.*A pending steer.*A queued turn/);
    expect(senders).toContainEqual(
      expect.objectContaining({ user_message: 'A queued turn', platform: 'chat', sender_id: 'ana' }),
    );
    const workspaces = Object.entries(then.files).filter(([name]) => name.startsWith('workspaces/'));
    expect(pack(path.join(app.dataDir, 'workspaces'))).toEqual(
      Object.fromEntries(workspaces.map(([name, bytes]) => [path.relative('workspaces', name), bytes])),
    );
  });

  test.for(['main', 'fork'])('goes on from its summary, with its persisted steer and files: %s', async (name) => {
    const { app, finish, session } = await open();
    await finish();
    app.model.script({ tools: [{ name: 'read', input: { file_path: 'notes.txt' } }] });
    expect(await (await session(name)).run()).toMatchObject({ status: 'completed' });
    const { last } = app.model;
    expect(last.raw).toMatch(/Staging is in Lisbon\..*After the summary/);
    expect(last.raw).not.toMatch(/Checking staging|To be forgotten|To be retracted|For this turn alone/);
    expect(markersOf(last)).toMatchObject([{ text: expect.stringContaining('Never touch production') }]);
    expect(keyOf(last)).toBe(then.key);
    expect(textOf(last.last)).toContain('Lisbon');
  });

  test('has its old turns reported as not recorded, and its new ones taken back', async () => {
    const { app, finish, session } = await open();
    await finish();
    const main = await session('main');
    const [old] = await main.list('/turns');
    app.model.script({ tools: [{ name: 'write', input: { file_path: 'new.txt', content: 'new' } }] });
    const { id } = await main.run();
    expect((await main.post('/rewinds', { turn_id: old.id })).body.code).toBe('no_checkpoint');
    const not_covered = [{ path: '.', reason: 'not_recorded' }];
    expect(await main.get('/changes')).toMatchObject({ data: [{ path: 'new.txt' }], not_covered });
    expect((await main.post('/rewinds', { turn_id: id })).body).toMatchObject({
      restored: ['new.txt'],
      not_covered: [],
    });
  });

  test.skipIf(release === '0.1.0')("has its sessions' usage counted for their owners, at an unknown cost", async () => {
    const { app, finish } = await open();
    await finish();
    const all = await app.list('/sessions');
    const { owner } = all.find((session) => session.owner && session.usage.output_tokens > 0);
    const used = all.filter((session) => session.owner === owner).map(({ usage }) => usage);
    expect(await app.ok('GET', `/owners/${owner}`)).toMatchObject({ usage: used.reduce(addUsage), cost: null });
  });

  test('has its sessions found by their metadata, and the results of its calls in their events', async () => {
    const { app, finish, session } = await open();
    await finish();
    const all = await app.list('/sessions');
    const { memory_scope } = all.find(({ id }) => id === then.sessions.main).metadata;
    const found = await app.ok('GET', `/sessions?metadata.memory_scope=${encodeURIComponent(memory_scope)}`);
    expect(found.data).toEqual(all.filter(({ metadata }) => metadata.memory_scope === memory_scope));
    expect(found.data).not.toEqual([]);
    const main = await session('main');
    const [{ call_id, state }] = await main.list('/tool_calls');
    const blocks = (await main.list('/messages')).flatMap(({ content }) => content);
    const { content } = blocks.find(({ tool_use_id }) => tool_use_id === call_id);
    expect([state, (await main.event('tool.finished')).result]).toEqual(['finished', content]);
  });

  test.runIf(then.resumable)(
    'goes on with the turns that wait, by the new defaults and its stored settings',
    async () => {
      const { app, finish, session } = await open();
      await finish();
      const [approval, lostSteer] = Object.values(then.resumable).map((id) => app.wrap({ id }));
      await approval.ok('POST', '/tool_calls/open/approval', { approved: true });
      expect(await approval.idle()).toMatchObject([{ reason: 'answered' }]);
      expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'Kept while it waits' }]);
      expect(await approval.list('/tool_calls')).toMatchObject([{ outcome: 'ok' }]);
      expect(await lostSteer.steer('Sent again')).toMatchObject({ intent: 'instruction', status: 'pending' });
      await lostSteer.resume();
      expect(await lostSteer.idle()).toMatchObject([{ reason: 'answered' }]);

      await (await session('detached')).run();
      expect(noticesOf(app.model.last).map((notice) => notice.split(' ')[1])).toEqual(['ok', 'lost']);
      expect(app.model.last.body.tools.slice(-3).map(({ name }) => name)).toEqual([
        'run_skipped',
        'job',
        'midturn_run_skipped',
      ]);
      const stored = { background_jobs: release.startsWith('format-3'), on_restart: 'interrupt' };
      expect(await (await session('main')).get()).toMatchObject(stored);
    },
  );

  test.skipIf(SHARED_POSTGRES)('has its persisted steers moved to where forgetting erases them', async () => {
    const { app, finish, session } = await open();
    await finish();
    const starts = select(app, "select distinct instr(content, '[') as at from steers where content is not null");
    expect(starts).toEqual([{ at: PAGE_BYTES + 1 }]);
    for (const each of [await session('main'), await session('fork')])
      for (const { id } of await each.list('/steers')) await each.ok('POST', `/steers/${id}/forget`);
    expect(storedText(app)).not.toContain('Never touch production');
  });

  test('has its tokens ended if the operator replaces the one that the first start found', async () => {
    const { app, finish } = await open();
    await finish();
    expect(await app.list('/tokens')).not.toEqual([]);
    app.token = 'another-operator-token';
    await app.restart({ token: app.token });
    expect(await app.list('/tokens')).toEqual([]);
  });

  test('takes a new turn in every session', async () => {
    const { finish, session } = await open();
    await finish();
    for (const name of Object.keys(then.sessions))
      expect(await (await session(name)).run(), name).toMatchObject({ status: 'completed' });
  });

  test('has its passages recalled, but for those of a session that was deleted or left the scope', async () => {
    const { app, finish, session } = await open({ plugins: ['recall'] });
    await finish();
    await (await session('running')).run('Where is staging?');
    expect(textOf(app.model.last.last)).toContain('Checking staging 😀');
    expect(app.model.last.raw).not.toMatch(/on the moon|on Mars/);
    if (SHARED_POSTGRES) return;
    expect(
      select(app, "select name from sqlite_master where name like 'recall%' and type <> 'index' order by 1"),
    ).toEqual([{ name: 'recall_passages' }, { name: 'recall_terms' }]);
    await expect.poll(() => storedText(app).includes('on the moon'), { timeout: 40_000 }).toBe(false);
  });

  test('has a count of bytes in every history, and every field in the turns of its events', async () => {
    const { app } = await open();
    const histories = select(app, 'select history from session_counters union all select history from turns');
    const counts = histories.filter(({ history }) => history).map(({ history }) => typeof JSON.parse(history).bytes);
    expect(new Set(counts)).toEqual(new Set(['number']));
    const events = select(app, "select data from events where type like 'turn.%'").map(({ data }) => JSON.parse(data));
    expect(new Set(events.map(({ turn }) => 'stop_details' in turn && 'sender_id' in turn))).toEqual(new Set([true]));
  });

  test("has its fork's calls, as its source has them", async () => {
    const { session } = await open();
    const callsOf = async (name: string) =>
      (await (await session(name)).list('/tool_calls')).map(({ call_id, name, outcome }) => [call_id, name, outcome]);
    expect(await callsOf('fork')).toEqual(await callsOf('main'));
    expect(await callsOf('fork')).toHaveLength(2);
  });

  test.runIf(then.chats)(
    'loses the id of a chat that was deleted, and keeps a chat that went on afterwards',
    async () => {
      const { app } = await open();
      const chatRows = `select key from idempotency_keys where resource_id = '${then.chats.ended}'`;
      expect(select(app, chatRows)).toEqual([]);
      expect(JSON.stringify(await app.ok('GET', '/chat/renewed/messages'))).toContain('After the delete');
      expect((await app.ok('GET', '/chat/ended/messages')).data).toEqual([]);
    },
  );
});
