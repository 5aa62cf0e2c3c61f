// A request with much text is serialised by Midturn, and not by the SDK.
import { expect, test } from 'vitest';
import { startChat } from '../support/chat.ts';
import { start } from '../support/harness.ts';

const PROMPT = 'A "line" of 😀 text.\n'.repeat(30_000);

async function expectWhole(app, model) {
  expect(await (await app.session()).run(PROMPT)).toMatchObject({ reason: 'answered' });
  const { headers, body } = model.last;
  const isWhole = JSON.stringify(body).includes(JSON.stringify(PROMPT.trim()).slice(1, -1));
  expect([headers['content-type'], body.stream, isWhole]).toEqual(['application/json', true, true]);
}

test.for(['openai', 'openai-responses'])('a large request reaches %s whole', async (provider) => {
  const { app, chat } = await startChat({ provider, contextWindow: 1_000_000 });
  await expectWhole(app, chat);
});

test('a large request reaches Anthropic whole, and is text to a middleware or a fetch as any other is', async () => {
  const [app, kinds] = [await start(), []];
  await expectWhole(app, app.model);
  const watch = (request, next) => {
    if (request.method === 'POST') kinds.push(typeof request.body);
    return next(request);
  };
  await app.restart({ anthropic: { apiKey: app.apiKey, baseURL: app.model.url, middleware: [watch] } });
  await (await app.session()).run();
  await expectWhole(app, app.model);
  const own = (url, init) => watch(init, () => fetch(url, init));
  await app.restart({ anthropic: { apiKey: app.apiKey, baseURL: app.model.url, fetch: own } });
  await expectWhole(app, app.model);
  expect(kinds).toEqual(['string', 'string', 'string']);
});
