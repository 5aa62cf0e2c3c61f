// What the client does about time and bad networks, with a scripted `fetch` and a fake clock.
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Midturn, MidturnError } from '../../src/client/client.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => {
  expect(vi.getTimerCount(), 'timers left running').toBe(0);
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

/** Each request takes the next answer. The last one is given again and again. */
function scripted(...answers) {
  const calls = [];
  const fetch = async (url, init) => {
    calls.push({ url: url.replace('http://127.0.0.1:1', ''), ...init, at: Date.now() });
    return (answers.length > 1 ? answers.shift() : answers[0])(init);
  };
  return { calls, fetch, midturn: new Midturn({ url: 'http://127.0.0.1:1', token: 'secret', fetch }) };
}

const json = (body) => () => Response.json(body);
const problem =
  (status, code, headers = {}) =>
  () =>
    Response.json({ status, code, detail: 'Why.' }, { status, headers });
const page = (status) => () => new Response('<h1>Gateway</h1>', { status, headers: { 'content-type': 'text/html' } });
const reset = () => Promise.reject(new TypeError('fetch failed', { cause: new Error('ECONNRESET') }));
const silence = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
const frame = (id, text) => `${id ? `id: ${id}\n` : ''}data: ${JSON.stringify({ type: 'text.delta', text })}\n\n`;

/** A stream that sends these pieces, and then ends or stays open. A number is a pause, in milliseconds. */
const stream =
  (pieces, { ends = false } = {}) =>
  ({ signal }) => {
    const start = async (body) => {
      signal.addEventListener('abort', () => body.error(signal.reason));
      for (const piece of pieces) {
        if (typeof piece === 'number') await new Promise((resolve) => setTimeout(resolve, piece));
        else body.enqueue(Buffer.from(piece));
      }
      if (ends) body.close();
    };
    return new Response(new ReadableStream({ start }), { headers: { 'content-type': 'text/event-stream' } });
  };

/** Runs the clock until the promise settles, and gives its value or its error. */
async function outcome(promise) {
  const settled = promise.catch((error) => error);
  await vi.runAllTimersAsync();
  return settled;
}

async function texts(events, count) {
  const seen = [];
  for await (const { text } of events) if (seen.push(text) === count) break;
  return seen;
}

describe('requests', () => {
  test('a POST is repeated with one key through resets, silence and gateway errors; the next has a new key', async () => {
    const { midturn, calls } = scripted(reset, silence, page(502), problem(503, 'unavailable'), json({ id: 'x' }));
    expect(await outcome(midturn.steer('s', { text: 'hi' }))).toEqual({ id: 'x' });
    await midturn.steer('s', { text: 'hi' });
    const keys = calls.map(({ headers }) => headers.get('idempotency-key'));
    expect(keys.slice(0, 5)).toEqual(Array(5).fill(keys[0]));
    expect(keys[5]).not.toBe(keys[0]);
  });

  test('keys are made where there is no crypto.randomUUID, as on a plain HTTP page', async () => {
    vi.stubGlobal('crypto', { getRandomValues: crypto.getRandomValues.bind(crypto) });
    const { midturn, calls } = scripted(json({}));
    await midturn.createSession();
    expect(calls[0].headers.get('idempotency-key')).toMatch(/^[\da-f]{32}$/);
  });

  test.each([
    ['seconds', () => '30'],
    ['a date', () => new Date(Date.now() + 31_000).toUTCString()],
  ])('Retry-After is honoured when it is %s', async (_, header) => {
    const { midturn, calls } = scripted(problem(429, 'too_many_pending', { 'retry-after': header() }), json({}));
    await outcome(midturn.startTurn('s', { text: 'hi' }));
    expect(Math.floor((calls[1].at - calls[0].at) / 2000)).toBe(15);
  });

  test('it gives up after its retries, naming the address and the cause', async () => {
    const { midturn, calls } = scripted(reset);
    const error = await outcome(midturn.getSession('s'));
    expect(error).toBeInstanceOf(MidturnError);
    expect(error).toMatchObject({ code: 'unreachable', status: 0 });
    expect(error.message).toBe('Cannot reach Midturn at http://127.0.0.1:1: ECONNRESET');
    expect(calls).toHaveLength(7);
  });

  test('new tokens, which no key protects, are asked for once', async () => {
    const { midturn, calls } = scripted(reset);
    await outcome(midturn.createSessionToken('s', { scopes: [] }));
    await outcome(midturn.createServerToken());
    expect(calls.map(({ headers }) => headers.get('idempotency-key'))).toEqual([null, null]);
  });

  test('a DELETE that is refused is an error, unless an earlier attempt may have done its work', async () => {
    const gone = problem(404, 'not_found');
    expect(await outcome(scripted(gone).midturn.deleteSession('s'))).toMatchObject({ code: 'not_found' });
    const denied = scripted(reset, problem(403, 'forbidden'));
    expect(await outcome(denied.midturn.deleteSession('s'))).toMatchObject({ code: 'forbidden' });
    const late = scripted(reset, problem(409, 'steer_not_pending'), json({ status: 'delivered' }));
    expect(await outcome(late.midturn.retractSteer('s', 'x'))).toMatchObject({ code: 'steer_not_pending' });
  });

  test('an abort during a request or a back-off rejects with its reason, and nothing more is sent', async () => {
    for (const answer of [silence, reset]) {
      const { midturn, calls } = scripted(answer);
      const abort = new AbortController();
      setTimeout(() => abort.abort('enough'), 10);
      expect(await outcome(midturn.getSession('s', { signal: abort.signal }))).toBe('enough');
      expect(calls).toHaveLength(1);
    }
  });

  test('a wait is made of short ones, so no fetch or proxy gives up on it', async () => {
    const { midturn, calls } = scripted(
      json({ status: 'queued' }),
      reset,
      json({ status: 'paused' }),
      json({ status: 'waiting' }),
    );
    expect(await outcome(midturn.waitForTurn('s', 't'))).toEqual({ status: 'waiting' });
    expect(calls.map(({ url }) => url)).toEqual(Array(4).fill('/sessions/s/turns/t?wait=true&timeout=25'));
  });

  test("a page that is not Midturn's is a typed error, for a request and for a stream", async () => {
    const { midturn } = scripted(page(200));
    expect(await outcome(midturn.getSession('s'))).toMatchObject({ code: 'unexpected_response' });
    expect(await outcome(midturn.feed().next())).toMatchObject({ code: 'unexpected_response' });
  });

  test('an id cannot lead a request to another route', async () => {
    const { midturn, calls } = scripted(json({}));
    for (const id of ['..', '.', '', undefined]) {
      await expect(midturn.cancelTurn('s', id)).rejects.toMatchObject({ code: 'invalid_request' });
    }
    await midturn.getSession('a/b?c');
    expect(calls.map(({ url }) => url)).toEqual(['/sessions/a%2Fb%3Fc']);
  });

  test("the URL's path is kept, and a bad URL or token is named without being quoted", async () => {
    const { fetch, calls } = scripted(json({}));
    await new Midturn({ url: new URL('http://127.0.0.1:1/agents/'), token: 't', fetch }).listSessions({ limit: 2 });
    expect(calls[0].url).toBe('/agents/sessions?limit=2');
    for (const url of [
      'localhost:8787',
      'http://127.0.0.1:port',
      'http://me:pw@127.0.0.1',
      'http://127.0.0.1/#token',
    ]) {
      expect(() => new Midturn({ url, token: 't', fetch })).toThrow('must look like');
    }
    const error = await outcome(new Midturn({ url: 'http://127.0.0.1:1', token: 'sec\nret', fetch }).listSessions());
    expect(error.code).toBe('unauthorized');
    expect(error.message).not.toContain('sec');
  });
});

