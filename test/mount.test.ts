import path from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { Midturn } from '../src/client/client.ts';
import { createServer } from '../src/index.ts';
import { gate } from './support/gate.ts';
import { expectProblem, prepare } from './support/harness.ts';
import { startMounted } from './support/mount.ts';
import { markersOf } from './support/prompt.ts';
import { EventStream, shownText } from './support/stream.ts';

const eventually = (probe) => expect.poll(probe, { timeout: 30_000, interval: 10 });

const ROOMY = { maxReplyBytes: 32 * 2 ** 20 };

/** A turn with far more events than any buffers on the way hold. */
async function flood(app, session) {
  app.model.script({ text: Array(160).fill('x'.repeat(100_000)) });
  expect(await session.run()).toMatchObject({ status: 'completed' });
}

describe.for(['a socket', 'no socket'] as const)('mounted in a host with %s', (via) => {
  test("a turn is streamed as it happens and steered, with the host's headers and its own", async () => {
    const { app, hostLog } = await startMounted(via);
    const session = await app.session();
    const rest = gate();
    app.model.script({ text: ['So far', rest] });
    const headers = { 'x-request-id': 'from-the-host' };
    const stream = await app.stream('POST', `${session.path}/turns?format=sse`, { text: 'go' }, { headers });
    await stream.next('text.delta');
    await session.note('and more');
    rest.open();
    expect(await stream.ended).toBe('closed');
    expect(stream.types).toContain('steer.delivered');
    expect(JSON.stringify(app.model.last.body)).toContain('and more');
    expect(Object.fromEntries(stream.headers)).toMatchObject({
      'content-type': 'text/event-stream; charset=utf-8',
      'x-request-id': 'from-the-host',
      'x-content-type-options': 'nosniff',
      'x-host': 'shop',
      'access-control-allow-origin': '*',
    });
    expect(hostLog.join()).toContain(`--> POST /agent${session.path}/turns`);
    expect(await app.gauge('open_streams')).toBe(0);
  });

  test('refusals and repeats have their headers, and bodies their limit', async () => {
    const { app } = await startMounted(via, { maxBodyBytes: 1000 });
    const refused = await app.call('GET', '/sessions', undefined, { token: null });
    expect([refused.status, refused.headers.get('www-authenticate')]).toEqual([401, 'Bearer']);
    const create = () => app.call('POST', '/sessions', undefined, { headers: { 'idempotency-key': 'k' } });
    const [first, again] = [await create(), await create()];
    expect([again.body.id, again.headers.get('idempotent-replayed')]).toEqual([first.body.id, 'true']);
    expectProblem(await app.call('POST', '/sessions', { title: 'x'.repeat(1000) }), 413, 'too_large');
  });

  test('a quiet stream has heartbeats, HEAD opens none, and a viewer that leaves is released quietly', async () => {
    const complaints = vi.spyOn(console, 'error');
    const { app } = await startMounted(via, { heartbeatMs: 5, idleEvictMs: 1 });
    const session = await app.session();
    expect((await app.call('HEAD', '/events')).status).toBe(200);
    const streams = [await session.events(), await app.stream('GET', '/events?format=ndjson')];
    await streams[0].until('a heartbeat', () => streams[0].raw.includes(': heartbeat\n\n'));
    await streams[1].until('a blank line', () => streams[1].raw.includes('\n\n'));
    expect(await app.gauge('open_streams')).toBe(2);
    for (const stream of streams) stream.close();
    await eventually(() => app.gauge('open_streams')).toBe(0);
    await eventually(() => app.gauge('live_sessions')).toBe(0);
    expect(complaints).not.toHaveBeenCalled();
  });

  test('a viewer that cancels the body is released', async () => {
    const { app } = await startMounted(via);
    await (await app.fetch('GET', '/events')).body.cancel();
    await eventually(() => app.gauge('open_streams')).toBe(0);
  });

  test('a viewer that reads nothing holds up no turn, and misses nothing when it reads again', async () => {
    const { app } = await startMounted(via, ROOMY);
    const session = await app.session();
    const response = await app.fetch('GET', `${session.path}/events`);
    await flood(app, session);
    const stream = new EventStream(response, new AbortController());
    await stream.next('turn.ended');
    expect(shownText(stream.events).length).toBe(16_000_000);
  });

  test('a stalled viewer is cut off, while one that has nothing to read is kept', async () => {
    vi.spyOn(console, 'error').mockReturnValue();
    const { app } = await startMounted(via, { ...ROOMY, heartbeatMs: 10, stallTimeoutMs: 50 });
    const [session, other] = [await app.session(), await app.session()];
    const quiet = await other.events();
    const stalled = await app.fetch('GET', `${session.path}/events`);
    await flood(app, session);
    await eventually(() => app.gauge('open_streams')).toBe(1);
    await expect(stalled.text()).rejects.toThrow(/terminated|viewer stalled/);
    await other.run();
    await quiet.next('turn.ended');
  });

  test('revoking a token ends its stream', async () => {
    const { app } = await startMounted(via);
    const { id, token } = await app.ok('POST', '/tokens', {}, 201);
    const stream = await app.stream('GET', `/events?token=${token}`, undefined, { token: null });
    await app.ok('DELETE', `/tokens/${id}`, undefined, 204);
    expect(await stream.ended).toBe('closed');
    await eventually(() => app.gauge('open_streams')).toBe(0);
  });

  test('?wait=true stops waiting when its client leaves, and the turn goes on', async () => {
    const { app, hostLog } = await startMounted(via);
    const session = await app.session();
    app.model.script({ tools: [app.hold.call()] });
    const client = new AbortController();
    const waiting = session.post('/turns?wait=true', { text: 'go' }, { signal: client.signal }).catch(() => undefined);
    await app.hold.started(1);
    client.abort();
    await waiting;
    await eventually(() => hostLog.join()).toContain(`--> POST /agent${session.path}/turns`);
    expect((await session.get()).status).toBe('running');
  });

  test('close() answers those who wait and ends streams, and later requests get 503', async () => {
    const { app, server } = await startMounted(via, { onRestart: 'interrupt' });
    const session = await app.session();
    const streams = [await session.events(), await app.stream('GET', '/events')];
    app.model.script({ text: ['So far', gate()] });
    const turn = session.run();
    await streams[0].next('text.delta');
    await server.close();
    expect(await turn).toMatchObject({ status: 'interrupted', reason: 'shutdown', output: 'So far' });
    for (const stream of streams) expect([await stream.ended, stream.of('turn.ended').length]).toEqual(['closed', 1]);
    for (const route of ['/', '/health', '/sessions', '/events']) {
      const answer = await app.call('GET', route);
      expectProblem(answer, 503, 'unavailable');
      expect([answer.headers.get('retry-after'), answer.headers.has('x-request-id')]).toEqual(['1', true]);
    }
  });
});

