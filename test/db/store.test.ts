import Sqlite from 'better-sqlite3';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { resumed, story } from '../sessions/events/story.ts';
import { gate } from '../support/gate.ts';
import { expectProblem, start } from '../support/harness.ts';
import { psql, SHARED_POSTGRES } from '../support/postgres.ts';
import { textOf } from '../support/prompt.ts';
import { StoreSpy } from '../support/store.ts';
import { shownText } from '../support/stream.ts';
import { canary } from '../support/tools.ts';
import { databaseOf, select, withDatabase } from './connect.ts';

/** Makes commits fail as on a full disk, until the returned function is called. Each one saves its session's counters. */
function fillDisk(app, when = 'true') {
  if (app.databaseUrl) {
    const fail = "returns trigger language plpgsql as 'begin raise disk_full; end'";
    const trigger = `before insert on session_counters for each row when (${when}) execute function disk_full()`;
    psql(app.databaseUrl, `create function disk_full() ${fail}; create trigger disk_full ${trigger}`);
    return () => psql(app.databaseUrl, 'drop function disk_full cascade');
  }
  const fail = "select raise(abort, 'database or disk is full')";
  const trigger = `create trigger disk_full before insert on session_counters when ${when} begin ${fail}; end`;
  withDatabase(app, (sqlite) => sqlite.exec(trigger));
  return () => withDatabase(app, (sqlite) => sqlite.exec('drop trigger disk_full'));
}

const STORAGE_FAILED = { status: 'failed', reason: 'internal_error', error: { code: 'storage_failed' } };

describe('while commits fail', () => {
  test('a change gets a 503 and leaves no trace, reads work, and a retry succeeds once there is space', async () => {
    const app = await start();
    const session = await app.session();
    await session.run();
    const before = await session.get();
    const options = { headers: { 'idempotency-key': 'one' } };
    const freeDisk = fillDisk(app);
    for (const answer of [
      await session.post('/turns', { text: 'again' }, options),
      await session.post('/steer', { text: 'steer' }),
      await session.post('/messages', { text: 'note' }),
      await session.call('PATCH', '', { title: 'new' }),
      await app.call('POST', '/sessions'),
    ]) {
      expect(expectProblem(answer, 503, 'unavailable').detail).toContain(
        app.databaseUrl ? 'The database' : 'disk is full',
      );
      expect(answer.headers.get('retry-after')).toBe('1');
    }
    expect(await app.list('/sessions')).toEqual([{ ...before, node: (await app.ok('GET', '/health')).node }]);

    freeDisk();
    const retry = await session.post('/turns?wait=true', { text: 'again' }, options);
    expect([retry.body.status, retry.headers.get('idempotent-replayed')]).toEqual(['completed', null]);
    expect(app.model.last.messages.map(({ content }) => textOf(content))).toEqual(['go', 'ok', 'again']);
  });

  test('no tool starts, and viewers are told to discard the reply when they resume', async () => {
    const app = await start();
    const session = await app.session();
    const live = await session.events();
    const rest = gate();
    app.model.script({ text: ['Half ', rest, 'whole'], tools: [app.hold.returns('ran')] });
    const turn = await session.start();
    await live.next('text.delta');
    const freeDisk = fillDisk(app);
    rest.open();
    expect(await live.ended).toBe('closed');

    freeDisk();
    expect(await session.wait(turn)).toMatchObject(STORAGE_FAILED);
    const last = (await session.get()).last_event_id;
    const events = [...live.events, ...(await resumed(session, live.events.at(-1).$id, last))];
    expect(story(events)).toEqual(story(await resumed(session, '0', last)));
    expect([shownText(events), app.hold.runs]).toEqual(['', []]);
  });

  test('a running tool is stopped, and the queue and pending steers go on by themselves once there is space', async () => {
    const app = await start({ idleEvictMs: 20 });
    const session = await app.session();
    const { run } = await session.busy();
    await session.start('queued', { context: 'its context' });
    await session.note('acknowledged');
    const freeDisk = fillDisk(app);
    expectProblem(await session.post('/steer', { text: 'refused' }), 503, 'unavailable');
    expect(run.context.signal.aborted).toBe(true);
    // Each of these tries to recover the session, in vain.
    for (let n = 0; n < 2; n++) expectProblem(await session.post('/turns', { text: 'refused' }), 503, 'unavailable');

    freeDisk();
    await app.model.request(2);
    expect(await session.idle()).toMatchObject([STORAGE_FAILED, { status: 'completed' }, { status: 'completed' }]);
    expect(await session.list('/steers')).toMatchObject([{ status: 'promoted' }]);
    expect(app.model.last.raw).toMatch(/outcome unknown.*acknowledged.*queued.*its context/);
    expect(app.model.last.raw).not.toContain('refused');
    expect(app.hold.runs).toHaveLength(1);
  });

  test.each([true, false])('an edit gets a 503, and a steer with persist: %s keeps its words', async (persist) => {
    const app = await start();
    const session = await app.session();
    await session.busy();
    const steer = await session.note('first', { persist });
    await session.ok('PATCH', `/steers/${steer.id}`, { text: 'acknowledged' });
    const refused = canary('refused');
    const freeDisk = fillDisk(app);
    expectProblem(await session.call('PATCH', `/steers/${steer.id}`, { text: refused }), 503, 'unavailable');

    freeDisk();
    await session.wait((await session.settled(steer)).promoted_turn_id);
    expect(textOf((await session.list('/messages')).at(-2).content)).toBe('acknowledged');
    app.assertNotWritten(refused);
  });

  test('a wait for work that was accepted is not told to send it again', async () => {
    const app = await start({ idleEvictMs: 20 });
    const session = await app.session();
    const live = await session.events();
    const { release } = await session.busy();
    const turn = session.post('/turns?wait=true', { text: 'queued' });
    const steer = session.post('/steer?wait=true', { text: 'pending', intent: 'note' });
    await Promise.all([live.next('turn.queued'), live.next('steer.pending')]);
    const freeDisk = fillDisk(app);
    release();
    await live.ended;
    freeDisk();
    expect([(await turn).body.status, (await steer).body.status]).toEqual(['completed', 'promoted']);
  });

  test("one session's failure does not fail those that share its commits", async () => {
    const app = await start();
    const [doomed, ...others] = await Promise.all(Array.from({ length: 10 }, () => app.session()));
    fillDisk(app, `new.session_id = '${doomed.id}'`);
    const answers = await Promise.all([doomed, ...others].map((each) => each.post('/turns?wait=true', { text: 'go' })));
    expect(answers.map(({ body }) => body.status)).toEqual([503, ...others.map(() => 'completed')]);
  });
});

