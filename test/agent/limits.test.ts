import { describe, expect, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';
import { markersOf } from '../support/prompt.ts';
import { StoreSpy } from '../support/store.ts';
import { IMAGE, photo } from '../support/tools.ts';

async function smallModel() {
  const app = await start({ contextWindow: 50_000, maxOutputTokens: 1000, steerIntent: 'note' });
  app.model.window = 50_000;
  return app;
}

const WORDS = 'word '.repeat(4000);

/** Sends steers until one is refused, and gives those that were taken. */
async function fill(session) {
  const answer = await session.post('/steer', { text: WORDS, intent: 'note' });
  if (answer.status === 202) return [answer.body, ...(await fill(session))];
  expect(expectProblem(answer, 429, 'too_many_pending').detail).toContain('the model can read');
  return [];
}

describe("a turn's steers", () => {
  test('are refused once the model could not read them, and all that were taken are delivered', async () => {
    const app = await smallModel();
    const session = await app.session();
    const { finish } = await session.busy();
    const taken = await fill(session);
    expect(taken.length).toBeGreaterThan(3);
    await session.note('a short one still fits');
    expectProblem(
      await session.call('PATCH', `/steers/${taken[0].id}`, { text: WORDS.repeat(2) }),
      429,
      'too_many_pending',
    );
    await session.ok('DELETE', `/steers/${taken[0].id}`);
    await session.note(WORDS);
    expect(await finish()).toMatchObject({ status: 'completed' });
    expect(markersOf(app.model.last)).toHaveLength(taken.length + 1);
    expect(app.model.overflows).toBe(0);
  });

  test('still count when they have been delivered, until the turn ends', async () => {
    const app = await smallModel();
    const session = await app.session();
    const { release } = await session.busy();
    await fill(session);
    app.model.script({ tools: [app.hold.call()] });
    release();
    const second = await app.hold.started(2);
    expect(await fill(session)).toEqual([]);
    second.finish();
    await session.idle();
    await session.busy();
    expect(await fill(session)).not.toEqual([]);
  });

  test('leave room for one short stop', async () => {
    const session = await (await smallModel()).session();
    const { finish } = await session.busy();
    await fill(session);
    while ((await session.post('/steer', { text: 'a', intent: 'note' })).status === 202);
    await session.steer('enough', { intent: 'stop' });
    expectProblem(await session.post('/steer', { text: 'enough', intent: 'stop' }), 429, 'too_many_pending');
    expect(await finish()).toMatchObject({ reason: 'stopped' });
  });

  test('have less room beside a long prompt, but never none', async () => {
    const app = await smallModel();
    const session = await app.session();
    await session.busy({ prompt: 'word '.repeat(35_000) });
    expect(await fill(session)).toEqual([]);
    await session.note('a short one still fits');
  });

  test('are refused once their images would not fit in a request', async () => {
    const session = await (await start()).session();
    await session.busy();
    const content = [await photo(1500)];
    for (let n = 0; n < 3; n++) await session.note(undefined, { content });
    expectProblem(await session.post('/steer', { content }), 429, 'too_many_pending');
  });
});

test('queued turns have a limit in bytes, which their system prompts count toward, and the first always passes', async () => {
  const session = await (await start({ maxQueuedTurnBytes: 100 })).session();
  await session.busy();
  const first = await session.start('x'.repeat(200));
  expectProblem(await session.post('/turns', { text: 'a' }), 429, 'too_many_pending');
  await session.ok('DELETE', `/turns/${first.id}`);
  await session.start('é'.repeat(20), { ephemeral_system_prompt: 'x'.repeat(50) });
  expect(
    expectProblem(await session.post('/turns', { text: 'x'.repeat(11) }), 429, 'too_many_pending').detail,
  ).toContain('100 bytes');
  await session.start('x'.repeat(10));
});

test('persisted steers are read from the store once, however many are added', async () => {
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap });
  const session = await app.session({ persist_steers: true });
  await session.note('forgotten', { persist: false });
  await session.idle();
  await app.restart();
  await session.run();
  for (let n = 0; n < 3; n++) {
    await session.note(`promoted ${n}`);
    await session.idle();
    const { finish } = await session.busy();
    await session.note(`delivered ${n}`);
    await finish();
  }
  await session.ok('POST', '/compact?wait=true');
  await session.run();
  expect(store.reads.filter((name) => name === 'persistedSteers')).toHaveLength(1);
  const fromMemory = markersOf(app.model.last);
  expect(fromMemory).toHaveLength(6);
  await app.restart();
  await session.run();
  expect(markersOf(app.model.last)).toEqual(fromMemory);
});

describe('images', () => {
  test('that a tool returns again are sent once, unless they are small, and all are stored', async () => {
    const app = await start();
    const session = await app.session();
    const [first, second] = [await photo(100), await photo(100)];
    const images = [first, second, first, IMAGE, IMAGE];
    const runs = images.map(async (image, n) => (await app.hold.started(n + 1)).finish([image]));
    app.model.script(...images.map(() => ({ tools: [app.hold.call()] })));
    await Promise.all([session.run(), ...runs]);
    const sent = app.model.last.messages.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_result');
    const note = {
      type: 'text',
      text: expect.stringContaining(`identical to one above, from the call ${sent[0].tool_use_id}`),
    };
    expect(sent.map(({ content }) => content[0])).toEqual(images.with(2, note));
    const stored = (await session.list('/messages')).filter(({ content }) => content[0].type === 'tool_result');
    expect(stored.map(({ content }) => content[0].content[0])).toEqual(images);
  });

  test('are compacted away before a request would be too large to send', async () => {
    const app = await start();
    const session = await app.session();
    const content = [await photo(1500)];
    for (let n = 0; n < 4; n++) await session.ok('POST', '/messages', { content }, 201);
    await session.run();
    expect(app.model.requests.map(({ raw }) => raw.length < 100_000)).toEqual([true, true]);
    await session.event('history.compacted');
  });

  test('that no request could hold are not even loaded, and are still stored', async () => {
    const loaded = [];
    const hooks = { pre_llm_call: ({ conversation_history }) => void loaded.push(...conversation_history) };
    const session = await (await start({ plugins: [{ name: 'looks', hooks }] })).session();
    const content = [await photo(1500)];
    for (let n = 0; n < 5; n++) await session.ok('POST', '/messages', { content }, 201);
    await session.run();
    expect(loaded.map(({ content }) => content[0].type)).toEqual(['text', 'image', 'image', 'image', 'image']);
    expect((await session.get('/messages')).data[0].content[0].type).toBe('image');
  });
});

test('messages can be added to a history only up to what a turn can load, until it is compacted', async () => {
  const raise = (change) => ({
    ...change,
    row: { ...change.row, history: { ...change.row.history, tokens: 60_000_000 } },
  });
  const asIfLong = (store) => ({
    read: store.read,
    scrub: () => store.scrub(),
    commit: (changes, fence) =>
      store.commit(
        changes.map((change) => (change.type === 'counters' ? raise(change) : change)),
        fence,
      ),
  });
  const app = await start({ wrapStore: asIfLong });
  const session = await app.session();
  await session.ok('POST', '/messages', { text: 'the first' }, 201);
  await app.restart({ wrapStore: undefined });
  expect(expectProblem(await session.post('/messages', { text: 'more' }), 413, 'too_large').detail).toContain(
    'Compact it',
  );
  await session.ok('POST', '/compact?wait=true');
  await session.ok('POST', '/messages', { text: 'more' }, 201);
});
