import { describe, expect, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';

const ALL = ['sessions', 'turns', 'steer', 'approve'];

const tokenOf = async (app, owner: string, more = {}) => ({
  token: (await app.ok('POST', '/tokens', { owner, scopes: ALL, session: { tools: ['hold'] }, ...more }, 201)).token,
});

const idsIn = async (app, query: string, options?) =>
  (await app.call('GET', `/sessions${query}`, undefined, options)).body.data.map(({ id }) => id);

describe("an owner's token", () => {
  test("makes sessions with the operator's settings, and can give nothing but a title", async () => {
    const app = await start();
    const settings = { tools: ['hold'], instructions: 'Be brief.', token_budget: 90_000, title: 'Untitled' };
    const as = await tokenOf(app, 'acme', { session: settings });
    await app.restart();
    const identity = (await app.call('GET', '/whoami', undefined, as)).body;
    expect(identity).toMatchObject({ kind: 'owner', owner: 'acme', session_id: null });
    const made = await app.call('POST', '/sessions', {}, as);
    expect(made.body).toMatchObject({ ...settings, owner: 'acme', forked_from: null });
    const mine = app.wrap(made.body);
    const turn = (await mine.post('/turns?wait=true', { text: 'hi' }, as)).body;

    for (const [method, route, body] of [
      ['POST', '/sessions', { owner: 'acme' }],
      ['POST', '/sessions', { title: 'x', metadata: {} }],
      ['PATCH', mine.path, { owner: 'globex' }],
      ['PATCH', mine.path, { token_budget: null }],
      ['POST', `${mine.path}/fork`, { model: 'claude-sonnet-5-6' }],
    ]) {
      const { detail } = expectProblem(await app.call(method, route, body, as), 403, 'forbidden');
      expect(detail).toContain(Object.keys(body).at(-1));
    }
    expect((await mine.call('PATCH', '', { title: 'Mine' }, as)).body.title).toBe('Mine');
    const fork = (await mine.post('/fork', { title: 'Copy', turn_id: turn.id }, as)).body;
    expect(fork).toMatchObject({ owner: 'acme', forked_from: mine.id, title: 'Copy', instructions: 'Be brief.' });
    expect((await mine.call('DELETE', '', undefined, as)).status).toBe(204);
    expect(await idsIn(app, '', as)).toEqual([fork.id]);
  });

  test("cannot tell another's session, or one with no owner, from one that does not exist", async () => {
    const app = await start();
    const as = await tokenOf(app, 'acme');
    for (const { id } of [await app.session({ owner: 'Acme' }), await app.session(), { id: 'ses_none' }]) {
      const { detail } = expectProblem(await app.call('GET', `/sessions/${id}`, undefined, as), 404, 'not_found');
      expect(detail).toBe(`There is no session "${id}". Check the id.`);
    }
    await app.session({ owner: 'acme' });
    expect([await idsIn(app, '?owner=Acme', as), (await idsIn(app, '?owner=acme', as)).length]).toEqual([[], 1]);
  });

  test("follows that owner's sessions alone, from their creation to their deletion", async () => {
    const app = await start();
    const [own, all] = [
      await app.stream('GET', '/events', undefined, await tokenOf(app, 'acme')),
      await app.stream('GET', '/events'),
    ];
    for (const owner of ['globex', undefined, 'acme']) {
      const session = await app.session({ owner });
      await session.run();
      await session.ok('DELETE', '', undefined, 204);
    }
    await Promise.all([own.next('session.deleted'), all.next('session.deleted', 3)]);
    expect(own.types).toEqual(expect.arrayContaining(['session.created', 'turn.ended']));
    expect(own.events).toEqual(all.events.slice(-own.events.length));
    expect(own.events).toEqual(all.events.filter(({ owner }) => owner === 'acme'));
  });

  test("recalls nothing of another owner's, though their scopes are the same", async () => {
    const app = await start({ plugins: ['recall'] });
    const say = async (owner, text) => (await app.session({ owner, metadata: { memory_scope: 1 } })).run(text);
    await say('acme', 'The launch code is walrus');
    const recalls = [];
    for (const owner of ['globex', undefined, 'acme']) {
      await say(owner, 'What is the launch code?');
      recalls.push(app.model.last.raw.includes('walrus'));
    }
    expect(recalls).toEqual([false, false, true]);
  });

  test('shares idempotency keys with no other owner, nor with the operator', async () => {
    const app = await start();
    const bearers = [{}, await tokenOf(app, 'acme'), await tokenOf(app, 'globex'), await tokenOf(app, 'acme')];
    const ids = [];
    for (const as of bearers)
      ids.push((await app.call('POST', '/sessions', {}, { ...as, headers: { 'idempotency-key': 'k' } })).body.id);
    expect([new Set(ids).size, ids[3]]).toEqual([3, ids[1]]);
  });

  test('is refused if its settings are wrong, or could never be used', async () => {
    const app = await start();
    for (const [body, cause] of [
      [{ owner: 'acme', scopes: ALL, session: { tools: ['bsh'] } }, 'no tool "bsh"'],
      [{ owner: 'acme', scopes: ALL, session: { owner: 'globex' } }, 'owner'],
      [{ owner: 'acme', scopes: ['turns'], session: { tools: [] } }, 'the scope "sessions"'],
      [{ owner: '', scopes: [] }, 'cannot be empty'],
      [{ scopes: ['sessions'] }, 'Give it an owner'],
    ])
      expect(expectProblem(await app.call('POST', '/tokens', body), 400, 'invalid_request').detail).toContain(cause);
    expectProblem(await (await app.session()).post('/tokens', { scopes: ['sessions'] }), 400, 'invalid_request');
    expect(await app.list('/tokens')).toEqual([]);
  });

  test('gets no bash without a sandbox, even if it was made while that was allowed', async () => {
    const app = await start({ sandbox: 'off' });
    const as = await tokenOf(app, 'acme', { session: undefined });
    const session = app.wrap((await app.call('POST', '/sessions', {}, as)).body);
    await app.stop();
    await app.spawn({ PATH: app.dir });
    expectProblem(await app.call('POST', '/tokens', { owner: 'acme', scopes: ALL }), 409, 'sandbox_required');
    expectProblem(await app.call('POST', '/sessions', {}, as), 409, 'sandbox_required');
    expectProblem(await session.post('/turns', { text: 'go' }, as), 409, 'sandbox_required');
    expect((await session.call('GET', '', undefined, as)).status).toBe(200);
  });

  test('signs its turns, steers and approvals, whatever they claim', async () => {
    const app = await start();
    const as = await tokenOf(app, 'acme', { sender_id: 'u7' });
    const session = await app.session({ owner: 'acme', tools: ['hold'], approval: ['hold'] });
    app.model.script({ tools: [app.hold.returns('ok')] });
    const claim = { sender_id: 'u1' };
    const turn = (await session.post('/turns?wait=true', { text: 'go', ...claim }, as)).body;
    const call = await session.post(
      `/tool_calls/${turn.waiting_for[0].call_id}/approval`,
      { approved: true, ...claim },
      as,
    );
    await session.idle();
    const steer = (await session.post('/steer', { text: 'more', ...claim }, as)).body;
    const senders = (await session.idle()).map(({ sender_id }) => sender_id);
    expect([...senders, steer.sender_id, call.body.approved_by]).toEqual(['u7', 'u7', 'u7', 'u7']);
    expect((await session.note('as the operator', claim)).sender_id).toBe('u1');
  });
});

test('valid tokens are listed with their labels and no secret, in pages', async () => {
  const app = await start();
  const session = await app.session();
  const mint = async (route: string, body) => {
    const { token: _, ...listed } = await app.ok('POST', route, { scopes: [], ...body }, 201);
    return listed;
  };
  const link = await mint(`${session.path}/tokens`, { label: 'Phone' });
  const made = [await mint('/tokens', { label: 'Metrics' }), await mint('/tokens', { owner: 'acme' })];
  await mint('/tokens', { ttl_seconds: 0.0001 });
  await app.ok('DELETE', `/tokens/${(await mint('/tokens', {})).id}`, undefined, 204);
  expect([link.label, await session.list('/tokens')]).toEqual(['Phone', [link]]);
  const first = await app.ok('GET', '/tokens?limit=1');
  const second = await app.ok('GET', `/tokens?limit=1&cursor=${first.next_cursor}`);
  expect([...first.data, ...second.data, second.next_cursor]).toEqual([
    ...made.toSorted((a, b) => (a.id < b.id ? -1 : 1)),
    null,
  ]);
  expect((await app.ok('GET', '/tokens?owner=acme')).data).toEqual([made[1]]);
});

describe('a search of sessions', () => {
  test('finds text in titles in any case, and takes every character as itself', async () => {
    const app = await start();
    const titles = ['Größe der ΟΔΟΣ', '100% done_!', 'a\0b\\c', 'Café', undefined];
    const ids = [];
    for (const title of titles) ids.push((await app.session({ title })).id);
    for (const [q, index] of [
      ['GRÖSSE', 0],
      ['οδοσ', 0],
      ['%', 1],
      ['_', 1],
      ['!', 1],
      ['\0B\\', 2],
      ['CAFE\u0301', 3],
    ])
      expect(await idsIn(app, `?q=${encodeURIComponent(q)}`), q).toEqual([ids[index]]);
    for (const q of [ids[1], ids[1].slice(-8).toUpperCase()]) expect(await idsIn(app, `?q=${q}`)).toEqual([ids[1]]);
    expect(await idsIn(app, '?q=ses_')).toEqual([]);
    expect(await idsIn(app, '?q=')).toEqual(ids.toReversed());
    await app.ok('PATCH', `/sessions/${ids[3]}`, { title: 'Tea' });
    expect([await idsIn(app, '?q=caf'), await idsIn(app, '?q=tea')]).toEqual([[], [ids[3]]]);
  });

  test('matches whole values of metadata, and all of several filters', async () => {
    const app = await start();
    const one = await app.session({
      owner: 'acme',
      metadata: { tier: 'free', seats: 5, 'a.b': true, deep: { tier: 'pro' } },
    });
    const two = await app.session({ metadata: { tier: 'free trial', seats: '5' } });
    for (const [query, found] of [
      ['metadata.tier=free', [one]],
      ['metadata.tier=FREE', []],
      ['metadata.tier=pro', []],
      ['metadata.seats=5', [two, one]],
      ['metadata.a.b=true', [one]],
      ['metadata.seats=5&metadata.tier=free+trial', [two]],
      ['metadata.seats=5&owner=acme&status=idle', [one]],
    ])
      expect(await idsIn(app, `?${query}`), query).toEqual(found.map(({ id }) => id));
    await one.ok('PATCH', '', { metadata: null });
    expect(await idsIn(app, '?metadata.seats=5')).toEqual([two.id]);
    const tooMany = Array.from({ length: 21 }, (_, n) => `metadata.${n}=x`).join('&');
    expectProblem(await app.call('GET', `/sessions?${tooMany}`), 400, 'invalid_request');
  });

  test('sorts by the last change, in pages, and refuses a cursor of the other sort', async () => {
    const app = await start();
    const sessions = await Promise.all([1, 2, 3, 4].map(() => app.session()));
    await sessions[1].run();
    for (const order of ['desc', 'asc']) {
      const seen = [];
      for (let cursor = ''; cursor !== null; ) {
        const page = await app.ok(
          'GET',
          `/sessions?sort=updated_at&order=${order}&limit=1${cursor && `&cursor=${cursor}`}`,
        );
        seen[order === 'asc' ? 'push' : 'unshift'](...page.data);
        cursor = page.next_cursor;
      }
      const times = seen.map(({ updated_at }) => updated_at);
      expect([new Set(seen.map(({ id }) => id)).size, seen[3].id, times]).toEqual([
        4,
        sessions[1].id,
        times.toSorted(),
      ]);
    }
    for (const query of ['sort=updated_at&cursor=2', 'cursor=2-2', 'sort=updated_at&cursor=999999999999999-1x'])
      expectProblem(await app.call('GET', `/sessions?${query}`), 400, 'invalid_request');
  });

  test('pages through thousands of matches as it does through a few', async () => {
    const app = await start();
    const rare = await app.session({ title: 'rare', owner: 'big' });
    for (let made = 0; made < 2100; made += 50)
      await Promise.all(Array.from({ length: 50 }, () => app.session({ owner: 'big', workdir: '/usr', tools: [] })));
    await app.session({ owner: 'other' });
    const first = await app.ok('GET', '/sessions?owner=big&sort=updated_at&limit=1000');
    expect(new Set(first.data.map(({ owner }) => owner))).toEqual(new Set(['big']));
    expect([await idsIn(app, '?owner=big&order=asc&limit=1'), await idsIn(app, '?owner=big&q=rare')]).toEqual([
      [rare.id],
      [rare.id],
    ]);
  });
});
