import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { isSummaryRequest } from '../prompt/work.ts';
import { PROVIDERS, startChat } from '../support/chat.ts';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { keyOf, markersOf, textOf } from '../support/prompt.ts';
import { shownText } from '../support/stream.ts';
import { canary } from '../support/tools.ts';

/** Runs a turn on these replies, and gives all that a viewer and the store have of it. */
async function play(replies, options = {}) {
  const app = await start(options);
  const session = await app.session();
  const stream = await session.events();
  app.model.script(...replies);
  const turn = await session.run();
  await stream.next('turn.ended');
  const stored = (await session.list('/messages')).map(({ content }) => textOf(content));
  return { app, session, stream, turn, stored };
}

describe('a fault that may pass', () => {
  test.for([
    ['408', { status: 408 }, 'api_error'],
    ['409', { status: 409 }, 'api_error'],
    ['429', { status: 429 }, 'rate_limit_error'],
    ['500', { status: 500 }, 'api_error'],
    ['502', { status: 502 }, 'api_error'],
    ['529', { status: 529 }, 'overloaded_error'],
    ['a web page', { notSse: true }, 'incomplete_stream'],
    ['an empty stream', { early: true, cut: 'eof' }, 'incomplete_stream'],
    ['an early reset', { early: true, cut: 'reset' }, 'connection_error'],
    ['an early error event', { early: true, cut: 'error' }, 'overloaded_error'],
  ])('is retried, in sight of viewers: %s', async ([, reply, code]) => {
    const { app, stream, turn, stored } = await play([reply]);
    expect(turn).toMatchObject({ status: 'completed', steps: 1 });
    expect(stream.of('model.retrying')).toMatchObject([{ attempt: 1, error: { code } }]);
    expect(stream.of('message.discarded')).toEqual([]);
    expect(stored).toEqual(['go', 'ok']);
    expect(app.model.requests[1].messages.length).toBe(1);
  });

  test.for([
    ['an error event', { cut: 'error' }, 'overloaded_error'],
    ['an error event of a new type', { cut: 'error', errorType: 'novel_error' }, 'novel_error'],
    ['an early end', { cut: 'eof' }, 'incomplete_stream'],
    ['a reset', { cut: 'reset' }, 'connection_error'],
    ['a reply that missed its schema', { stop: 'schema_enforcement_failed' }, 'schema_enforcement_failed'],
  ])('in mid-sentence has its text discarded before the retry: %s', async ([, reply, code]) => {
    const { stream, turn, stored } = await play([{ text: 'Half a', ...reply }]);
    expect(turn).toMatchObject({ status: 'completed', steps: 1, output: 'ok' });
    const told = stream.events.filter(({ type }) => ['message.discarded', 'model.retrying'].includes(type));
    expect(told).toMatchObject([{ reason: code }, { error: { code } }]);
    expect(shownText(stream.events)).toBe('ok');
    expect(stored).toEqual(['go', 'ok']);
  });

  test.for([
    ['before the headers', { before: gate() }],
    ['in mid-sentence', { text: 'Half a', cut: 'silence' }],
  ])('includes silence %s, and the silent call is closed', async ([, reply]) => {
    const { app, stream, turn } = await play([reply], { modelTimeoutMs: 400 });
    expect(turn).toMatchObject({ status: 'completed', output: 'ok' });
    expect(stream.of('model.retrying')[0].error.message).toMatch(/sent nothing|timed out/i);
    expect(await app.model.requests[0].closed).toBe('aborted');
  });

  test('gets twelve attempts with growing delays, then fails the turn and leaves the session usable', async () => {
    const overloaded = { status: 529, message: 'Overloaded' };
    const { app, session, stream, turn } = await play(Array(12).fill(overloaded), { retryBaseMs: 2 });
    expect(turn).toMatchObject({ status: 'failed', reason: 'model_error', error: { message: 'Overloaded' } });
    expect(app.model.requests).toHaveLength(12);
    for (const [i, ms] of [2, 4, 8, 16, 32, 64, 128, 160, 160, 160, 160].entries()) {
      const { attempt, delay_ms } = stream.of('model.retrying')[i];
      expect([attempt, Math.abs(delay_ms - ms) <= Math.ceil(ms / 4)]).toEqual([i + 1, true]);
    }
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });

  test('gets five attempts if they take over two minutes', async () => {
    const now = performance.now.bind(performance);
    let skipped = 0;
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + skipped);
    onTestFinished(() => clock.mockRestore());
    const slow = () => {
      skipped += 70_000;
      return { status: 503 };
    };
    const { app, turn } = await play(Array(12).fill(slow));
    expect([turn.reason, app.model.requests.length]).toEqual(['model_error', 5]);
  });

  test('backs off from the fifth attempt, although it is told not to wait', async () => {
    const { stream } = await play(Array(5).fill({ status: 429, headers: { 'retry-after': '0' } }));
    expect(stream.of('model.retrying').map(({ delay_ms }) => delay_ms > 0)).toEqual([false, false, false, false, true]);
  });

  test('is not counted when a steer ends its wait', async () => {
    const app = await start();
    const session = await app.session();
    const stream = await session.events();
    app.model.script(...Array(13).fill({ status: 429, headers: { 'retry-after': '59' } }));
    const turn = await session.start();
    for (let attempt = 1; attempt <= 13; attempt++) {
      await stream.next('model.retrying', attempt);
      await session.note('are you there?');
    }
    expect(await session.wait(turn)).toMatchObject({ reason: 'answered' });
  });

  test('gets its attempts for each reply, not for the turn', async () => {
    const faults = Array(7).fill({ status: 500 });
    const { turn } = await play([...faults, { tools: [{ name: 'hold', input: { output: 'done' } }] }, ...faults]);
    expect(turn).toMatchObject({ status: 'completed', steps: 2 });
  });

  test.for([
    [{ 'retry-after': '7' }, 7000],
    [{ 'retry-after-ms': '1500', 'retry-after': '2' }, 1500],
    [{ 'retry-after': '86400' }, 60_000],
    [{ 'retry-after': 'Fri, 01 Jan 2100 00:00:00 GMT' }, 60_000],
    [{ 'retry-after': 'soon' }, 1],
  ])('waits as %j asks, up to a minute', async ([headers, delay_ms]) => {
    const app = await start();
    const session = await app.session();
    app.model.script({ status: 429, headers });
    await session.start();
    expect(await session.event('model.retrying')).toMatchObject({ delay_ms });
  });

  test('includes a provider that is not there', async () => {
    const app = await start();
    app.model.close();
    const session = await app.session();
    const turn = await session.run();
    expect(turn).toMatchObject({ status: 'failed', reason: 'model_error', error: { code: 'connection_error' } });
    expect(turn.error.message).toContain('ECONNREFUSED');
    await session.event('model.retrying', 4);
  });

  test('runs no tool twice, and lets a new steer join the retry', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    await session.note('first');
    app.model.script({ text: ['Half', () => session.note('second')], cut: 'reset' });
    expect(await finish()).toMatchObject({ status: 'completed', steps: 2 });
    expect(markersOf(app.model.last).map(({ text }) => text)).toEqual(['first', 'second']);
    expect(app.hold.runs).toHaveLength(1);
  });
});

