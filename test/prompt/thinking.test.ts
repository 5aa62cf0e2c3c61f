// The fake model checks every signature, and the harness fails a test in which it refused a request.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { assertExtends, isThinking } from '../support/prompt.ts';
import { HeldTool } from '../support/tools.ts';
import { compact, fork, isSummaryRequest, PLACEMENTS, thinkingIn, work } from './work.ts';

const STALE = {
  status: 400,
  message: 'Invalid `signature` in `thinking` block. The block is bound to a different conversation.',
};

const toolsDescribed = (description: string) => ({ tools: [new HeldTool('extra', { description }).tool] });

/** For each stored reply, whether it has its thinking. */
const storedThinking = async (session) =>
  (await session.list('/messages')).filter(({ role }) => role === 'assistant').map((m) => m.content.some(isThinking));

describe('thinking', () => {
  test('is stored and sent back, across a restart, when nothing vanished before it', async () => {
    const app = await start();
    const session = await app.session();
    await work(app, session, { calls: 2, steers: { 1: [{ text: 'standing', persist: true }] } });
    await app.restart();
    expect(thinkingIn((await work(app, session)).first)).toBe(3);
  });

  test.each([
    ['context', { fields: { context: 'it is Friday' } }, [false, false, false]],
    ['an ephemeral system prompt', { fields: { ephemeral_system_prompt: 'Be brief.' } }, [false, false, false]],
    ['a steer', { steers: { 1: [{ text: 'use pnpm' }] } }, [true, false, false]],
  ])('that follows %s is replayed for the turn, and never stored', async (_, shape, stored) => {
    const app = await start();
    const session = await app.session();
    app.model.fallback = { thinking: 'A private thought.', text: 'ok' };
    const { requests } = await work(app, session, { calls: 2, ...shape });
    expect(requests.map(thinkingIn)).toEqual([0, 1, 2]);
    expect(await storedThinking(session)).toEqual(stored);
    app.assertNotWritten('A private thought.');
    expect(thinkingIn((await work(app, session)).first)).toBe(stored.filter(Boolean).length);
  });

  test('is left out for good when a restart changes the tools, and kept from then on', async () => {
    const app = await start(toolsDescribed('one'));
    const session = await app.session();
    await work(app, session, { calls: 1 });
    await app.restart(toolsDescribed('two'));
    expect((await work(app, session, { calls: 1 })).requests.map(thinkingIn)).toEqual([0, 1]);
    expect(thinkingIn((await work(app, session)).first)).toBe(2);
    await app.restart({ tools: [] });
    expect(thinkingIn((await work(app, session)).first)).toBe(0);
    expect(await storedThinking(session)).not.toContain(false);
  });

  test('survives a restart that only adds a tool, which the session does not get', async () => {
    const app = await start();
    const session = await app.session();
    const { last } = await work(app, session, { calls: 1 });
    await app.restart(toolsDescribed('new'));
    assertExtends(last, (await work(app, session)).first);
  });

  test.each(['between turns', 'in mid-turn'])('is left out once a steer is forgotten %s', async (when) => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const steer = await session.note('standing', { persist: true });
    await finish();
    const later = when === 'in mid-turn' ? await session.busy() : undefined;
    await session.ok('POST', `/steers/${steer.id}/forget`);
    await later?.finish();
    const { first } = await work(app, session);
    expect(first.raw).not.toContain('standing');
    expect(thinkingIn(first)).toBe(0);
  });
});

describe('a refused signature', () => {
  test('is answered once, by leaving out all thinking, that of this turn too', async () => {
    const app = await start();
    const session = await app.session();
    await session.run();
    const { finish } = await session.busy({ fields: { context: 'it is Friday' } });
    app.model.script(STALE);
    expect(await finish()).toMatchObject({ status: 'completed', steps: 2 });
    expect(app.model.requests.slice(-2).map(thinkingIn)).toEqual([2, 0]);
    expect(await session.event('model.retrying')).toMatchObject({ attempt: 1, delay_ms: 0 });
    await app.restart();
    expect(thinkingIn((await work(app, session)).first)).toBe(0);
  });

  test("fails the turn in the provider's words if it outlasts the fallbacks, and the next turn works", async () => {
    const app = await start();
    const session = await app.session();
    await session.run();
    app.model.script(STALE, STALE, { text: 'The summary.' }, STALE);
    const { turn, requests } = await work(app, session);
    expect(turn).toMatchObject({ status: 'failed', reason: 'model_error', error: { message: STALE.message } });
    expect(requests).toHaveLength(4);
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });
});