test('a replay does not show the words of an edit that has yet to be committed', async () => {
  const [sent, mayCommit] = [gate(), gate()];
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap });
  onTestFinished(() => mayCommit.open());
  const session = await app.session();
  // The reply has no text, since replaying text would wait for the commit.
  app.model.script({ tools: [app.hold.call()] });
  await session.start();
  await app.hold.started(1);
  const steer = await session.note('acknowledged');
  // A new viewer waits for the commits before it, so this one is held in its first read until the edit is under way.
  store.beforeRead = (name) => name === 'eventsBetween' && sent;
  store.beforeCommit = (changes) => {
    if (!changes.some(({ row }) => row?.type === 'steer.edited')) return undefined;
    sent.open();
    return mayCommit;
  };
  const viewer = await session.events();
  const edit = session.ok('PATCH', `/steers/${steer.id}`, { text: 'uncommitted' });
  const shown = await viewer.next('steer.pending');
  mayCommit.open();
  await edit;
  expect(shown.steer.text).toBe('acknowledged');
});

test('a reply is stored once, in as many rows whether it came in one delta or a thousand', async () => {
  const app = await start();
  const [few, many] = [await app.session(), await app.session()];
  app.model.script({ text: 'word '.repeat(1000) }, { text: Array(1000).fill('word ') });
  await few.run();
  await many.run();
  const sizes = 'select count(*) as count, sum(length(data)) as bytes from events where session_id = ';
  const [one, other] = [few, many].flatMap(({ id }) => select(app, `${sizes}'${id}'`));
  expect(other.count).toBe(one.count);
  expect(other.bytes).toBeLessThan(2000);
});

test("a session's settings are written when they change, and not with its events", async () => {
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap });
  const metadata = { notes: 'x'.repeat(1_000_000) };
  const session = await app.session({ metadata });
  store.changes.length = 0;
  const { finish } = await session.busy();
  await session.note('use pnpm');
  await session.pause();
  await session.resume();
  expect(await finish()).toMatchObject({ status: 'completed' });
  expect(store.rows('settings').length).toBe(0);
  expect(JSON.stringify(store.changes).length).toBeLessThan(metadata.notes.length);

  await session.ok('PATCH', '', { title: 'new' });
  expect(store.rows('settings').map(({ title }) => title)).toEqual(['new']);
});

test.skipIf(SHARED_POSTGRES)(
  'words that are forgotten during a backup leave the files once it has finished',
  async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const words = canary('rule');
    const steer = await session.note(words, { persist: true });
    await finish();
    const backup = new Sqlite(databaseOf(app), { readonly: true });
    backup.exec('begin; select count(*) from steers');
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    await session.ok('POST', `/steers/${steer.id}/forget`);
    backup.close();
    expect(app.whereWritten(words)).not.toEqual([]);
    await vi.advanceTimersByTimeAsync(10_000);
    vi.useRealTimers();
    await expect.poll(() => app.whereWritten(words), { timeout: 30_000 }).toEqual([]);
  },
);
