import { describe, expect, test } from 'vitest';
import { tokensOf } from '../support/cache.ts';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { assertExtends, LABEL } from '../support/prompt.ts';
import { OUTPUT_TOKENS } from '../support/reply.ts';
import { BEYOND_LOOK_BACK, compact, evicted, fork, PLACEMENTS, work } from './work.ts';

const calls = BEYOND_LOOK_BACK + 1;
const read = (request) => request.usage.cache_read_input_tokens;
const sum = (parts) => parts.reduce((total, part) => total + tokensOf(part), 0);
const marksOf = ({ parts }) => parts.flatMap(({ block }, i) => (block.cache_control ? [i] : []));
const indexOf = ({ parts }, text: string) =>
  parts.findIndex(({ role, identity }) => role !== 'system' && identity.includes(text));

/** The tokens of a request that come before the block with this text. */
function tokensBefore(request, text: string): number {
  expect(indexOf(request, text)).toBeGreaterThan(0);
  return sum(request.parts.slice(0, indexOf(request, text)));
}

function expectEachReadsTheLast(requests): void {
  expect(requests.length).toBeGreaterThan(1);
  for (const [i, request] of requests.slice(1).entries()) {
    assertExtends(requests[i], request);
    expect(read(request), `request ${request.number}`).toBe(requests[i].tokens);
  }
}

describe('the breakpoints', () => {
  test('are on the system prompt, where the last turn lasted, before the first addition and on the tail', async () => {
    const app = await start();
    const session = await app.session();
    await work(app, session, { calls, fields: { context: 'old context' } });
    const { first } = await work(app, session, { fields: { context: 'new context' } });
    const system = first.parts.findLastIndex(({ role }) => role === 'system');
    const context = indexOf(first, 'new context');
    expect(marksOf(first)).toEqual([system, indexOf(first, 'task 0'), context - 1, context]);
    expect(context).toBe(first.parts.length - 1);
  });

  test('leave nothing to be paid for twice when nothing vanishes', async () => {
    const app = await start();
    const session = await app.session();
    for (const count of [calls, 0, 2]) await work(app, session, { calls: count });
    expectEachReadsTheLast(app.model.requests);
  });

  test.each(PLACEMENTS)('reach past forty steers that land at once %s', async (steer_placement) => {
    const app = await start();
    const session = await app.session({ steer_placement });
    const many = Array.from({ length: 40 }, (_, i) => ({ text: `steer ${i}` }));
    const turn = await work(app, session, { calls: 3, steers: { 1: many, 2: many }, fields: { context: 'context' } });
    expectEachReadsTheLast(turn.requests);
  });

  test('reach past forty injected messages', async () => {
    const app = await start();
    const session = await app.session();
    await session.run();
    for (let i = 0; i < 40; i++) await session.ok('POST', '/messages', { text: `note ${i}` }, 201);
    await session.run();
    expectEachReadsTheLast(app.model.requests);
  });

  test('are not moved by a request that the model never answered', async () => {
    const app = await start();
    const session = await app.session();
    const { last } = await work(app, session);
    for (let i = 0; i < 25; i++) await session.ok('POST', '/messages', { text: `note ${i}` }, 201);
    app.model.script({ status: 401 });
    expect(await session.run()).toMatchObject({ status: 'failed' });
    expect(read((await work(app, session)).first)).toBe(last.tokens);
  });
});

describe.each(PLACEMENTS)('with steers %s, the next turn pays again only for what followed', (steer_placement) => {
  const crossings = {
    'at once': async (_app, session) => session,
    'after a restart': (app, session) => app.restart().then(() => session),
    'after a crash': (app, session) => app.crash().then(() => session),
    'after an eviction': (app, session) => evicted(app).then(() => session),
    'in a fork': fork,
    'in a fork of a fork': async (app, session) => fork(app, await fork(app, session)),
  };

  test.each(Object.entries(crossings))('a vanished steer or context, %s', async (name, cross) => {
    const app = await start(name.includes('eviction') ? { idleEvictMs: 5 } : {});
    let session = await app.session({ steer_placement });
    const steered = await work(app, session, { calls: calls + 1, steers: { 2: [{ text: 'use pnpm' }] } });

    session = await cross(app, session);
    const informed = await work(app, session, { calls, fields: { context: 'it is Friday' } });
    expect(informed.first.raw).not.toContain('use pnpm');
    expect(read(informed.first)).toBe(tokensBefore(steered.last, 'use pnpm'));

    session = await cross(app, session);
    const plain = await work(app, session);
    expect(read(plain.first)).toBe(tokensBefore(informed.last, 'it is Friday'));
    expectEachReadsTheLast([plain.last, (await work(app, session)).first]);
  });

  test('the first unpersisted steer, and not a persisted one before it', async () => {
    const app = await start();
    const session = await app.session({ steer_placement });
    const steers = { 1: [{ text: 'standing', persist: true }], 3: [{ text: 'passing' }] };
    const { last } = await work(app, session, { calls: calls + 2, steers });
    const { first } = await work(app, session);
    expect(read(first)).toBe(tokensBefore(last, 'passing'));
    expect(read(first)).toBeGreaterThan(tokensBefore(last, 'standing'));
  });

  test('a steer that landed on the summary', async () => {
    const app = await start();
    const session = await app.session({ steer_placement });
    const overflow = { status: 400, message: 'prompt is too long' };
    const { finish } = await session.busy();
    await session.note('passing');
    app.model.script(overflow, { text: 'The summary.' });
    for (let i = 0; i < calls; i++) app.model.script({ text: 'On.', tools: [app.hold.returns('out')] });
    await finish();
    const { last } = app.model;
    expect(read((await work(app, session)).first)).toBe(tokensBefore(last, LABEL));
  });
});

