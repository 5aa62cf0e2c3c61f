import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { cut, HeadAndTail, REPLY_BUDGET, RESULT_BUDGET } from '../../src/tools/budget.ts';
import { start } from '../support/harness.ts';
import { markersOf, resultsOf, textOf } from '../support/prompt.ts';
import { IMAGE } from '../support/tools.ts';

/** Runs one reply whose calls return these outputs, and gives the results that the model was sent. */
async function resultsFor(outputs) {
  const tool = { name: 'emit', input_schema: { type: 'object' }, run: ({ n }) => outputs[n] };
  const app = await start({ tools: [tool] });
  const session = await app.session();
  app.model.script({ tools: outputs.map((_, n) => ({ name: 'emit', input: { n } })) });
  await session.run();
  const sent = resultsOf(app.model.last).map(({ content }) => content);
  const stored = (await session.list('/messages'))[2].content.map(({ content }) => content);
  expect(stored.map(textOf)).toEqual(sent.map(textOf));
  return sent;
}

describe('a result', () => {
  test('of 50,000 characters stays whole, and a longer one keeps its head and tail and says what was cut', async () => {
    const fits = 'a'.repeat(50_000);
    const [whole, long] = (await resultsFor([fits, `HEAD${'~'.repeat(99_992)}TAIL`])).map(textOf);
    expect(whole).toBe(fits);
    expect(long.length).toBeLessThanOrEqual(RESULT_BUDGET);
    const [, head, missing, tail] =
      /^(HEAD~+)\n\[… (\d+) of 100000 characters cut\. To see them, .* …\]\n(~+TAIL)$/.exec(long);
    expect(head.length + Number(missing) + tail.length).toBe(100_000);
  });

  test('of many blocks has one budget, and keeps its images', async () => {
    const block = { type: 'text', text: 'b'.repeat(30_000) };
    const [content] = await resultsFor([[block, IMAGE, block]]);
    expect(textOf(content).length).toBeLessThanOrEqual(RESULT_BUDGET);
    expect(content).toContainEqual(IMAGE);
  });

  test('is never cut into half an emoji', async () => {
    const results = await resultsFor(['', 'x'].map((shift) => `${shift}${'🙂'.repeat(40_000)}${shift}`));
    expect(results.map((content) => textOf(content).isWellFormed())).toEqual([true, true]);
  });
});

describe("a reply's results", () => {
  test('share 200,000 characters, and the short ones stay whole', async () => {
    const outputs = ['short', ...Array(8).fill('x'.repeat(45_000)), 'y'.repeat(10_000)];
    const texts = (await resultsFor(outputs)).map(textOf);
    expect([texts[0], texts[9]]).toEqual([outputs[0], outputs[9]]);
    expect(texts.join('').length).toBeLessThanOrEqual(REPLY_BUDGET);
    expect(texts.join('').length).toBeGreaterThan(0.99 * REPLY_BUDGET);
  });

  test.each(['after_tool_results', 'in_tool_result'])('are cut before a steer goes %s', async (steer_placement) => {
    const flood = { name: 'flood', input_schema: { type: 'object' }, run: () => 'x'.repeat(300_000) };
    const app = await start({ tools: [flood] });
    const session = await app.session({ steer_placement });
    const { finish } = await session.busy({ others: Array(6).fill({ name: 'flood' }) });
    const text = 's'.repeat(100_000);
    await session.note(text);
    await finish();
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text }]);
    expect(textOf(app.model.last.last).length).toBeLessThan(REPLY_BUDGET + text.length + 500);
  });
});

test('output that is collected in pieces is cut as the whole would be, and fits', () => {
  const pieces = fc.array(fc.string({ unit: 'grapheme', maxLength: 200, size: 'max' }));
  const property = fc.property(pieces, fc.integer({ min: 160, max: 500 }), (texts, budget) => {
    const collected = new HeadAndTail(budget);
    for (const text of texts) collected.add(text);
    expect(collected.text).toBe(cut(texts.join(''), budget));
    expect(collected.text.length).toBeLessThanOrEqual(budget);
  });
  fc.assert(property, { seed: 1 });
});
