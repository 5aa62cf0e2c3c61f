import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { count, markersOf, textOf } from '../../support/prompt.ts';
import { canary, IMAGE } from '../../support/tools.ts';

const wordsSent = (request) => markersOf(request).map(({ text }) => text);
const steerEvents = (events) => events.types.filter((type) => type.startsWith('steer.'));

describe("a steer's receipt", () => {
  test('goes from pending to sending to delivered, and loses its words when the turn ends', async () => {
    const app = await start();
    const session = await app.session();
    const events = await session.events();
    const { turn, release } = await session.busy();
    const [headers, rest] = [gate(), gate()];
    app.model.script({ before: headers, text: [rest, 'ok'] });
    const steer = await session.note('the words', { client_id: 'phone-1' });
    expect(steer).toMatchObject({
      ...{ session_id: session.id, turn_id: turn.id, client_id: 'phone-1', intent: 'note', persist: false },
      ...{ status: 'pending', text: 'the words', via: null, step: null, reason: null, settled_at: null },
    });
    expect((await events.next('steer.pending')).steer).toEqual(steer);
    release();
    await app.model.request(2);
    expect(await session.get(`/steers/${steer.id}`)).toMatchObject({ status: 'sending', settled_at: null });
    headers.open();
    const delivered = await session.settled(steer);
    const after_message_id = (await session.list('/messages'))[2].id;
    expect(delivered).toMatchObject({
      status: 'delivered',
      text: 'the words',
      via: 'marker',
      step: 2,
      after_message_id,
    });
    rest.open();
    await events.next('turn.ended');
    expect(steerEvents(events)).toEqual(['steer.pending', 'steer.sending', 'steer.delivered']);
    expect(await session.list('/steers')).toEqual([{ ...delivered, text: null, content: null }]);
    await app.restart();
    expect(await session.list('/steers')).toEqual([{ ...delivered, text: null, content: null }]);
  });

  test('can be waited for in the request that makes it', async () => {
    const session = await (await start()).session();
    const { release } = await session.busy();
    const hasty = await session.ok('POST', '/steer?wait=true&timeout=0.01', { text: 'one', intent: 'note' });
    expect(hasty.status).toBe('pending');
    const patient = session.ok('POST', '/steer?wait=true', { text: 'two', intent: 'note' });
    await session.event('steer.pending', 2);
    release();
    expect((await patient).status).toBe('delivered');
  });

  test.each([
    { status: 529 },
    { notSse: true },
    { cut: 'error', early: true },
    { cut: 'eof', early: true },
    { cut: 'reset', early: true },
  ])('does not say delivered after the fault %j, until a retry is answered', async (fault) => {
    const app = await start();
    const session = await app.session();
    const { release } = await session.busy();
    const headers = gate();
    app.model.script(fault, { before: headers, text: 'ok' });
    const steer = await session.note('the words');
    release();
    expect(wordsSent(await app.model.request(3))).toEqual(['the words']);
    expect((await session.get(`/steers/${steer.id}`)).status).toBe('sending');
    headers.open();
    expect(await session.settled(steer)).toMatchObject({ status: 'delivered', step: 2 });
  });

  test('stays delivered, and is not promoted, when the reply that took it breaks and the turn fails', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    app.model.script({ text: 'Half', cut: 'eof' }, { status: 401 });
    const steer = await session.note('the words');
    expect((await finish()).status).toBe('failed');
    expect((await session.settled(steer)).status).toBe('delivered');
    expect(await session.list('/turns')).toHaveLength(1);
  });

  test('is not found through another session', async () => {
    const app = await start();
    const [session, other] = [await app.session(), await app.session()];
    await session.busy();
    const route = `/steers/${(await session.note('mine', { persist: true })).id}`;
    for (const call of [
      ['GET', route],
      ['PATCH', route, { text: 'x' }],
      ['DELETE', route],
      ['POST', `${route}/forget`],
    ]) {
      expectProblem(await other.call(...call), 404, 'not_found');
    }
    expect(await session.get(route)).toMatchObject({ status: 'pending', text: 'mine' });
  });
});

