import { describe, expect, test } from 'vitest';
import { Hub } from '../../../src/sessions/events/hub.ts';
import { start } from '../../support/harness.ts';

describe('the server-wide feed', () => {
  test("follows every session's life, live only, with no ids and no conversation", async () => {
    const app = await start();
    const old = await app.session();
    await old.run();
    const feed = await app.stream('GET', '/events', undefined, { headers: { 'last-event-id': '1' } });
    const fresh = await app.session({ approval: ['hold'] });
    app.model.script({ text: 'May I?', tools: [app.hold.call()] });
    await fresh.run();
    await fresh.note('wait');
    await fresh.interrupt();
    await old.ok('DELETE', '', undefined, 204);
    await feed.next('session.deleted');

    const told = feed.events.filter(({ type }) => type !== 'session.updated');
    expect(told.map(({ type, session_id }) => [type, session_id])).toEqual([
      ['session.created', fresh.id],
      ['turn.started', fresh.id],
      ['tool.waiting', fresh.id],
      ['steer.pending', fresh.id],
      ['steer.dropped', fresh.id],
      ['turn.ended', fresh.id],
      ['session.deleted', old.id],
    ]);
    expect(feed.of('session.updated').map(({ session }) => session.status)).toEqual(['running', 'waiting', 'idle']);
    expect(feed.raw).not.toMatch(/^id:/m);
  });

  test('ends for a viewer that has fallen too far behind, rather than skip events', () => {
    const hub = new Hub(() => undefined);
    const [slow, quick] = [hub.follow(), hub.follow()];
    for (const feed of [slow, quick]) feed.watch(() => undefined);
    let read = 0;
    for (let n = 0; n < 400; n++) {
      hub.publish({ type: 'steer.edited', session_id: 'ses_1', steer: { text: 'x'.repeat(100_000) } });
      read += quick.read().length;
    }
    expect({ read, done: quick.done }).toEqual({ read: 400, done: false });
    expect({ frames: slow.read(), done: slow.done }).toEqual({ frames: [], done: true });
  });
});

test('a session is announced as running before its turn starts, and as idle after that ends', async () => {
  const app = await start();
  const session = await app.session();
  const events = await session.events();
  await session.run();
  await events.next('session.updated', 2);
  const outline = events.events.flatMap(
    ({ type, session }) => session?.status ?? (type.startsWith('turn.') ? type : []),
  );
  expect(outline).toEqual(['running', 'turn.started', 'turn.ended', 'idle']);
});
