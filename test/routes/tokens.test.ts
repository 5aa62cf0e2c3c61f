import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { expectProblem, start, startProcess } from '../support/harness.ts';
import { StoreSpy } from '../support/store.ts';

const mint = (session, scopes: string[], more = {}) => session.ok('POST', '/tokens', { scopes, ...more }, 201);
const whoami = (app, token: string) => app.call('GET', '/whoami', undefined, { token });

describe('a scoped token', () => {
  test('always reads, lasts a day, survives a restart and can say what it is', async () => {
    const app = await start();
    const session = await app.session({ tools: [] });
    const before = Date.now();
    const { token, scopes, expires_at } = await mint(session, ['turns', 'steer', 'steer']);
    expect(scopes).toEqual(['read', 'steer', 'turns']);
    const madeAt = Date.parse(expires_at) - 86_400_000;
    expect([before <= madeAt, madeAt <= Date.now()]).toEqual([true, true]);
    const wide = await app.ok('POST', '/tokens', {}, 201);
    await app.crash();
    expect((await whoami(app, token)).body).toEqual({
      kind: 'session',
      owner: null,
      session_id: session.id,
      scopes,
      expires_at,
    });
    expect((await whoami(app, wide.token)).body).toMatchObject({ kind: 'server', session_id: null, scopes: ['read'] });
    expect((await whoami(app, app.token)).body).toMatchObject({ kind: 'operator', expires_at: null });
  });

  test('is refused an unknown scope, a life of nothing, and any power over all sessions', async () => {
    const app = await start();
    const session = await app.session();
    for (const body of [
      {},
      { scopes: ['operator'] },
      { scopes: [], ttl_seconds: 0 },
      { scopes: [], ttl_seconds: 1e99 },
    ]) {
      expectProblem(await session.post('/tokens', body), 400, 'invalid_request');
    }
    expectProblem(await app.call('POST', '/tokens', { scopes: ['steer'] }), 400, 'invalid_request');
    expectProblem(await app.call('POST', '/sessions/ses_none/tokens', { scopes: [] }), 404, 'not_found');
  });

  test('is new each time, whatever the Idempotency-Key', async () => {
    const app = await start();
    const ask = () => app.call('POST', '/tokens', {}, { headers: { 'idempotency-key': 'k' } });
    expect((await ask()).body.token).not.toBe((await ask()).body.token);
  });

  test('stops working at its expiry, to the millisecond', async () => {
    const app = await start();
    const { token, expires_at } = await mint(await app.session(), [], { ttl_seconds: 60 });
    onTestFinished(() => void vi.useRealTimers());
    vi.useFakeTimers({ toFake: ['Date'], now: Date.parse(expires_at) - 1 });
    expect((await whoami(app, token)).status).toBe(200);
    vi.setSystemTime(expires_at);
    const answer = await whoami(app, token);
    expectProblem(answer, 401, 'unauthorized');
    expect(answer.headers.get('www-authenticate')).toBe('Bearer');
  });

  test('has its stream ended by its expiry, which a long life does not bring forward', async () => {
    const app = await start();
    const session = await app.session();
    const lasting = await session.events('', await mint(session, [], { ttl_seconds: 315_360_000 }));
    const brief = await mint(session, [], { ttl_seconds: 60 });
    onTestFinished(() => void vi.useRealTimers());
    vi.useFakeTimers({ toFake: ['Date'], now: Date.parse(brief.expires_at) - 1 });
    expect(await (await session.events('', brief)).ended).toBe('closed');
    vi.useRealTimers();
    await session.run();
    await lasting.next('turn.ended');
  });

  test('once revoked has its streams and waits ended, while its turn and other viewers go on', async () => {
    const app = await start();
    const session = await app.session({ tools: ['hold'] });
    const [{ id, token }, other] = [await mint(session, ['turns']), await mint(session, [])];
    app.model.script({ tools: [app.hold.call()] });
    const waiting = session.post('/turns?wait=true', { text: 'go' }, { token });
    const run = await app.hold.started(1);
    const streams = [await session.events('', { token }), await session.events(`?token=${token}`, { token: null })];
    const bystander = await session.events('', other);

    await session.ok('DELETE', `/tokens/${id}`, undefined, 204);
    expect(await Promise.all(streams.map(({ ended }) => ended))).toEqual(['closed', 'closed']);
    expectProblem(await waiting, 401, 'unauthorized');
    run.finish();
    expect((await bystander.next('turn.ended')).turn.status).toBe('completed');
    await app.crash();
    expectProblem(await whoami(app, token), 401, 'unauthorized');
  });

  test('is revoked only by its own route, and once', async () => {
    const app = await start();
    const [session, other] = [await app.session(), await app.session()];
    const [narrow, wide] = [await mint(session, []), await app.ok('POST', '/tokens', {}, 201)];
    const feed = await app.stream('GET', `/events?token=${wide.token}`, undefined, { token: null });
    for (const route of [
      `${other.path}/tokens/${narrow.id}`,
      `/tokens/${narrow.id}`,
      `${other.path}/tokens/${wide.id}`,
    ]) {
      expectProblem(await app.call('DELETE', route), 404, 'not_found');
    }
    await app.ok('DELETE', `/tokens/${wide.id}`, undefined, 204);
    expect(await feed.ended).toBe('closed');
    expectProblem(await app.call('DELETE', `/tokens/${wide.id}`), 404, 'not_found');
    expect((await whoami(app, narrow.token)).status).toBe(200);
  });

  test('does not reach a fork, and dies with its session', async () => {
    const app = await start();
    const session = await app.session();
    const { token } = await mint(session, []);
    const copy = await session.ok('POST', '/fork', {}, 201);
    expectProblem(await app.call('GET', `/sessions/${copy.id}`, undefined, { token }), 404, 'not_found');
    await app.ok('DELETE', session.path, undefined, 204);
    expectProblem(await whoami(app, token), 401, 'unauthorized');
  });

  test('speaks as its own sender whatever it claims, and cannot write a system prompt', async () => {
    const senders = [];
    const app = await start({
      plugins: [{ name: 'spy', hooks: { pre_llm_call: (x) => void senders.push(x.sender_id) } }],
    });
    const session = await app.session({ tools: [] });
    const [named, nameless] = [
      await mint(session, ['turns', 'steer'], { sender_id: 'phone' }),
      await mint(session, ['turns']),
    ];
    for (const token of [named.token, nameless.token, app.token]) {
      await session.post('/turns?wait=true', { text: 'go', sender_id: 'claimed' }, { token });
    }
    await session.post('/steer', { text: 'promoted' }, named);
    await session.idle();
    expect(senders).toEqual(['phone', null, 'claimed', 'phone']);
    expectProblem(await session.post('/turns', { text: 'go', ephemeral_system_prompt: 'x' }, named), 403, 'forbidden');
    expect((await session.post('/turns', { text: 'go', context: 'x' }, named)).status).toBe(202);
  });
});

