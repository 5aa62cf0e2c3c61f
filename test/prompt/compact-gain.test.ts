// Compaction has to free something, and to lose nothing that it need not.
import { describe, expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { assertExtends } from '../support/prompt.ts';
import { compact, isSummaryRequest, work } from './work.ts';

const text = (bytes: number) => 'lorem ipsum '.repeat(bytes / 12);

/** Runs a turn of `steps` calls whose results have `bytes` each. `more` is added to every reply. */
async function longTurn(app, { steps, bytes, prompt = 'go', more = (_request) => ({}), summary = 'A summary.' }) {
  let step = 0;
  app.model.fallback = (request) => {
    if (isSummaryRequest(request)) return { text: summary };
    const tools = step < steps ? [app.hold.returns(`<result ${++step}>`)] : [];
    return { text: tools.length > 0 ? text(bytes) : 'Done.', tools, ...more(request) };
  };
  const turn = await (await app.session({ tools: ['hold'] })).run(prompt);
  const summaries = app.model.requests.filter(isSummaryRequest);
  return { turn, summaries, asked: app.model.requests.filter((request) => !isSummaryRequest(request)) };
}

test('the model reads each of its results whole, however often the turn is compacted', async () => {
  const { summaries, asked } = await longTurn(await start({ contextTokens: 4000 }), { steps: 8, bytes: 8000 });
  expect(summaries.length).toBeGreaterThan(2);
  expect(asked.slice(1).map(({ last }) => last[0].content[0].text)).toEqual(
    [1, 2, 3, 4, 5, 6, 7, 8].map((n) => `<result ${n}>`),
  );
});

test('a prompt that fills the limit by itself is not compacted around', async () => {
  const app = await start({ contextTokens: 10_000 });
  const { turn, summaries } = await longTurn(app, { steps: 8, bytes: 100, prompt: text(50_000) });
  expect([turn.steps, summaries.length]).toEqual([9, 0]);
});

test('a summary that is longer than what it replaced is not written again at every step', async () => {
  const app = await start({ contextTokens: 4000 });
  const { summaries } = await longTurn(app, { steps: 12, bytes: 2400, summary: text(24_000) });
  expect(summaries).toHaveLength(1);
});

describe("the provider's counts", () => {
  test.for([
    ['missing', null],
    ['zero', { input_tokens: 0 }],
    ['only of what was not cached', { input_tokens: 12 }],
    ['far too high', { input_tokens: 5_000_000 }],
    ['not numbers', { input_tokens: 'many' }],
  ])('may be %s', async ([, usage]) => {
    const app = await start({ contextTokens: 10_000 });
    app.model.window = 12_000;
    const { turn, summaries } = await longTurn(app, { steps: 20, bytes: 4000, more: () => ({ usage }) });
    expect([turn.steps, app.model.overflows]).toEqual([21, 0]);
    expect(summaries.length).toBeOneOf([3, 4, 5]);
  });

  test.for([
    [2, 1],
    [5, 0],
  ])('say that a token is %i bytes, so a new prompt brings %i summaries', async ([bytesPerToken, summaries]) => {
    const app = await start({ contextTokens: 10_000 });
    app.model.fallback = ({ tokens }) => ({
      text: 'ok',
      usage: { input_tokens: Math.round((4 * tokens) / bytesPerToken) },
    });
    const session = await app.session({ tools: [] });
    await session.run(text(4000));
    await session.run(text(bytesPerToken === 2 ? 17_000 : 36_000));
    expect(app.model.requests.filter(isSummaryRequest)).toHaveLength(summaries);
  });
});

describe('a summary that is cut off', () => {
  const half = { text: '<half>', stop: 'max_tokens' };

  test('is asked for again, shorter', async () => {
    const app = await start();
    const session = await app.session();
    await session.run();
    app.model.script(half, { text: '<whole>' });
    await compact(session);
    const [first, second] = app.model.requests.slice(1).map(({ raw }) => Number(/at most (\d+) words/.exec(raw)[1]));
    expect(second).toBe(first / 2);
    expect((await work(app, session)).first.raw.match(/<half>|<whole>/g)).toEqual(['<whole>']);
  });

  test('three times replaces nothing', async () => {
    const app = await start();
    const session = await app.session();
    const { last } = await work(app, session);
    app.model.script(half, half, half);
    expect((await compact(session)).error.code).toBe('incomplete_summary');
    assertExtends(last, (await work(app, session)).first);
  });
});

test.for([
  [500, 'Context size has been exceeded.'],
  [400, 'Input is too long for requested model.'],
])('a server that says only %i "%s" can still be compacted for', async ([status, message]) => {
  const app = await start();
  app.model.rejects = ({ tokens }) => tokens > 6000 && { status, message };
  const { turn, asked } = await longTurn(app, { steps: 8, bytes: 8000 });
  expect([turn.status, asked.slice(1).every(({ last }) => last[0].type === 'tool_result')]).toEqual([
    'completed',
    true,
  ]);
});

test.for([{ stop: 'refusal' }, { text: 'Half', stop: 'max_tokens' }, { status: 400 }])(
  'a summary that is due and always gets %j stops no request that fits',
  async (reply) => {
    const app = await start({ contextTokens: 4000 });
    app.model.fallback = (request) => (isSummaryRequest(request) ? reply : { text: 'ok' });
    const session = await app.session();
    for (const prompt of [text(20_000), 'second', 'third']) expect((await session.run(prompt)).output).toBe('ok');
    expect(app.model.requests.some(isSummaryRequest)).toBe(true);
  },
);