describe.each(PLACEMENTS)('with steers %s', (steer_placement) => {
  const turnOf = (shape) => (world) => work(world.app, world.session, shape);
  const [passing, standing] = [{ text: 'passing' }, { text: 'standing', persist: true }];
  const MOVES = {
    plain: turnOf({ calls: 1 }),
    context: turnOf({ calls: 1, fields: { context: 'it is Friday' } }),
    system: turnOf({ calls: 1, fields: { ephemeral_system_prompt: 'Be brief.' } }),
    steer: turnOf({ calls: 2, steers: { 1: [passing] } }),
    persist: turnOf({ calls: 2, steers: { 1: [standing] } }),
    mixed: turnOf({ calls: 2, steers: { 1: [standing, passing], 2: [standing] } }),
    promote: ({ session }) => session.note('idle', { persist: true }).then(() => session.idle()),
    inject: ({ session }) => session.ok('POST', '/messages', { text: 'a note' }, 201),
    compact: ({ session }) => compact(session),
    retool: ({ app }, n) => app.restart(toolsDescribed(`version ${n % 3}`)),
    async interrupt({ session }) {
      await session.busy();
      await session.interrupt();
    },
    async overflow({ app, session }, n) {
      const { finish } = await session.busy();
      await session.note('before the summary', { persist: n % 2 === 0 });
      app.model.script({ status: 400, message: 'prompt is too long' }, { text: 'The summary.' });
      await finish();
    },
    async forget({ session }, n) {
      const kept = (await session.list('/steers')).filter(({ persist }) => persist);
      if (kept.length) await session.ok('POST', `/steers/${kept[n % kept.length].id}/forget`);
    },
    async fork(world, n) {
      const turns = await world.session.list('/turns');
      world.session = await fork(world.app, world.session, { turn_id: turns[n % turns.length]?.id });
    },
  };

  test('no request is refused, whatever comes and goes', async () => {
    const app = await start(toolsDescribed('version 0'));
    const move = fc.tuple(fc.constantFrom(...Object.keys(MOVES)), fc.nat(11));
    const survives = fc.asyncProperty(fc.array(move, { minLength: 6, maxLength: 10 }), async (moves) => {
      const world = { app, session: await app.session({ steer_placement }) };
      for (const [name, n] of moves) await MOVES[name](world, n);
      expect(await world.session.run()).toMatchObject({ status: 'completed' });
      expect(app.model.refusals).toEqual([]);
    });
    const numRuns = Number(process.env.PROPERTY_RUNS ?? 10);
    await fc.assert(survives, { seed: steer_placement.length, numRuns, endOnFailure: true });
    // Leaving all thinking out would be refused nowhere, and is not the answer.
    const asked = app.model.requests.filter((request) => !isSummaryRequest(request));
    expect(asked.filter((request) => thinkingIn(request) > 2).length).toBeGreaterThan(asked.length / 10);
  }, 600_000);
});

test('thinking that follows a steer is not stored if the steer was forgotten while a restart had paused its turn', async () => {
  const app = await start({ onRestart: 'resume' });
  const session = await app.session();
  const { turn, release } = await session.busy();
  const kept = await session.note('forget me', { persist: true });
  await session.note('lose me');
  app.model.script({ tools: [app.hold.call()] });
  release();
  await app.hold.started(2);
  await app.restart();
  await session.ok('POST', `/steers/${kept.id}/forget`, {});
  app.model.script({ thinking: 'signed over the marker', text: 'Done.' });
  await session.ok('POST', '/resume', {});
  expect(await session.wait(turn)).toMatchObject({ status: 'completed' });
  expect(await session.run()).toMatchObject({ status: 'completed' });
  expect(app.model.last.raw).not.toMatch(/forget me|signed over/);
});