describe('a steer is refused, and leaves no receipt,', () => {
  test.each([
    [{}, /text|content/],
    [{ text: ' \t\n' }, /blank|text/],
    [{ content: [{ type: 'text', text: ' ' }] }, /blank|content/],
    [{ text: 'a', content: [IMAGE] }, /content/],
    [{ text: 'a', intent: 'shout' }, /intent/],
    [{ text: 'a', model: 'another' }, /model/],
    [{ text: 'a', ephemeral_system_prompt: 'b' }, /ephemeral_system_prompt/],
  ])('if its body is %j', async (body, cause) => {
    const session = await (await start()).session();
    await session.busy();
    expect(expectProblem(await session.post('/steer', body), 400, 'invalid_request').detail).toMatch(cause);
    expect(await session.list('/steers')).toEqual([]);
  });

  test('if it needs a turn and none is active', async () => {
    const session = await (await start()).session();
    const { id } = await session.run();
    expectProblem(await session.post('/steer', { text: 'a', expected_turn_id: id }), 409, 'no_active_turn');
    expectProblem(await session.post('/steer', { text: 'a', intent: 'stop' }), 409, 'no_active_turn');
    expect(await session.list('/steers')).toEqual([]);
  });

  test('if it expects another turn', async () => {
    const session = await (await start()).session();
    const { turn } = await session.busy();
    const queued = await session.start();
    const answer = await session.post('/steer', { text: 'a', expected_turn_id: queued.id });
    expect(expectProblem(answer, 409, 'turn_mismatch').active_turn_id).toBe(turn.id);
    expect(await session.list('/steers')).toEqual([]);
  });

  test('during a compaction', async () => {
    const app = await start();
    const session = await app.session();
    await session.run();
    app.model.script({ text: [gate()] });
    await session.ok('POST', '/compact', {}, 202);
    expectProblem(await session.post('/steer', { text: 'a' }), 409, 'turn_not_steerable');
    expect(await session.list('/steers')).toEqual([]);
  });

  test('if it is longer than the limit, in one text or in several', async () => {
    const session = await (await start({ maxSteerCharacters: 10 })).session();
    await session.busy();
    const six = { type: 'text', text: 'x'.repeat(6) };
    expectProblem(await session.post('/steer', { text: 'x'.repeat(11) }), 413, 'too_large');
    expectProblem(await session.post('/steer', { content: [six, six] }), 413, 'too_large');
    const longest = await session.note('x'.repeat(10));
    expectProblem(await session.call('PATCH', `/steers/${longest.id}`, { text: 'x'.repeat(11) }), 413, 'too_large');
    expect(await session.list('/steers')).toEqual([longest]);
  });

  test.each([{ maxPendingSteers: 2 }, { maxPendingSteerBytes: 2500 }])('while the slot is full (%j)', async (limit) => {
    const session = await (await start(limit)).session();
    await session.busy();
    const text = 'x'.repeat(1000);
    const [first] = [await session.note(text), await session.note(text)];
    const refused = await session.post('/steer', { text });
    expectProblem(refused, 429, 'too_many_pending');
    expect(Number(refused.headers.get('retry-after'))).toBeGreaterThan(0);
    await session.ok('DELETE', `/steers/${first.id}`);
    await session.note(text);
    expect(await session.list('/steers')).toHaveLength(3);
  });
});