describe('fetch', () => {
  const post = (token: string, body: string | ReadableStream) =>
    new Request('http://localhost/sessions', {
      method: 'POST',
      headers: { authorization: `Bearer ${token}` },
      duplex: 'half',
      body,
    });

  test('serves the typed client in the same process', async () => {
    const { app, server } = await startMounted('no socket');
    const fetch = (url, init) => server.fetch(new Request(url, init));
    const client = new Midturn({ url: 'http://localhost', token: server.token, fetch });
    const session = app.wrap(await client.createSession());
    const { finish } = await session.busy();
    await client.steer(session.id, { text: 'use pnpm' });
    await finish();
    expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'use pnpm' }]);
  });

  test('stops reading a body that never ends', async () => {
    const { server } = await startMounted('no socket', { maxBodyBytes: 100_000 });
    const endless = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(10_000)) });
    expect((await server.fetch(post(server.token, endless))).status).toBe(413);
  });

  test('is not kept from closing by a stalled viewer or a stalled upload', async () => {
    const { app, server } = await startMounted('no socket', ROOMY);
    const session = await app.session();
    const stalled = await app.fetch('GET', `${session.path}/events`);
    const upload = server.fetch(post(server.token, new ReadableStream()));
    await flood(app, session);
    await server.close();
    expect((await upload).status).toBe(503);
    await expect(stalled.text()).rejects.toThrow('viewer stalled');
  });

  test('has its own CORS, on streams too', async () => {
    const origin = 'https://app.example.com';
    const { server } = await startMounted('no socket', { corsOrigins: origin });
    const headers = { origin, authorization: `Bearer ${server.token}` };
    const response = await server.fetch(new Request('http://localhost/events', { headers }));
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'access-control-allow-origin': origin,
      vary: 'Origin',
    });
    await response.body.cancel();
  });

  test('says that it takes a Request', async () => {
    const { server } = await startMounted('no socket');
    await expect(server.fetch('http://localhost/health')).rejects.toThrow('takes a Request');
  });
});

test('listen: false opens no port, and refuses what it cannot do', async () => {
  const { dir, model } = await prepare();
  const options = { dataDir: path.join(dir, 'mounted'), logLevel: 'silent', listen: false } as const;
  const server = await createServer({ ...options, port: Number(new URL(model.url).port) });
  await server.close();
  expect(server).not.toHaveProperty('url');
  await expect(createServer({ ...options, databaseUrl: 'postgres://' })).rejects.toThrow(/databaseUrl.*listen: false/);
  await expect(createServer({ ...options, listen: 8787 })).rejects.toThrow('use true or false');
});
