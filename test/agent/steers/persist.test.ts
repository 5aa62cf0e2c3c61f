import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { assertExtends, count, LABEL, markersOf } from '../../support/prompt.ts';
import { canary, IMAGE } from '../../support/tools.ts';

/** A session whose first turn was given a standing rule. */
async function withRule(fields = {}, rule = canary('rule')) {
  const app = await start();
  const session = await app.session(fields);
  const { finish } = await session.busy();
  const steer = await session.steer(rule, { persist: true, intent: 'constraint' });
  await finish();
  const forget = () => session.ok('POST', `/steers/${steer.id}/forget`);
  return { app, session, steer, rule, forget };
}

describe('a persisted steer', () => {
  test.each(['after_tool_results', 'in_tool_result'])('keeps its place %s in later turns', async (steer_placement) => {
    const { app, session, steer, rule } = await withRule({ steer_placement });
    for (const between of [() => undefined, () => app.restart(), () => app.crash()]) {
      const earlier = app.model.last;
      await between();
      await session.run();
      assertExtends(earlier, app.model.last);
      expect(markersOf(app.model.last)).toEqual([{ intent: 'constraint', text: rule }]);
    }
    expect(await session.settled(steer)).toMatchObject({ persist: true, status: 'delivered', text: rule });
  });

  test('is stored as plain words, outside the history', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const rule = canary();
    await session.note(rule, { persist: true });
    await finish();
    expect(app.whereWritten(rule)).not.toEqual([]);
    app.assertNotWritten(LABEL);
    expect(JSON.stringify(await session.list('/messages'))).not.toContain(rule);
  });

  test('keeps its image, and stays when the unpersisted steers around it vanish', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    await session.note('before');
    await session.note(undefined, { content: [{ type: 'text', text: 'kept' }, IMAGE], persist: true });
    await session.note('after');
    await finish();
    await app.restart();
    await session.run();
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'kept' }]);
    expect(count(app.model.last.raw, IMAGE.source.data)).toBe(1);
  });

  test('that became a message is not shown a second time', async () => {
    const app = await start();
    const session = await app.session({ persist_steers: true });
    const rest = gate();
    app.model.script({ text: ['Done.', rest] });
    await session.note('<promoted>');
    await app.model.request(1);
    await session.note('<answered>');
    rest.open();
    await session.idle();
    await app.restart();
    await session.run();
    expect(app.model.last.raw.match(/<(promoted|answered)>/g)).toEqual(['<promoted>', '<answered>']);
  });

  test('is the default under persist_steers, which a steer or a PATCH can overrule', async () => {
    const app = await start();
    const session = await app.session({ persist_steers: true });
    const { finish } = await session.busy();
    await session.note('by default');
    await session.note('declined', { persist: false });
    await session.ok('PATCH', '', { persist_steers: false });
    await session.note('after the change');
    await finish();
    await session.run();
    expect((await session.list('/steers')).map(({ text }) => text)).toEqual(['by default', null, null]);
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'by default' }]);
  });
});

describe('forgetting a steer', () => {
  test('erases its words from the receipt, replayed events, later requests and every byte on disk', async () => {
    const { app, session, steer, rule, forget } = await withRule();
    await session.run();
    expect(await forget()).toMatchObject({ id: steer.id, status: 'delivered', text: null, content: null });
    app.assertNotWritten(rule);
    for (const turns of [3, 4]) {
      expect((await session.run()).status).toBe('completed');
      const replay = await session.events();
      await replay.next('turn.ended', turns);
      expect(replay.of('steer.delivered')).toHaveLength(1);
      expect(replay.raw + app.model.last.raw + JSON.stringify(await session.list('/steers'))).not.toContain(rule);
      await app.restart();
    }
    app.assertNotWritten(rule);
  });

  test('erases a long one that has reached the main database file', async () => {
    const word = canary();
    const { app, forget } = await withRule({}, `${word} `.repeat(2000).trim());
    await app.restart();
    expect(app.whereWritten(word)).toContain(app.databaseUrl ? 'the database' : 'midturn.db');
    await forget();
    app.assertNotWritten(word);
  });

  test('erases its earlier drafts too', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const [draft, final] = [canary('draft'), canary('final')];
    const { id } = await session.note(draft, { persist: true });
    await session.ok('PATCH', `/steers/${id}`, { text: final });
    await finish();
    await session.ok('POST', `/steers/${id}/forget`);
    app.assertNotWritten(draft, final);
  });

  test('erases one that was retracted or dropped', async () => {
    const app = await start();
    const session = await app.session({ persist_steers: true });
    await session.busy();
    const steers = [await session.note(canary()), await session.note(canary())];
    await session.ok('DELETE', `/steers/${steers[0].id}`);
    await session.interrupt();
    for (const { id } of steers) await session.ok('POST', `/steers/${id}/forget`);
    app.assertNotWritten(...steers.map(({ text }) => text));
  });

  test('in the middle of a later turn breaks no request, and the next turn is without it', async () => {
    const { app, session, rule, forget } = await withRule();
    const { finish } = await session.busy();
    await forget();
    expect((await finish()).status).toBe('completed');
    await session.run();
    expect(app.model.last.raw).not.toContain(rule);
    app.assertNotWritten(rule);
  });

  test('that is still pending lets this turn hear it, and no later one', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const { id, text } = await session.note(canary(), { persist: true });
    expect(await session.ok('POST', `/steers/${id}/forget`)).toMatchObject({ status: 'pending', persist: false });
    await finish();
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text }]);
    await session.run();
    expect(app.model.last.raw).not.toContain(text);
    app.assertNotWritten(text);
  });

  test('leaves the other rules, and is harmless when repeated', async () => {
    const { app, session, forget } = await withRule();
    const { finish } = await session.busy();
    await session.note('the other rule', { persist: true });
    await finish();
    expect(await forget()).toEqual(await forget());
    await session.run();
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'the other rule' }]);
  });
});