describe('a steer that no turn can take', () => {
  test.each(['note', 'constraint', 'correction'])('starts one, as a plain prompt, if it is a %s', async (intent) => {
    const app = await start();
    const session = await app.session();
    app.model.script({ tools: [app.hold.returns('ran')] });
    const steer = await session.steer('the words', { intent });
    expect(steer).toMatchObject({ status: 'promoted', turn_id: null, via: null });
    expect((await session.wait(steer.promoted_turn_id)).status).toBe('completed');
    expect(app.model.requests.map(({ last }) => textOf(last))).toEqual(['the words', 'ran']);
    expect((await session.event('steer.promoted')).steer.id).toBe(steer.id);
  });

  test.each([
    ['model_error', {}, [{ status: 400 }]],
    ['max_steps', { max_steps: 1 }, []],
  ])('after %s shares a turn with its fellows, ahead of the queue', async (reason, fields, replies) => {
    const app = await start({ maxQueuedTurns: 1 });
    const session = await app.session(fields);
    const { turn, finish } = await session.busy();
    app.model.script(...replies);
    const queued = await session.start('<queued>');
    await session.note('<first>');
    await session.note(undefined, { content: [{ type: 'text', text: '<second>' }, IMAGE] });
    await session.note('<pinned>', { expected_turn_id: turn.id });
    await session.steer('<stop>', { intent: 'stop' });
    expect((await finish()).reason).toBe(reason);
    await session.wait(queued);
    const steers = await session.list('/steers');
    const promoted = { status: 'promoted', via: null, promoted_turn_id: steers[0].promoted_turn_id };
    const dropped = { status: 'dropped', reason: 'turn_ended', promoted_turn_id: null };
    expect(steers).toMatchObject([promoted, promoted, dropped, dropped]);
    expect(app.model.last.raw.match(/<(first|second|pinned|stop|queued)>/g)).toEqual([
      '<first>',
      '<second>',
      '<queued>',
    ]);
    expect(count(app.model.last.raw, IMAGE.source.data)).toBe(1);
    expect(markersOf(app.model.last)).toEqual([]);
  });

  test('is dropped by an interrupt, be it pending or sending, persisted or not', async () => {
    const app = await start();
    const session = await app.session();
    const events = await session.events();
    const { release } = await session.busy();
    app.model.script({ before: gate() });
    await session.note('stale', { persist: true });
    release();
    await app.model.request(2);
    await session.note('stale');
    await session.interrupt();
    const dropped = { status: 'dropped', reason: 'interrupted', via: null, step: null, after_message_id: null };
    expect(await session.list('/steers')).toMatchObject([dropped, dropped]);
    await events.next('turn.ended');
    expect(steerEvents(events).slice(3)).toEqual(['steer.dropped', 'steer.dropped']);
    await session.run();
    expect(app.model.last.raw).not.toContain('stale');
  });

  test.each([
    ['restart', 'shutdown'],
    ['crash', 'server_restart'],
  ])('after a %s is promoted only if it was persisted and not pinned', async (how, reason) => {
    const app = await start();
    const session = await app.session();
    const { turn } = await session.busy();
    const fleeting = canary();
    await session.start('<queued>');
    await session.note(fleeting);
    await session.note('<kept>', { persist: true });
    await session.note('<pinned>', { persist: true, expected_turn_id: turn.id });
    await app[how]();
    expect((await session.idle())[0]).toMatchObject({ status: 'interrupted', reason });
    const fates = [{ status: 'dropped', reason }, { status: 'promoted' }, { status: 'dropped' }];
    expect(await session.list('/steers')).toMatchObject(fates);
    expect(app.model.last.raw.match(/<(kept|pinned|queued)>/g)).toEqual(['<kept>', '<queued>']);
    app.assertNotWritten(fleeting);
  });

  test('is never lost between two turns, however it races the end of the first', async () => {
    const app = await start();
    const session = await app.session({ persist_steers: true });
    const words = Array.from({ length: 40 }, (_, n) => `<race-${n}>`);
    for (const [n, text] of words.entries()) {
      const rest = gate();
      app.model.script({ text: ['ok', rest] });
      await Promise.all([app.model.request(), session.start()]);
      const steer = session.note(text);
      for (let tick = 0; tick < n % 5; tick++) await new Promise(setImmediate);
      rest.open();
      expect((await session.settled(await steer)).status).toMatch(/delivered|promoted/);
      await session.idle();
    }
    expect(app.model.last.raw.match(/<race-\d+>/g)).toEqual(words);
  });
});
