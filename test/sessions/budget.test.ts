import { expect, test, vi } from 'vitest';
import { MemoryBudget } from '../../src/sessions/budget.ts';
import { gate } from '../support/gate.ts';
import { expectProblem, start } from '../support/harness.ts';
import { assertExtends, markersOf, textOf } from '../support/prompt.ts';
import { StoreSpy } from '../support/store.ts';

const MIB = 2 ** 20;
const text = (kib: number, letter = 'a') => letter.repeat(kib * 1024);
const setUp = (options = {}) => start({ maxSessionBytes: MIB, onRestart: 'resume', ...options });

test('queued prompts wait on the disk, even after a crash, and each then runs whole', async () => {
  const app = await setUp({ maxQueuedTurnBytes: 1300 * 1024 });
  const session = await app.session();
  await session.busy();
  const prompts = [...'abcd'].map((letter) => text(300, letter));
  const turns = [];
  for (const prompt of prompts) turns.push(await session.start(prompt));
  expectProblem(await session.post('/turns', { text: text(300) }), 429, 'too_many_pending');
  await session.pause();
  expect(await app.gauge('session_bytes')).toBeLessThan(10_000);
  await app.crash();
  expectProblem(await session.post('/turns', { text: text(300) }), 429, 'too_many_pending');
  expect(await app.gauge('session_bytes')).toBeLessThan(10_000);
  expect((await session.list('/turns')).slice(1).map(({ input }) => textOf(input))).toEqual(prompts);
  await session.ok('DELETE', `/turns/${turns[1].id}`);
  await session.resume();
  await session.idle();
  expect(app.model.requests.slice(-3).map(({ last }) => textOf(last))).toEqual(prompts.toSpliced(1, 1));
});

test('a queued schema waits on the disk too, and is there for its turn after a crash', async () => {
  const store = new StoreSpy();
  const app = await setUp({ wrapStore: store.wrap });
  const session = await app.session();
  const output_schema = { type: 'integer', description: 'How many' };
  await session.busy();
  const [turn, cancelled] = [await session.start('a', { output_schema }), await session.start('b', { output_schema })];
  await session.pause();
  expect((await session.ok('DELETE', `/turns/${cancelled.id}`)).output_schema).toEqual(output_schema);
  expect(store.rows('turn').findLast(({ id }) => id === cancelled.id).output_schema).toBeNull();
  await app.crash();
  expect((await store.real.read.openTurns(session.id)).map((row) => row.output_schema)).toEqual([null, null]);
  app.model.fallback = { text: '5' };
  await session.resume();
  expect(await session.ended(turn)).toMatchObject({ output_schema, output_json: 5 });
  expect(textOf(app.model.last.last)).toContain('How many');
});

test('a turn that has started and not read its prompt yet loses nothing in a crash', async () => {
  const store = new StoreSpy();
  const app = await setUp({ wrapStore: store.wrap });
  const session = await app.session();
  const { release } = await session.busy();
  const turn = await session.start(text(100));
  const events = await session.events();
  // The replay reads the turn too.
  await events.next('turn.queued');
  store.beforeRead = (name) => name === 'turn' && gate();
  release();
  await events.next('turn.started', 2);
  store.beforeRead = undefined;
  await app.crash();
  expect((await session.ended(turn)).reason).toBe('answered');
  expect(textOf(app.model.last.last)).toBe(text(100));
  expect(store.rows('turn').findLast(({ input }) => input).input.choice.model).toBe(app.model.last.body.model);
});

test("an owner's context takes half of the budget at most, and a full server still takes short input", async () => {
  const app = await setUp({ idleEvictMs: 5 });
  const hog = async (owner: string) => {
    const session = await app.session({ owner, approval: ['bash'] });
    app.model.script({ tools: [{ name: 'bash', input: { command: 'true' } }] });
    await session.run();
    await session.start('later', { context: text(500) });
    return session;
  };
  const first = await hog('one');
  const large = { text: 'go', context: text(100) };
  expectProblem(await (await app.session({ owner: 'one' })).post('/turns', large), 429, 'too_many_pending');
  await hog('two');
  const third = await app.session({ owner: 'three' });
  expectProblem(await third.post('/turns', large), 503, 'unavailable');
  await first.note('a short steer');
  expect((await third.run(text(60))).reason).toBe('answered');
  await first.interrupt({ clear_queue: true });
  expect((await third.run(large.text, large)).reason).toBe('answered');
});

test('a history gives way while its tool runs, and its turn goes on with its steers and its cache', async () => {
  const app = await setUp();
  const [session, other] = [await app.session(), await app.session()];
  const { finish } = await session.busy({ prompt: text(700), fields: { context: 'Only in memory' } });
  const before = app.model.last;
  await session.note('still here');
  await other.run(text(700, 'b'));
  expect(await app.gauge('session_bytes')).toBeLessThan(MIB);
  expect((await finish()).reason).toBe('answered');
  assertExtends(before, app.model.last);
  expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'still here' }]);
});

test('a history waits for room until the request that has it ends, and a short one does not wait', async () => {
  const app = await setUp();
  const [first, second] = [await app.session(), await app.session()];
  for (const session of [first, second]) await session.run(text(700));
  await app.restart();
  const held = gate();
  app.model.script({ before: held });
  await first.start();
  await app.model.request(3);
  const turn = await second.start();
  await (await app.session()).run('short');
  expect(app.model.requests.slice(3).map(({ last }) => textOf(last))).toEqual(['short']);
  held.open();
  expect((await second.ended(turn)).reason).toBe('answered');
});

test('of the loads that wait only one looks for room, and tenants take turns', async () => {
  const budget = new MemoryBudget(MIB);
  const holder = { tenant: 'other', footprint: { loaded: MIB, held: 0 } };
  budget.holders = () => [holder];
  const looks = vi.spyOn(budget, 'makeRoom');
  const order = [];
  const loads = ['greedy', 'greedy', 'greedy', 'modest'].map((tenant, i) =>
    budget.whenThereIsRoom({ tenant, bytes: 100_000 + i }, new AbortController().signal, async () =>
      order.push(tenant),
    ),
  );
  await vi.waitUntil(() => looks.mock.calls.length > 1, 30_000);
  expect(new Set(looks.mock.calls.flat())).toEqual(new Set([100_000]));
  holder.footprint.loaded = 0;
  await Promise.all(loads);
  expect(order).toEqual(['greedy', 'modest', 'greedy', 'greedy']);
});

test('a history that is larger than the whole budget still runs, alone', async () => {
  const app = await setUp();
  const session = await app.session();
  const { finish } = await session.busy({ prompt: text(1200) });
  await finish();
  await app.restart();
  expect((await session.run(text(100))).reason).toBe('answered');
});