describe('a fault that will not pass', () => {
  test.for([
    ['400', { status: 400 }, 'invalid_request_error'],
    ['401', { status: 401 }, 'authentication_error'],
    ['402', { status: 402 }, 'api_error'],
    ['403', { status: 403 }, 'permission_error'],
    ['404', { status: 404 }, 'not_found_error'],
    ['413 with nothing to compact', { status: 413 }, 'request_too_large'],
    ['a spend limit', { status: 429, code: 'enforced_spend_limit_reached' }, 'enforced_spend_limit_reached'],
    ["a contract's", { status: 429, code: 'contract_spend_limit_reached' }, 'contract_spend_limit_reached'],
    ['x-should-retry: false', { status: 500, headers: { 'x-should-retry': 'false' } }, 'api_error'],
    ['an error event', { text: 'Half a', cut: 'error', errorType: 'billing_error' }, 'billing_error'],
  ])("fails the turn at once, in the provider's words: %s", async ([, reply, code]) => {
    const message = 'What the provider said.';
    const { app, session, stream, turn, stored } = await play([{ ...reply, message }]);
    expect(turn).toMatchObject({ status: 'failed', reason: 'model_error', steps: 0, error: { code } });
    expect(turn.error.message).toContain(message);
    expect([app.model.requests.length, shownText(stream.events), stored]).toEqual([1, '', ['go']]);
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });

  test('keeps no addition and no key that the provider quotes in its error', async () => {
    const app = await start();
    const session = await app.session();
    const [words, context, system] = ['steer', 'context', 'system'].map(canary);
    const fields = { context: `She said "${context}"\nand left`, ephemeral_system_prompt: system };
    const { finish } = await session.busy({ fields });
    const quoting = (status) => (request) => {
      const quoted = JSON.stringify([request.body.system.at(-1), request.body.messages[0], request.last]);
      return { status, message: `Upstream choked on ${quoted}` };
    };
    app.model.script(quoting(500), quoting(422));
    await session.note(words, { expected_turn_id: (await session.get()).active_turn_id });
    const { error } = await finish();
    expect(error.message).toMatch(/^Upstream choked on .*\[…\].*tool_result/);
    expect(JSON.stringify([error, await session.event('model.retrying')])).not.toContain(keyOf(app.model.last));
    app.assertNotWritten(words, context, system);
  });

  test('cuts out a long run of one character', async () => {
    const app = await start();
    const session = await app.session();
    const run = '='.repeat(10_000);
    app.model.script({ status: 422, message: `Bad: ${run}` });
    expect((await session.run('go', { context: run })).error.message).toBe('Bad: […]');
  });

  const hex = (unit: string) => unit.charCodeAt(0).toString(16).padStart(4, '0');
  const escaped = (text: string) => text.replace(/[^ -~]|[<>]/g, (unit) => `\\u${hex(unit)}`).replaceAll('/', '\\/');
  test.for([
    ['as they are', (text) => text],
    ['in JSON escapes', escaped],
    ['in escapes that were escaped again', (text) => JSON.stringify(escaped(text)).slice(1, -1)],
  ])('keeps no words that the provider quotes %s', async ([, spell]) => {
    const app = await start();
    for (const context of ['请不要改动生产数据库 😀', 'see /a/b/c/<d>/é', 'write \\u00e9 in a file']) {
      const session = await app.session();
      app.model.script({ status: 422, message: `Bad \\u00e9: ${spell(context)}.` });
      expect((await session.run('go', { context })).error.message).toBe('Bad \\u00e9: […].');
    }
  });
});

