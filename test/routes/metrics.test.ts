import { describe, expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { LONG_WAIT } from '../support/session.ts';
import { canary } from '../support/tools.ts';

/** The samples of the metrics whose names match, by name and labels. */
async function scrape(app, names: RegExp, withZeros = true): Promise<Record<string, number>> {
  const { text } = await app.call('GET', '/metrics');
  const samples = [...text.matchAll(/^(?:midturn_)?([^#\s].*) (\S+)$/gm)].filter(
    ([, name, value]) => names.test(name) && (withZeros || value !== '0'),
  );
  return Object.fromEntries(samples.map(([, name, value]) => [name.replaceAll('"', ''), Number(value)]));
}

describe('/metrics', () => {
  test("describes every family from the start, in Prometheus's text format", async () => {
    const app = await start();
    const { text, headers } = await app.call('GET', '/metrics');
    expect(headers.get('content-type')).toBe('text/plain; version=0.0.4; charset=utf-8');
    expect([...text.matchAll(/^# TYPE (.*)/gm)].map(([, family]) => family)).toEqual(
      expect.arrayContaining([
        'midturn_steers_total counter',
        'midturn_steer_delivery_seconds histogram',
        'midturn_turns_total counter',
        'midturn_tokens_total counter',
        'midturn_model_retries_total counter',
        'midturn_plugin_failures_total counter',
        'midturn_open_streams gauge',
      ]),
    );
  });

  test('starts every series at 0, so that an alert sees its first failure', async () => {
    const app = await start({ plugins: [{ name: 'audit', hooks: { on_event() {} } }] });
    expect(await scrape(app, /_total|_count/)).toMatchObject({
      'turns_total{status=failed,reason=model_error}': 0,
      'steers_total{status=dropped,intent=stop}': 0,
      'steer_delivery_seconds_count{intent=note}': 0,
      'tokens_total{kind=output}': 0,
      'tool_calls_total{outcome=error}': 0,
      'plugin_failures_total{plugin=audit,hook=on_event,reason=timeout}': 0,
    });
  });

  test('counts each steer and turn once, by how it ended, however often it is replayed', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const delivered = await session.steer('one', { intent: 'constraint', max_wait_ms: LONG_WAIT });
    await session.ok('PATCH', `/steers/${delivered.id}`, { text: 'edited' });
    await session.ok('DELETE', `/steers/${(await session.note('two')).id}`);
    await finish();
    await session.busy();
    await session.note('three');
    await session.ok('DELETE', `/turns/${(await session.start()).id}`);
    await session.interrupt();
    app.model.script({ status: 401 });
    await session.steer('four', { intent: 'correction' });
    await session.idle();
    await session.event('turn.ended', 4);

    const { created_at, settled_at } = await session.settled(delivered);
    expect(await scrape(app, /^(steers|turns|tool_calls)_total|^steer_delivery_seconds_(sum|count)/, false)).toEqual({
      'steers_total{status=delivered,intent=constraint}': 1,
      'steers_total{status=retracted,intent=note}': 1,
      'steers_total{status=dropped,intent=note}': 1,
      'steers_total{status=promoted,intent=correction}': 1,
      'steer_delivery_seconds_count{intent=constraint}': 1,
      'steer_delivery_seconds_sum{intent=constraint}': (Date.parse(settled_at) - Date.parse(created_at)) / 1000,
      'turns_total{status=completed,reason=answered}': 1,
      'turns_total{status=cancelled,reason=user}': 1,
      'turns_total{status=interrupted,reason=user}': 1,
      'turns_total{status=failed,reason=model_error}': 1,
      'tool_calls_total{outcome=ok}': 1,
      'tool_calls_total{outcome=interrupted}': 1,
    });
  });

  test('counts tokens as sessions do, and retries', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ status: 529 }, { text: 'Half', cut: 'eof' });
    for (const text of ['one', 'two']) await session.run(text);
    const { usage } = await session.get();
    expect(usage.cache_read_input_tokens).toBeGreaterThan(0);
    expect(await scrape(app, /^(tokens|model_retries)_total/)).toEqual({
      'tokens_total{kind=input}': usage.input_tokens,
      'tokens_total{kind=output}': usage.output_tokens,
      'tokens_total{kind=cache_creation_input}': usage.cache_creation_input_tokens,
      'tokens_total{kind=cache_read_input}': usage.cache_read_input_tokens,
      model_retries_total: 2,
    });
  });

  test('counts a stream until either side closes it', async () => {
    const app = await start();
    const [session, other] = [await app.session(), await app.session()];
    const open = async () => (await scrape(app, /^open_streams/)).open_streams;
    const streams = [await session.events(), await app.stream('GET', '/events'), await other.events()];
    await app.fetch('HEAD', `${session.path}/events`);
    expect(await open()).toBe(3);
    for (const stream of streams.slice(0, 2)) stream.close();
    await app.ok('DELETE', other.path, undefined, 204);
    await expect.poll(open, { timeout: 30_000 }).toBe(0);
  });

  test("counts plugins' failures, and has no id or text of a user, a model or a provider", async () => {
    const word = canary();
    const fail = () => Promise.reject(new Error(word));
    const app = await start({ plugins: [{ name: 'broken', hooks: { pre_llm_call: fail, pre_tool_call: fail } }] });
    const client_tools = [{ name: word, input_schema: { type: 'object' } }];
    const session = await app.session({ title: word, model: word, client_tools });
    const fault = { message: word, code: word };
    app.model.script({ status: 529, ...fault }, { text: word, tools: [{ name: word }] }, { status: 400, ...fault });
    await session.note(word, { client_id: word });
    await session.idle();
    await app.call('GET', `/${word}`);
    expect(await scrape(app, /^plugin_failures/, false)).toEqual({
      'plugin_failures_total{plugin=broken,hook=pre_llm_call,reason=threw}': 1,
      'plugin_failures_total{plugin=broken,hook=pre_tool_call,reason=threw}': 1,
    });
    expect((await app.call('GET', '/metrics')).text).not.toMatch(new RegExp(`${word}|"(ses|turn|steer|msg|toolu)_`));
  });
});
