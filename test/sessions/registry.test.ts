import { describe, expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { SHARED_POSTGRES } from '../support/postgres.ts';
import { assertExtends } from '../support/prompt.ts';
import { StoreSpy } from '../support/store.ts';
import { shownText } from '../support/stream.ts';

const inMemory = (app) => app.gauge('live_sessions');
const evictedDownTo = (app, count: number) =>
  expect.poll(() => inMemory(app), { timeout: 30_000, interval: 5 }).toBe(count);

describe('eviction', () => {
  test('takes an idle session out of memory, and it comes back as it was', async () => {
    const app = await start({ idleEvictMs: 1 });
    const session = await app.session();
    const { finish } = await session.busy();
    await session.note('never touch production', { persist: true });
    await finish();
    const before = await session.get();
    await evictedDownTo(app, 0);
    expect(await session.get()).toEqual(before);
    await session.run();
    assertExtends(app.model.requests[1], app.model.last);
  });

  test('spares a session that is running, paused, waiting or watched', async () => {
    const app = await start({ idleEvictMs: 1 });
    const [running, waiting, watched] = [
      await app.session(),
      await app.session({ approval: ['hold'] }),
      await app.session(),
    ];
    const { finish } = await running.busy();
    const steer = await running.note('only in memory');
    app.model.script({ tools: [app.hold.call()] });
    await waiting.run();
    await waiting.pause();
    const stream = await watched.events();
    await watched.run('first');
    await app.session();
    await evictedDownTo(app, 3);

    await finish();
    expect(await running.settled(steer)).toMatchObject({ status: 'delivered' });
    expect(await waiting.resume()).toMatchObject({ status: 'waiting' });
    await watched.run('second');
    await stream.next('turn.ended', 2);
    expect([shownText(stream.events), app.model.last.messages.length]).toEqual(['okok', 3]);
  });

  test('leaves one session for requests that load it at the same moment', async () => {
    const app = await start({ idleEvictMs: 1 });
    const session = await app.session();
    await evictedDownTo(app, 0);
    const turns = await Promise.all(Array.from({ length: 10 }, () => session.run()));
    expect(turns.map(({ status }) => status)).toEqual(Array(10).fill('completed'));
    expect(app.model.last.messages).toHaveLength(19);
  });

  test('is never needed for sessions that are only stored, listed or read', async () => {
    const app = await start();
    const session = await app.session();
    await session.run();
    await app.restart();
    await Promise.all([app.list('/sessions'), session.get(), session.list('/messages'), session.list('/turns')]);
    expect(await inMemory(app)).toBe(0);
  });
});

test.skipIf(SHARED_POSTGRES)(
  "a second server on the same store can read and follow a session, and leaves its owner's turn alone",
  async () => {
    const store = new StoreSpy();
    const owner = await start({ wrapStore: store.wrap });
    const session = await owner.session();
    const shared = new StoreSpy();
    // It starts first, because start-up takes ownership of every session that has an open turn.
    const reader = await start({ token: owner.token, wrapStore: () => shared.wrap(store.real) });
    reader.token = owner.token;
    const { turn, finish } = await session.busy();
    const steer = await session.note('use pnpm');
    await session.start('queued');

    const seen = reader.wrap(session);
    await (await seen.events()).next('turn.queued');
    expect(await inMemory(reader)).toBe(1);
    expect(await seen.get()).toMatchObject({ status: 'running', active_turn_id: turn.id });
    expect(await seen.list('/turns')).toMatchObject([{ status: 'running' }, { status: 'queued' }]);
    expect(await seen.get(`/steers/${steer.id}`)).toMatchObject({ status: 'pending' });
    await reader.stop();
    expect(shared.changes).toEqual([]);

    await finish();
    expect(await session.idle()).toMatchObject([{ reason: 'answered' }, { reason: 'answered' }]);
    expect(await session.settled(steer)).toMatchObject({ status: 'delivered' });
  },
);