describe.for(PROVIDERS)('through %s', (provider) => {
  async function setUp() {
    const { app, chat } = await startChat({ provider });
    return { app, fake: provider === 'anthropic' ? app.model : chat, session: await app.session({ tools: ['hold'] }) };
  }

  test("a wait that the error's body names is obeyed, until a steer ends it", async () => {
    const { fake, session } = await setUp();
    fake.script({ status: 429, message: 'Rate limit reached on tokens per min (TPM). Please try again in 58.5s.' });
    const turn = await session.start();
    expect(await session.event('model.retrying')).toMatchObject({ delay_ms: 58_500 });
    await session.note('the words');
    expect([(await session.wait(turn)).reason, fake.last.raw.includes('the words')]).toEqual(['answered', true]);
  });

  test("a 429 for more than a minute's tokens is an overflow, and its limit is the window from then on", async () => {
    const { app, fake, session } = await setUp();
    const message =
      'Request too large for gpt-5 in organization org-a on tokens per min (TPM): Limit 8000, Requested 9000.';
    fake.rejects = ({ tokens }) => tokens > 8000 && { status: 429, message };
    let steps = 0;
    const tools = [app.hold.returns('a line of the log '.repeat(150))];
    fake.fallback = (request) => (isSummaryRequest(request) || ++steps > 15 ? { text: 'ok' } : { tools });
    expect(await session.run()).toMatchObject({ reason: 'answered', steps: 16 });
    const rejections = fake.rejections;
    steps = 0;
    expect([(await session.run()).steps, rejections > 0, fake.rejections]).toEqual([16, true, rejections]);
  });
});

describe('a stop reason', () => {
  const call = { name: 'hold', input: { output: 'ran' } };

  test.for(['end_turn', 'stop_sequence', null])('of %s with a whole call runs it', async (stop) => {
    const { turn, stored } = await play([{ text: 'So far', tools: [call], stop }]);
    expect([turn.steps, stored]).toEqual([2, ['go', 'So far', 'ran', 'ok']]);
  });

  test.for([
    ['max_tokens', 'max_tokens'],
    ['model_context_window_exceeded', 'max_tokens'],
    ['from_the_future', 'answered'],
  ])('of %s ends the turn as %s, keeps the text and runs no call', async ([stop, reason]) => {
    const { app, session, turn, stored } = await play([{ text: 'So far', tools: [call], stop }]);
    expect(turn).toMatchObject({ status: 'completed', reason, stop_reason: stop, output: 'So far' });
    expect([stored, app.hold.runs]).toEqual([['go', 'So far'], []]);
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });

  test('of refusal discards what was streamed', async () => {
    const { session, stream, turn, stored } = await play([{ text: 'Here is how', tools: [call], stop: 'refusal' }]);
    expect(turn).toMatchObject({ status: 'completed', stop_reason: 'refusal', output: '' });
    expect(stream.of('message.discarded')).toMatchObject([{ reason: 'refusal' }]);
    expect([shownText(stream.events), stored]).toEqual(['', ['go']]);
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });

  test('of pause_turn asks again with the reply appended', async () => {
    const { app, turn, stored } = await play([{ text: 'Still looking.', stop: 'pause_turn' }, { status: 529 }]);
    expect(turn).toMatchObject({ status: 'completed', steps: 2 });
    expect(app.model.last.messages.at(-1).role).toBe('assistant');
    expect(stored).toEqual(['go', 'Still looking.', 'ok']);
  });
});

