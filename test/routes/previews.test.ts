import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { Midturn } from '../../src/client/client.ts';
import { expectProblem, start } from '../support/harness.ts';
import { startMounted } from '../support/mount.ts';
import { openSocket, requestTo, service, startDevServer, startJob, visit } from '../support/network.ts';
import { hasBubblewrap } from '../tools/fixtures/host.ts';

const ECHO = `async (request, reply) => {
  const { method, url, headers } = request;
  reply.setHeader('set-cookie', ['a=1', 'b=2']);
  reply.end(JSON.stringify({ method, url, headers, bytes: Buffer.concat(await request.toArray()).length }));
}`;

async function previewed({ listener = ECHO, host = '127.0.0.1', settings = {} } = {}) {
  const app = await start(settings);
  const session = await app.session({ network: false });
  await startDevServer(app, session, listener, { host });
  return { app, session, preview: await session.ok('POST', '/previews', { port: 3000 }, 201) };
}

describe.skipIf(!hasBubblewrap)('a preview', () => {
  test.for(['127.0.0.1', '::1'])('shows a dev server on %s, at every path and with bodies', async (host) => {
    const { app, preview } = await previewed({ host });
    expect(preview.url).toMatch(new RegExp(`^http://[\\da-f]{32}\\.localhost:${new URL(app.url).port}/$`));
    const { status, headers, text } = await visit(app, `${preview.url}sessions?a=1`, {
      method: 'POST',
      body: 'x'.repeat(3e6),
    });
    expect(JSON.parse(text)).toMatchObject({ method: 'POST', url: '/sessions?a=1', bytes: 3e6 });
    expect([status, headers['set-cookie'], headers['referrer-policy']]).toEqual([200, ['a=1', 'b=2'], 'same-origin']);
  });

  test('passes a large answer on whole, and cuts off one that breaks', async () => {
    const listener = `({ url }, reply) => reply.write('0123456789'.repeat(1e6), () => (url === '/' ? reply.end() : reply.destroy()))`;
    const { app, preview } = await previewed({ listener });
    expect((await visit(app, preview.url)).text === '0123456789'.repeat(1e6)).toBe(true);
    await expect(visit(app, `${preview.url}broken`)).rejects.toThrow('aborted');
  });

  test("passes on the app's own credentials, and none of Midturn's", async () => {
    const { app, session, preview } = await previewed();
    const { token: scoped } = await session.ok('POST', '/tokens', { scopes: ['read'] }, 201);
    const seenWith = async (token: string) => {
      const headers = { authorization: `Bearer ${token}` };
      return (await visit(app, `${preview.url}?token=${token}&a=1`, { headers })).text;
    };
    for (const token of [app.token, scoped]) expect(await seenWith(token)).not.toContain(token);
    expect(JSON.parse(await seenWith('own'))).toMatchObject({
      url: '/?token=own&a=1',
      headers: { authorization: 'Bearer own' },
    });
  });

  test('carries a WebSocket until it is deleted, and is then not found', async () => {
    const { app, session, preview } = await previewed();
    const [client, { echo, closed }] = [
      new Midturn({ url: app.url, token: app.token }),
      await openSocket(app, preview.url),
    ];
    expect(await echo('ping')).toBe('ping');
    const other = await client.createPreview(session.id, { port: 3000 });
    await client.deletePreview(session.id, preview.id);
    await closed;
    expect((await client.listPreviews(session.id)).data).toEqual([other]);
    expect(await visit(app, `${preview.url}health`)).toMatchObject({
      status: 404,
      text: expect.stringContaining('ended'),
    });
    const headers = { connection: 'upgrade', upgrade: 'websocket' };
    expect((await visit(app, preview.url, { headers })).status).toBe(404);
    expectProblem(await session.call('DELETE', `/previews/${preview.id}`), 404, 'not_found');
    expectProblem(await (await app.session()).call('DELETE', `/previews/${other.id}`), 404, 'not_found');
  });

  test('ends with the token that made it, with its time and with its session', async () => {
    const { app, session, preview } = await previewed();
    const token = await session.ok('POST', '/tokens', { scopes: ['files'], ttl_seconds: 600 }, 201);
    const { body: made } = await session.post('/previews', { port: 3000 }, token);
    expect(made.expires_at).toBe(token.expires_at);
    const { closed } = await openSocket(app, made.url);
    await session.ok('DELETE', `/tokens/${token.id}`, undefined, 204);
    await closed;
    const brief = await session.ok('POST', '/previews', { port: 3000, ttl_seconds: 0.001 }, 201);
    await expect.poll(() => session.list('/previews')).toEqual([preview]);
    await session.ok('DELETE', '', undefined, 204);
    for (const { url } of [made, brief, preview]) expect((await visit(app, url)).status).toBe(404);
  });

  test("outlasts a restart and its open sockets, and never shows the machine's port", async () => {
    const { app, session, preview } = await previewed();
    const machine = await service(undefined, '127.0.0.1');
    const { url } = await session.ok('POST', '/previews', { port: machine.port }, 201);
    expect((await visit(app, url)).status).toBe(502);
    await openSocket(app, preview.url);
    await app.restart();
    expect(await visit(app, preview.url)).toMatchObject({ status: 502, text: expect.stringContaining('port 3000') });
    await startDevServer(app, session, ECHO);
    expect((await visit(app, preview.url)).status).toBe(200);
    await app.restart({ sandbox: 'off' });
    expect([(await visit(app, url)).status, machine.sockets]).toEqual([502, []]);
  });

  test('takes 256 connections at once, and more when their viewers have left', async () => {
    const { app, preview } = await previewed({ listener: '(_, reply) => reply.flushHeaders()' });
    const open = async () =>
      (await once(requestTo(app, preview.url).end(), 'response'))[0].on('error', () => undefined);
    const held = await Promise.all(Array.from({ length: 256 }, open));
    expect(new Set(held.map(({ statusCode }) => statusCode))).toEqual(new Set([200]));
    expect((await visit(app, preview.url)).status).toBe(429);
    for (const response of held) response.destroy();
    await expect.poll(async () => (await open()).destroy().statusCode, { timeout: 30_000 }).toBe(200);
  });

  test('closes the connection of a WebSocket whose viewer leaves before the app has answered', async () => {
    const app = await start();
    const session = await app.session();
    const server = `(socket) => socket.once('data', () => console.log('asked')).on('end', () => process.exit())`;
    session.write('app.cjs', `require('net').createServer(${server}).listen(3000, () => console.log('up'))`);
    await startJob(app, session, 'node app.cjs');
    const { url } = await session.ok('POST', '/previews', { port: 3000 }, 201);
    const events = await session.events('?after=now');
    const request = requestTo(app, url, { headers: { connection: 'upgrade', upgrade: 'websocket' } }).end();
    await events.next('tool.output');
    request.on('error', () => undefined).destroy();
    expect((await events.next('job.ended')).job.status).toBe('ok');
  });

  test.for([
    ['https://Preview.example', /^https:\/\/\w+\.preview\.example\/$/],
    ['preview.example', /^http:\/\/\w+\.preview\.example:\d+\/$/],
  ] as const)('lies under the domain %s, where no name leads to the API', async ([previewDomain, pattern]) => {
    const { app, preview } = await previewed({ settings: { previewDomain } });
    expect(preview.url).toMatch(pattern);
    const statuses = [preview.url, 'http://api.preview.example/health', 'http://api.localhost/health'].map((url) =>
      visit(app, url),
    );
    expect((await Promise.all(statuses)).map(({ status }) => status)).toEqual([200, 404, 200]);
  });

  test("is made once for a key, at most 20 times, and not for the proxy's port or the machine's network", async () => {
    const app = await start();
    const session = await app.session();
    const create = (options = {}) => session.post('/previews', { port: 3000 }, options);
    const keyed = { headers: { 'idempotency-key': 'k' } };
    expect((await create(keyed)).body).toEqual((await create(keyed)).body);
    const answers = await Promise.all(Array.from({ length: 20 }, () => create()));
    expect(answers.map(({ status }) => status).sort()).toEqual([...Array(19).fill(201), 429]);
    for (const port of [0, 65_536, 61_080])
      expectProblem(await session.post('/previews', { port }), 400, 'invalid_request');
    const shared = await app.session({ network: 'host' });
    expectProblem(await shared.post('/previews', { port: 3000 }), 409, 'preview_unavailable');
  });
});

test('a mounted server has no previews', async () => {
  const session = await (await startMounted('no socket')).app.session();
  expect(expectProblem(await session.post('/previews', { port: 3000 }), 409, 'preview_unavailable').detail).toContain(
    'mounted',
  );
});

test('with no sandbox there are no previews', async () => {
  const session = await (await start({ sandbox: 'off' })).session();
  expect(expectProblem(await session.post('/previews', { port: 3000 }), 409, 'preview_unavailable').detail).toContain(
    'sandbox',
  );
});

test.for(['h2c', 'websocket'])(
  'the API answers a request that offers an upgrade to %s as any other',
  async (upgrade) => {
    const app = await start();
    const headers = { connection: 'upgrade', upgrade, authorization: `Bearer ${app.token}` };
    expect((await visit(app, `${app.url}/health`, { headers })).status).toBe(200);
    const { text } = await visit(app, `${app.url}/sessions`, { method: 'POST', headers, body: '{"title":"kept"}' });
    expect(JSON.parse(text).title).toBe('kept');
  },
);
