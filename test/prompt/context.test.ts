import { expect, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';
import { textOf } from '../support/prompt.ts';
import { canary } from '../support/tools.ts';

const giving = (name: string, text: string) => ({ name, hooks: { pre_llm_call: () => text } });

test("a caller's context arrives whole, also from the queue, and leaves the plugins their share", async () => {
  const app = await start({ plugins: [giving('short', 'from the plugin')] });
  const session = await app.session();
  const { release } = await session.busy();
  const context = `${'A clause. '.repeat(20_000)}${canary()}`;
  const { id } = await session.start('Read it', { context });
  release();
  await session.ended(id);
  expect(textOf(app.model.last.last)).toContain(`\n${context}\n</background>`);
  expect(textOf(app.model.last.last)).toContain('\nfrom the plugin\n</background>');
  const added = await session.event('context.added', ({ source }) => source === 'caller');
  expect(added).toMatchObject({ characters: context.length, truncated: false });
});

test("a caller's context counts with its prompt against the window, the queue and the room for steers", async () => {
  const app = await start({ contextWindow: 50_000, maxQueuedTurnBytes: 100_000 });
  const session = await app.session();
  const [half, most] = ['word '.repeat(25_000), 'word '.repeat(16_000)];
  expectProblem(await session.post('/turns', { text: half, context: half }), 413, 'too_large');
  await session.busy({ fields: { context: most } });
  await session.start('first', { context: most });
  expectProblem(await session.post('/turns', { text: 'second', context: most }), 429, 'too_many_pending');
  expectProblem(await session.post('/steer', { text: 'word '.repeat(19_000) }), 429, 'too_many_pending');
});

test('a long context does not make the next turn compact', async () => {
  const app = await start({ contextTokens: 20_000 });
  const session = await app.session();
  await session.run('word '.repeat(5000));
  app.model.script({ text: 'Read.' });
  await session.run('Read it', { context: 'word '.repeat(30_000) });
  await session.run();
  expect(app.model.requests).toHaveLength(3);
});

test("the model is told how much of a plugin's context was cut, even if that is all of it", async () => {
  const app = await start({ plugins: [...'abcdef'].map((name) => giving(name, name.repeat(12_000))) });
  await (await app.session()).run();
  const notes = [...textOf(app.model.last.last).matchAll(/only the first (\d+) of 12000 characters/g)];
  expect(notes.map(([, kept]) => Number(kept))).toEqual([...Array(5).fill(10_000), 0]);
});