test('an event that is too large fails the turn', async () => {
  const { turn } = await play([{ text: 'x'.repeat(9 * 2 ** 20) }]);
  expect(turn).toMatchObject({ status: 'failed', error: { code: 'response_too_large' } });
});

test('a whole reply is kept although its stream is never closed', async () => {
  const { app, stream, turn, stored } = await play([{ text: 'All of it', staysOpen: true }]);
  expect([turn.status, stored, stream.of('model.retrying')]).toEqual(['completed', ['go', 'All of it'], []]);
  expect(await app.model.last.closed).toBe('aborted');
});

describe('an odd reply leaves the session usable', () => {
  const call = (more) => ({ name: 'hold', input: { output: 'ran' }, ...more });

  test.for([
    ['no content', { thinking: false }, ['go', 'ok']],
    ['thinking alone', { thinking: 'hm', stop: 'max_tokens' }, ['go']],
    ['blank text', { text: ['\n', ' '] }, ['go', 'ok']],
    ['blank text before a call', { text: '\n\n', tools: [call()] }, ['go', '', 'ran', 'ok']],
    ['tool_use with no call', { text: 'Now', stop: 'tool_use' }, ['go', 'Now']],
    ['an emoji split between deltas', { text: ['a\ud83d', '\ude00b'] }, ['go', 'a😀b']],
    ['half an emoji', { text: ['a\ude00', 'b\ud83d'] }, ['go', 'a\ufffdb\ufffd']],
    ['a NUL', { text: 'a\0b' }, ['go', 'a\0b']],
    ['a call cut off by max_tokens', { tools: [call({ json: '{"output": "r' })], stop: 'max_tokens' }, ['go']],
    ['input that is not JSON', { tools: [call({ json: '{"a":' })] }, ['go', '', expect.stringMatching(/JSON/), 'ok']],
    ['input that is no object', { tools: [call({ json: '[1]' })] }, ['go', '', expect.stringMatching(/JSON/), 'ok']],
    ['a long name', { tools: [call({ name: 'hold'.repeat(60) })] }, ['go', '', expect.stringMatching(/no tool/), 'ok']],
    ['an illegal name', { tools: [call({ name: 'hold ' })] }, ['go', '', expect.stringMatching(/no tool/), 'ok']],
    ['a call with no id', { tools: [call({ id: '' })] }, ['go', '', 'ran', 'ok']],
    ['an unknown tool', { tools: [call({ name: 'nope' })] }, ['go', '', expect.stringContaining('nope'), 'ok']],
  ])('%s', async ([, reply, expected]) => {
    const { app, session, stream, turn, stored } = await play([reply]);
    expect([turn.status, stored]).toEqual(['completed', expected]);
    expect(shownText(stream.events)).toBe(stored.filter((_, index) => index % 2).join(''));
    await app.restart();
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });

  test('a call id that an earlier turn used, even before a compaction, takes no answer meant for that call', async () => {
    const app = await start();
    const session = await app.session({ approval: ['hold'] });
    const approve = (id) => session.post(`/tool_calls/${id}/approval`, { approved: true });
    const ids = [];
    for (const before of ['', '', 'compact', 'compact and restart']) {
      if (before) await session.ok('POST', '/compact?wait=true');
      if (before.endsWith('restart')) await app.restart();
      app.model.script({ tools: [call({ id: 'call_0' })] });
      const turn = await session.run();
      for (const id of ids) expect((await approve(id)).status).toBe(409);
      ids.push(turn.waiting_for[0].call_id);
      await approve(ids.at(-1));
      expect(await session.ended(turn)).toMatchObject({ status: 'completed', steps: 2 });
    }
    expect([ids[0], app.hold.runs.length]).toEqual(['call_0', 4]);
  });

  test('when a call is nested too deep to store', async () => {
    const json = `{"a":${'['.repeat(20_000)}${']'.repeat(20_000)}}`;
    const { app, turn } = await play([{ tools: [{ name: 'hold', json }] }]);
    expect(turn).toMatchObject({ status: 'completed', steps: 2 });
    expect(app.model.last.raw).toContain('nested too deep');
    expect(app.hold.runs).toEqual([]);
  });
});
