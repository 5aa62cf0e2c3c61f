import { describe, expect, test } from 'vitest';
import { SilentCuts } from '../../src/providers/silent-cuts.ts';
import { isSummaryRequest } from '../prompt/work.ts';
import { PROVIDERS, startChat } from '../support/chat.ts';

const [WINDOW, LOG] = [8192, 'a line of the log '.repeat(300)];

/** Runs a long turn on a server that counts a request as `count` says. */
async function work(provider: string, count: (tokens: number) => number, models = null) {
  const { app, chat } = await startChat({ provider });
  const fake = provider === 'anthropic' ? app.model : chat;
  [chat.models, app.model.limits] = [models, null];
  let steps = 0;
  fake.fallback = (request) => {
    const isDone = isSummaryRequest(request) || ++steps > 10;
    return {
      ...(isDone ? { text: 'ok' } : { tools: [app.hold.returns(LOG)] }),
      usage: { input_tokens: count(request.tokens) },
    };
  };
  expect((await (await app.session({ tools: ['hold'] })).run()).reason).toBe('answered');
  return fake.requests;
}

test.for(PROVIDERS)('a server that cuts requests in silence is found out through %s', async (provider) => {
  const requests = await work(provider, (tokens) => Math.min(tokens, WINDOW));
  expect(requests.filter(({ tokens }) => tokens > WINDOW)).toHaveLength(2);
});

test('a router that names the window may count a longer request lower, as another server behind it does', async () => {
  const counts = [3000, 2900];
  const requests = await work('openai', (tokens) => counts.shift() ?? tokens, [
    { id: 'local', context_length: 200_000 },
  ]);
  expect(requests.filter(isSummaryRequest)).toEqual([]);
});

describe('the window that counts show', () => {
  const text = (bytes: number) => ({ type: 'text', text: 'x'.repeat(bytes) });
  const user = (...content) => ({ role: 'user', content });
  const result = (bytes: number) => user({ type: 'tool_result', tool_use_id: 'a', content: [text(bytes)] });
  const thinks = { role: 'assistant', content: [{ type: 'thinking', thinking: 'x'.repeat(4000), signature: 's' }] };
  const request = (messages, more = {}) => ({
    system: [text(9)],
    tools: [],
    messages: [user(text(16_000)), ...messages],
    ...more,
  });
  const [SHORT, LONG] = [request([result(100)]), request([result(100), result(1000)])];
  const OTHER = request([result(500)], { system: [text(9), text(5)] });

  // biome-ignore format: one row a line
  test.for([
    ['a count that stays', [[SHORT, 4096], [LONG, 4096]], 4096],
    ['a count that falls as old messages are dropped', [[SHORT, 4000], [LONG, 3700]], 4000],
    ["a count that stays, around another session's", [[SHORT, 4096], [OTHER, 4096], [LONG, 4096]], 4096],
    ['a count that grows', [[SHORT, 4000], [LONG, 4001]], undefined],
    ['a placeholder', [[SHORT, 999], [LONG, 999]], undefined],
    ['a count that cannot be true', [[SHORT, 50_000], [LONG, 50_000]], undefined],
    ['a request that is sent again', [[LONG, 4000], [LONG, 4000]], undefined],
    ['a history that has changed', [[SHORT, 4000], [request([result(50), result(1000)]), 3900]], undefined],
    ['a count of what was not cached', [[SHORT, 4000], [request([result(100), result(14_000)]), 3500]], undefined],
    ['reasoning that is dropped once the user speaks', [[request([thinks]), 5000], [request([thinks, user(text(400))]), 4100]], undefined],
    ['tools that are dropped once they are forbidden', [[SHORT, 4000], [{ ...LONG, forbidTools: true }, 3500]], undefined],
    ['a server that has counted far more', [[OTHER, 9000], [SHORT, 4000], [LONG, 4000]], undefined],
  ])('for %s', ([, counted, window]) => {
    const cuts = new SilentCuts();
    const shown = counted.map(([each, tokens]) => cuts.windowShownBy(each, tokens));
    expect([shown.pop(), shown.filter(Boolean)]).toEqual([window, []]);
  });
});