describe('streams', () => {
  test('a frame that was cut short comes again whole, and an event with no id does not move the cursor', async () => {
    const first = [frame('1', 'a'), frame('', 'live'), frame('2', 'b').slice(0, -1)];
    const { midturn, calls } = scripted(stream(first, { ends: true }), stream([frame('2', 'b')]));
    expect(await outcome(texts(midturn.events('s'), 3))).toEqual(['a', 'live', 'b']);
    expect(calls.map(({ url }) => url)).toEqual(['/sessions/s/events', '/sessions/s/events?after=1']);
  });

  test('a character that is split between chunks arrives whole', async () => {
    const bytes = [...Buffer.from(frame('1', '漢🙂'))].map((byte) => [byte]);
    expect(await outcome(texts(scripted(stream(bytes)).midturn.events('s'), 1))).toEqual(['漢🙂']);
  });

  test('heartbeats keep a quiet connection, and one that misses them is replaced', async () => {
    const beats = [frame('1', 'a'), 15_000, ':\n\n', 15_000, ':\n\n', 15_000, frame('2', 'b')];
    const { midturn, calls } = scripted(stream(beats), stream([frame('3', 'c')]));
    expect(await outcome(texts(midturn.events('s'), 3))).toEqual(['a', 'b', 'c']);
    expect(calls.map(({ url }) => url)).toEqual(['/sessions/s/events', '/sessions/s/events?after=2']);
  });

  test('a slow reader is not taken for a dead connection', async () => {
    const { midturn, calls } = scripted(stream([frame('1', 'a'), frame('2', 'b')]));
    const events = midturn.events('s');
    await events.next();
    await vi.advanceTimersByTimeAsync(600_000);
    expect((await events.next()).value).toMatchObject({ id: '2' });
    await events.return();
    expect(calls.map(({ signal }) => signal.aborted)).toEqual([true]);
  });

  test('it never gives up on an outage, backs off to 8 s at most, and reports its state', async () => {
    const { midturn, calls } = scripted(...Array(20).fill(reset), stream([frame('', 'a')]));
    const states = [];
    await outcome(texts(midturn.feed({ onState: (state, cause) => states.push([state, cause?.code]) }), 1));
    const gaps = calls.slice(1).map(({ at }, i) => at - calls[i].at);
    expect(gaps[0]).toBeLessThanOrEqual(250);
    expect(gaps.slice(5).filter((gap) => gap < 4000 || gap > 8000)).toEqual([]);
    expect(states).toEqual([
      ['connecting', undefined],
      ...Array(20).fill(['reconnecting', 'unreachable']),
      ['open', undefined],
      ['closed', undefined],
    ]);
  });

  test.each([
    ['connecting', silence],
    ['reading', stream([])],
    ['backing off', reset],
  ])('an abort while %s ends the iteration quietly', async (_, answer) => {
    const abort = new AbortController();
    setTimeout(() => abort.abort(), 10);
    expect(await outcome(texts(scripted(answer).midturn.events('s', { signal: abort.signal }), 1))).toEqual([]);
  });
});
