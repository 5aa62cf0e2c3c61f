import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import { Agent, setGlobalDispatcher } from 'undici';
import timers from 'undici/lib/util/timers.js';
import { describe, expect, test } from 'vitest';
import { contextIn } from '../fixtures/host.ts';
import { connect, httpServer, saying, text } from '../fixtures/mcp.ts';

// Node's own dispatcher has the same time-outs, but on a clock that a test cannot move.
setGlobalDispatcher(new Agent());

const DONE = { content: [text('done')] };

async function serve(options = {}) {
  const server = await httpServer(options);
  const { call } = await connect({ h: { url: server.url } });
  /** Makes a call, and returns once the server has it. */
  const begin = async (input = {}) => {
    const context = contextIn('/');
    const outcome = call('mcp__h__a', input, context).catch((error) => error.message);
    return { ...(await server.nextCall()), outcome, abort: context.abort };
  };
  const expectToServe = async () => {
    const next = await begin();
    next.answer(DONE);
    expect(await next.outcome).toEqual(saying('done'));
  };
  return { server, call, begin, expectToServe };
}

describe.for([false, true])('over HTTP (modern: %s)', (modern) => {
  test('a call may be silent for more than 300 s, before its headers or after', async () => {
    const { begin, expectToServe } = await serve({ modern });
    const [plain, streamed] = [await begin(), await begin()];
    await streamed.stream();
    await expectToServe();
    // This is the clock of undici's time-outs, which start to run at its next tick.
    for (const elapsed of [1000, 590_000]) timers.tick(elapsed);
    plain.answer(DONE);
    streamed.response.end(streamed.event(DONE));
    expect([await plain.outcome, await streamed.outcome]).toEqual([saying('done'), saying('done')]);
  });

  test.for(['end', 'destroy'])('a stream that stops with no answer (%s) fails its own call at once', async (how) => {
    const { begin } = await serve({ modern });
    const [broken, other] = [await begin(), await begin()];
    await broken.stream();
    broken.response[how]();
    expect(await broken.outcome).toContain('The outcome is unknown');
    other.answer(DONE);
    expect(await other.outcome).toEqual(saying('done'));
  });

  test.for([503, 500, 429, 401])('a spell of %i fails no call that is already running', async (status) => {
    const { server, call, begin, expectToServe } = await serve({ modern });
    const other = await begin();
    server.intercept = (_, response) => response.writeHead(status).end('Not now');
    await expect(call('mcp__h__a')).rejects.toThrow('Not now');
    server.intercept = () => false;
    await expectToServe();
    other.answer(DONE);
    expect(await other.outcome).toEqual(saying('done'));
  });

  test('an interrupt closes the response that the server will never end', async () => {
    const { begin, expectToServe } = await serve({ modern });
    const hung = await begin();
    await hung.stream();
    hung.abort();
    await once(hung.response, 'close');
    await expectToServe();
  });

  test.for(['json', 'stream', 'gzip'])('an answer (%s) has a limit in bytes', async (form) => {
    const { begin, expectToServe } = await serve({ modern });
    const flood = await begin();
    const result = { content: [text('x'.repeat(33 * 2 ** 20))] };
    if (form === 'json') flood.answer(result);
    else if (form === 'stream') await flood.stream(flood.event(result));
    else {
      flood.response.setHeader('content-encoding', 'gzip');
      await flood.stream(gzipSync(flood.event(result)));
    }
    expect(await flood.outcome).toContain('too large');
    await expectToServe();
  });
});

test('a broken stream is resumed if the server can, and fails its call if it cannot', async () => {
  const { server, begin } = await serve();
  const [resumed, lost] = [await begin(), await begin()];
  server.intercept = (request, response) =>
    request.headers['last-event-id'] === 'kept' &&
    response.setHeader('content-type', 'text/event-stream').end(resumed.event(DONE));
  resumed.response.setHeader('content-type', 'text/event-stream').end('id: kept\nretry: 0\ndata:\n\n');
  lost.response.setHeader('content-type', 'text/event-stream').end('id: gone\nretry: 0\ndata:\n\n');
  expect([await resumed.outcome, await lost.outcome]).toEqual([saying('done'), expect.stringContaining('broke off')]);
});

test('a resumed stream that ends with nothing in it fails its call', async () => {
  const { server, begin } = await serve();
  const lost = await begin();
  server.intercept = (request, response) =>
    request.method === 'GET' && response.setHeader('content-type', 'text/event-stream').end();
  lost.response.setHeader('content-type', 'text/event-stream').end('id: 1\nretry: 0\ndata:\n\n');
  expect(await lost.outcome).toContain('broke off');
});

test('a busy server keeps its session, and a call that it refuses is not repeated', async () => {
  const { server, begin, expectToServe } = await serve();
  for (const status of [503, 400]) {
    const refused = await begin();
    refused.response.writeHead(status).end('No');
    expect(await refused.outcome).toMatch(/No$/);
  }
  await expectToServe();
  expect(server.sessions).toBe(1);
});

test('calls that meet a forgotten session together all run in one new session', async () => {
  const { server, call } = await serve();
  server.intercept = (request, response) => request.headers['mcp-session-id'] === '1' && response.writeHead(404).end();
  const outcomes = Promise.all([1, 2, 3].map(() => call('mcp__h__a')));
  for (let i = 0; i < 3; i++) (await server.nextCall()).answer(DONE);
  expect(await outcomes).toEqual(Array(3).fill(saying('done')));
  expect(server.sessions).toBe(2);
});

test('an older server that fails when asked for its protocol is greeted in the old way', async () => {
  const server = await httpServer();
  server.intercept = (_, response, method) => method === 'server/discover' && response.writeHead(500).end();
  expect((await connect({ h: { url: server.url } })).names).toEqual(['mcp__h__a']);
});

test('an argument that a 2026-07-28 server wants in a header is put there, though it was renamed', async () => {
  const inputSchema = { type: 'object', properties: { $region: { type: 'string', 'x-mcp-header': 'Region' } } };
  const { begin } = await serve({ modern: true, inputSchema });
  expect((await begin({ _region: 'eu' })).request.headers['mcp-param-region']).toBe('eu');
});

test.for([true, undefined])('a call says whose it is only if the entry asks (sendSession: %s)', async (sendSession) => {
  const server = await httpServer();
  const { call } = await connect({ h: { url: server.url, sendSession } });
  const called = call('mcp__h__a', {}, { ...contextIn('/'), session_id: 'ses_1', owner: 'acme' });
  const { params, answer } = await server.nextCall();
  answer({ content: [] });
  await called;
  const { progressToken: _, ...meta } = params._meta;
  expect(meta).toEqual(sendSession ? { 'midturn/session_id': 'ses_1', 'midturn/owner': 'acme' } : {});
});
