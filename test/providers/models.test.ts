import { describe, expect, test } from 'vitest';
import { isSummaryRequest } from '../prompt/work.ts';
import { prepare, start, startProcess } from '../support/harness.ts';
import { startProxy } from '../support/proxy.ts';

const can = (supported = true) => ({ supported });

/** A gateway that does not describe its models. */
async function local(options = {}) {
  const app = await start(options);
  app.model.limits = null;
  return { app, model: app.model, session: (fields = {}) => app.session({ model: 'local', ...fields }) };
}

/** vLLM counts the room for the reply against the window. */
const sharing =
  (window: number) =>
  ({ tokens, body }) =>
    tokens + body.max_tokens > window &&
    `'max_tokens' is too large: ${body.max_tokens}. This model's maximum context length is ${window} tokens and your request has ${tokens} input tokens`;

describe("a model's limits", () => {
  test.for([32_768, 8192])('are learned from one refusal, so a window of %i lasts a long turn', async (window) => {
    const { app, model, session } = await local();
    model.rejects = sharing(window);
    let steps = 0;
    const step = { tools: [app.hold.returns('a line of the log '.repeat(window / 40))] };
    model.fallback = (request) => (isSummaryRequest(request) || ++steps > 20 ? { text: 'ok' } : step);
    expect(await (await session()).run()).toMatchObject({ status: 'completed', steps: 21 });
    expect((await (await session()).run()).status).toBe('completed');
    expect([model.rejections, model.requests.some(isSummaryRequest)]).toEqual([1, true]);
  });

  test('need no refusal if the operator gives them', async () => {
    const { model, session } = await local({ contextWindow: 16_384 });
    model.rejects = sharing(16_384);
    expect([(await (await session()).run()).status, model.rejections]).toEqual(['completed', 0]);
    const app = await start({ maxOutputTokens: 2000 });
    await (await app.session()).run();
    expect(app.model.last.body.max_tokens).toBe(2000);
  });

  test('include an output limit that a refusal names', async () => {
    const { model, session } = await local();
    model.rejects = ({ body }) => body.max_tokens > 8192 && 'the valid range of max_tokens is [1, 8192]';
    for (const _ of [1, 2]) await (await session()).run();
    expect([model.rejections, model.requests.map(({ body }) => body.max_tokens)]).toEqual([1, [8192, 8192]]);
  });

  test("are not learned from a session's own words in an error", async () => {
    const { model, session } = await local();
    const words = "This model's maximum context length is 600 tokens";
    model.rejects = ({ raw }) => raw.includes(words) && `Cannot take: ${words}`;
    expect((await (await session()).run(words)).status).toBe('failed');
    await (await session()).run();
    expect(model.last.body.max_tokens).toBe(32_000);
  });
});

test('an error that repeats the whole request takes no option from other sessions', async () => {
  const app = await start();
  app.model.rejects = ({ raw }) => raw.includes('poison') && `Bad request: ${raw}`;
  for (const text of ['fine', 'poison', 'fine']) await (await app.session({ effort: 'high' })).run(text);
  const [before, after] = app.model.requests.map(({ body }) => [body.thinking, body.output_config, body.tools]);
  expect(after).toEqual(before);
});

describe('a request has', () => {
  const levels = { supported: true, low: can(), medium: can(), high: can(), xhigh: null, max: can(false) };

  test.for([
    ['claude-opus-5-6', null, 'max', true],
    ['claude-haiku-4-5', null, undefined, false],
    ['undescribed', null, 'max', false],
    ['newer', { effort: levels, thinking: { types: { adaptive: can() } } }, 'high', true],
    ['older', { effort: can(false), thinking: { types: { adaptive: can(false) } } }, undefined, false],
  ])('the effort and the thinking summaries that %s takes', async ([model, capabilities, effort, summaries]) => {
    const app = await start();
    app.model.limits = { ...app.model.limits, capabilities };
    await (await app.session({ model, effort: 'max' })).run();
    const { output_config, thinking } = app.model.last.body;
    expect([output_config?.effort, thinking?.display === 'summarized']).toEqual([effort, summaries]);
  });

  test("every tool's input streamed as it is written", async () => {
    const app = await start();
    await (await app.session()).run();
    expect(new Set(app.model.last.body.tools.map((tool) => tool.eager_input_streaming))).toEqual(new Set([true]));
  });

  test.for([
    ['eager_input_streaming', 'tools.0.custom.eager_input_streaming: Extra inputs are not permitted'],
    ['output_config', 'This model does not support the effort parameter.'],
    ['adaptive', "thinking: Input tag 'adaptive' does not match any of the expected tags"],
  ])('no %s once that has been refused', async ([field, message]) => {
    const app = await start();
    app.model.rejects = ({ raw }) => raw.includes(`"${field}"`) && message;
    for (const _ of [1, 2]) expect((await (await app.session({ effort: 'high' })).run()).status).toBe('completed');
    expect(app.model.rejections).toBe(1);
  });
});

test("the log has the provider's id of a request that failed, at its start or later", async () => {
  const app = await startProcess();
  const session = await app.session();
  app.model.script(
    { text: 'Half', cut: 'eof', headers: { 'x-request-id': 'req_cut' } },
    { status: 400, headers: { 'request-id': 'req_refused' } },
  );
  const { id } = await session.run();
  for (const request of ['req_cut', 'req_refused'])
    expect((await app.logged(new RegExp(`.*"provider_request_id":"${request}".*`)))[0]).toContain(id);
});

describe('a proxy', () => {
  test('in HTTPS_PROXY, even with no scheme, is asked for a tunnel', async () => {
    const [app, { seen, url }] = [await prepare(), await startProxy()];
    await app.spawn({ HTTPS_PROXY: new URL(url).host, ANTHROPIC_BASE_URL: app.model.url.replace('http', 'https') });
    expect((await (await app.session()).run()).error.code).toBe('connection_error');
    expect(new Set(seen)).toEqual(new Set([`CONNECT ${new URL(app.model.url).host}`]));
  });

  test.for([
    [undefined, true],
    ['example.com, 127.0.0.1', false],
  ])('in HTTP_PROXY, with NO_PROXY %s, carries the turn: %s', async ([NO_PROXY, isUsed]) => {
    const { seen, url } = await startProxy();
    const app = await startProcess({ HTTP_PROXY: url, NO_PROXY });
    expect((await (await app.session()).run()).output).toBe('ok');
    expect(seen.includes(`POST ${app.model.url}/v1/messages`)).toBe(isUsed);
  });
});