describe('the cache', () => {
  test('loses nothing to a persisted steer, or to one that became a message', async () => {
    const app = await start();
    const session = await app.session();
    await work(app, session, { calls, steers: { 1: [{ text: 'standing', persist: true }] } });
    const rest = gate();
    app.model.script({ text: ['Done', rest] });
    const asked = app.model.request();
    const turn = await session.start();
    await asked;
    await session.note('one more thing');
    rest.open();
    await session.wait(turn);
    await app.restart();
    await session.run();
    expectEachReadsTheLast(app.model.requests);
  });

  test('serves a fork from an earlier turn, and then both sessions', async () => {
    const app = await start();
    const session = await app.session();
    const early = await work(app, session, { calls, fields: { context: 'it is Friday' } });
    const late = await work(app, session, { calls });
    const copy = await fork(app, session, { turn_id: early.turn.id });
    expect(read((await work(app, copy)).first)).toBe(tokensBefore(early.last, 'it is Friday'));
    expect(read((await work(app, session)).first)).toBe(late.last.tokens);
  });

  test('keeps the tools and the system prompt through a compaction, and is whole again after it', async () => {
    const app = await start();
    const session = await app.session();
    const { first: opening } = await work(app, session, { calls: 2 });
    await compact(session);
    const { requests } = await work(app, session, { calls: 2 });
    expect(read(requests[0])).toBe(tokensBefore(opening, 'task 0'));
    expectEachReadsTheLast([...requests, (await work(app, session)).first]);
  });

  test('keeps the system prompt when an ephemeral one comes and goes', async () => {
    const app = await start();
    const session = await app.session();
    const { first: opening } = await work(app, session);
    const { requests } = await work(app, session, { calls: 2, fields: { ephemeral_system_prompt: 'Be brief.' } });
    expect(read(requests[0])).toBe(tokensBefore(opening, 'task 0'));
    expectEachReadsTheLast(requests);
    expect(read((await work(app, session)).first)).toBeGreaterThanOrEqual(read(requests[0]));
  });

  test('keeps the history for a caller who sends the same ephemeral system prompt with every turn', async () => {
    const app = await start();
    const session = await app.session();
    const fields = { ephemeral_system_prompt: 'You are on Slack.' };
    await work(app, session, { calls, fields });
    const second = await work(app, session, { calls, fields });
    expect(read((await work(app, session, { fields })).first)).toBe(second.first.tokens);
  });
});

describe('usage', () => {
  const usageOf = (requests) => {
    const total = (kind: string) => requests.reduce((tokens, { usage }) => tokens + usage[kind], 0);
    return {
      input_tokens: total('input_tokens'),
      cache_creation_input_tokens: total('cache_creation_input_tokens'),
      cache_read_input_tokens: total('cache_read_input_tokens'),
      output_tokens: requests.length * OUTPUT_TOKENS,
    };
  };

  test("is the sum of a turn's requests, and of a session's turns, summaries included", async () => {
    const app = await start();
    const session = await app.session();
    for (const fields of [{}, { context: 'it is Friday' }]) {
      const { turn, requests } = await work(app, session, { calls: 2, fields });
      expect(turn.usage).toEqual(usageOf(requests));
      expect(turn.usage.cache_read_input_tokens).toBeGreaterThan(0);
    }
    expect((await compact(session)).usage).toEqual(usageOf([app.model.last]));
    await app.restart();
    expect((await session.get()).usage).toEqual(usageOf(app.model.requests));
  });

  test('counts the input of a call that broke off, as the provider does', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ text: 'Half', cut: 'eof' });
    const { turn, requests } = await work(app, session);
    expect(requests).toHaveLength(2);
    expect(turn.usage).toEqual({ ...usageOf(requests), output_tokens: 1 + OUTPUT_TOKENS });
  });

  test('starts from nothing in a fork', async () => {
    const app = await start();
    const session = await app.session();
    const { turn } = await work(app, session);
    const copy = await fork(app, session);
    const { requests } = await work(app, copy);
    expect((await copy.get()).usage).toEqual(usageOf(requests));
    expect((await session.get()).usage).toEqual(turn.usage);
  });
});