describe('with bash and no sandbox', () => {
  test('a token may only read, unless the operator has accepted the risk', async () => {
    const app = await start({ sandbox: 'off' });
    const session = await app.session();
    const early = await mint(session, ['steer', 'turns', 'approve']);

    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv('PATH', app.dir);
    await app.restart({ sandbox: 'auto' });
    expect(await session.get()).toMatchObject({ sandboxed: false });
    for (const scope of ['steer', 'turns', 'approve']) {
      expectProblem(await session.post('/tokens', { scopes: [scope] }), 409, 'sandbox_required');
    }
    for (const route of ['/steer', '/turns', '/tool_calls/any/approval']) {
      expectProblem(await session.post(route, { text: 'go' }, early), 409, 'sandbox_required');
    }
    for (const reader of [early, await mint(session, ['read'])]) {
      expect((await session.call('GET', '/turns', undefined, reader)).body.data).toEqual([]);
    }
    const safe = await app.session({ tools: ['read'] });
    expect((await safe.post('/turns', { text: 'go' }, await mint(safe, ['turns']))).status).toBe(202);
  });
});

test('no token is logged, even at debug level or from a URL, nor stored, echoed or sent to the model', async () => {
  const app = await startProcess({ MIDTURN_LOG_LEVEL: 'debug' });
  const session = await app.session({ tools: [] });
  const minted = [await mint(session, ['turns']), await app.ok('POST', '/tokens', {}, 201)];
  const tokens = [...minted.map(({ token }) => token), app.token, 'mt_mistyped0123456789'];
  const stream = await session.events(`?token=${tokens[0]}`, { token: null });
  let shown = '';
  for (const token of tokens) {
    shown += (await session.post('/turns?wait=true', { text: 'go' }, { token })).text;
    for (const route of [`${session.path}/events?after=bad&`, '/events?format=bad&', '/nowhere?', '/whoami?']) {
      shown += (await app.call('GET', `${route}token=${token}`, undefined, { token: null })).text;
    }
  }
  await stream.next('turn.ended', 2);
  app.assertNotWritten(...tokens, app.apiKey);
  await app.stop();
  expect(app.log).toContain('"route":"/sessions/:id/events"');
  app.assertNotWritten(...tokens, app.apiKey);
  const sent = app.model.requests.map(({ raw, headers }) => raw + JSON.stringify(headers)).join();
  for (const token of tokens) expect(shown + stream.raw + sent).not.toContain(token);
});

test("replacing the operator's token ends every scoped token for good, and a restart with the same does not", async () => {
  const app = await start();
  const session = await app.session({ owner: 'acme' });
  const tokens = [
    await session.ok('POST', '/tokens', { scopes: ['read'] }, 201),
    await app.ok('POST', '/tokens', { owner: 'acme' }, 201),
    await app.ok('POST', '/tokens', {}, 201),
  ];
  const statuses = () =>
    Promise.all(tokens.map(async ({ token }) => (await session.call('GET', '', undefined, { token })).status));
  const leaked = app.token;
  await app.restart();
  expect(await statuses()).toEqual([200, 200, 200]);
  app.token = 'another-operator-token';
  await app.restart({ token: app.token });
  expect([await statuses(), await app.list('/tokens')]).toEqual([[401, 401, 401], []]);
  tokens.push(await app.ok('POST', '/tokens', {}, 201));
  await app.restart();
  expect(await statuses()).toEqual([401, 401, 401, 200]);
  app.token = leaked;
  await app.restart({ token: leaked });
  expect(await statuses()).toEqual([401, 401, 401, 401]);
  app.assertNotWritten(leaked);
});

test("replacing the operator's token ends a scoped one, although the first start could store nothing", async () => {
  const store = new StoreSpy();
  store.beforeCommit = () => Promise.reject(new Error('the disk is full'));
  const app = await start({ wrapStore: store.wrap });
  store.beforeCommit = undefined;
  const { token } = await app.ok('POST', '/tokens', {}, 201);
  expect((await app.call('GET', '/sessions', undefined, { token })).status).toBe(200);
  await app.restart({ token: 'another-operator-token' });
  expect((await app.call('GET', '/sessions', undefined, { token })).status).toBe(401);
});
