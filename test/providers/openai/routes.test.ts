// Which of its two APIs the provider `openai` uses.
import { describe, expect, test } from 'vitest';
import { parseSettings } from '../../../src/config.ts';
import { createProviders } from '../../../src/providers/choose.ts';
import { startChat } from '../../support/chat.ts';

test.for([
  ['', true],
  ['http://127.0.0.1:1/v1', false],
])('with the address %j, openai is openai-responses: %s', ([baseURL, isSame]) => {
  const anthropic = { apiKey: 'dummy', baseURL: 'http://127.0.0.1:1' };
  const { providerFor } = createProviders(parseSettings({}), { anthropic, openai: { apiKey: 'dummy', baseURL } });
  const [plain, responses] = ['openai', 'openai-responses'].map((provider) => providerFor({ provider, model: 'any' }));
  expect(plain === responses).toBe(isSame);
});

describe('a server that refuses tools with reasoning', () => {
  const REFUSAL =
    'Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. ' +
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
  const NO_NONE = "Unsupported value: 'reasoning_effort' does not support 'none' with this model.";

  // biome-ignore format: one row a line
  test.for([
    ['gets Responses', {}, 'answered', 'chat responses', 'responses'],
    ['gets no reasoning if it lacks Responses', { responses: [{ status: 404 }, { status: 404 }] }, 'answered', 'chat responses none', 'none'],
    ['keeps reasoning if Responses only failed once', { responses: [{ status: 503 }] }, 'answered', 'chat responses chat responses', 'responses'],
    ['fails the turn if nothing works, and teaches nothing', { responses: [{ status: 404 }], none: [NO_NONE] }, 'model_error', 'chat responses none', 'chat responses'],
  ])('%s', async ([, errors, reason, first, second]) => {
    const { app, chat } = await startChat();
    const tried = [];
    chat.rejects = ({ api, body }) => {
      const route = body.reasoning_effort === 'none' ? 'none' : api;
      tried.push(route);
      return route === 'chat' ? REFUSAL : errors[route]?.shift();
    };
    const run = async () => [(await (await app.session({ effort: 'high' })).run()).reason, tried.splice(0).join(' ')];
    expect([await run(), await run()]).toEqual([[reason, first], ['answered', second]]);
  });

  test('is not asked through Chat Completions by openai-responses', async () => {
    const { app, chat } = await startChat({ provider: 'openai-responses' });
    chat.rejects = ({ api }) => api === 'responses' && { status: 404 };
    expect([(await (await app.session()).run()).reason, chat.requests]).toEqual(['model_error', []]);
  });
});
