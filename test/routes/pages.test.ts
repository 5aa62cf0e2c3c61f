import { describe, expect, test } from 'vitest';
import { newest } from '../../src/protocol/pages.ts';
import { start } from '../support/harness.ts';

const LARGE = 'x'.repeat(600_000);

const times = async (count: number, act) => {
  for (let n = 0; n < count; n++) await act(n);
};

/** The number of items on each page, having checked that both orders give every item once. */
async function pageLengths(app, route: string, key = 'id') {
  const walk = async (order: string, cursor = '') => {
    const page = await app.ok('GET', `${route}?order=${order}${cursor && `&cursor=${cursor}`}`);
    const keys = page.data.map((item) => item[key]);
    return page.next_cursor ? [keys, ...(await walk(order, page.next_cursor))] : [keys];
  };
  const [forwards, backwards] = [await walk('asc'), await walk('desc')];
  expect(backwards.flat().reverse()).toEqual(forwards.flat());
  expect(new Set(forwards.flat()).size).toBe(forwards.flat().length);
  return forwards.map((page) => page.length);
}

describe('a page ends at two megabytes, and its cursor gives the rest:', () => {
  test('of messages, of which one that is larger has a page to itself', async () => {
    const app = await start();
    const session = await app.session();
    for (const text of ['a', LARGE.repeat(5), LARGE, LARGE, LARGE, LARGE, 'b', LARGE.repeat(5)])
      await session.ok('POST', '/messages', { text }, 201);
    expect(await pageLengths(app, `${session.path}/messages`)).toEqual([1, 1, 3, 2, 1]);
    expect(await session.get('/messages?limit=3&cursor=2')).toMatchObject({ data: { length: 3 }, next_cursor: '5' });
    expect(await session.get('/messages?limit=2&cursor=2')).toMatchObject({ data: { length: 2 }, next_cursor: '4' });
  });

  test('of sessions, counted in bytes and not in characters', async () => {
    const app = await start();
    await times(4, () => app.session({ metadata: { notes: 'é'.repeat(300_000) } }));
    expect(await pageLengths(app, '/sessions')).toEqual([3, 1]);
  });

  test('of turns, with their replies and the prompts that wait', async () => {
    const app = await start({ contextTokens: 10_000_000 });
    const session = await app.session();
    await times(4, async () => {
      app.model.script({ text: LARGE });
      await session.run();
    });
    await session.busy();
    await times(4, () => session.start(LARGE));
    expect(await pageLengths(app, `${session.path}/turns`)).toEqual([3, 4, 2]);
  });

  test('of calls, whose reply counts once', async () => {
    const app = await start();
    const session = await app.session();
    const reply = { tools: [app.hold.call({ output: 'ok', LARGE }), app.hold.returns('ok')] };
    app.model.script(reply, reply, reply, reply);
    await session.run();
    expect(await pageLengths(app, `${session.path}/tool_calls`, 'call_id')).toEqual([6, 2]);
  });

  test('of jobs', async () => {
    const app = await start();
    const session = await app.session({ background_jobs: true });
    const call = { name: 'bash', input: { command: `true #${LARGE}`, background: true } };
    app.model.script({ tools: [call, call, call, call] });
    await session.run();
    expect(await pageLengths(app, `${session.path}/jobs`)).toEqual([3, 1]);
  });

  test('of steers, whose words are only in memory', async () => {
    const app = await start({ maxSteerCharacters: 1_000_000, contextWindow: 10_000_000 });
    const session = await app.session();
    await session.busy();
    await times(4, () => session.note(LARGE));
    expect(await pageLengths(app, `${session.path}/steers`)).toEqual([3, 1]);
  });

  test('of tokens, with the settings that they carry', async () => {
    const app = await start();
    await times(4, () =>
      app.ok('POST', '/tokens', { owner: 'a', scopes: ['sessions'], session: { tools: [], instructions: LARGE } }, 201),
    );
    expect(await pageLengths(app, '/tokens')).toEqual([3, 1]);
  });
});

test('a history of many slices is loaded whole and in order', async () => {
  const app = await start();
  const session = await app.session();
  const texts = [...Array(4).fill('x'.repeat(300_000)), ...Array(600).fill('short')].map((text, n) => `${n} ${text}`);
  for (const text of texts) await session.ok('POST', '/messages', { text }, 201);
  await app.restart();
  await session.run('go');
  expect(app.model.last.last.map(({ text }) => text)).toEqual([...texts, 'go']);
});

test('the newest items of a list are gathered from as many pages as they take', async () => {
  const app = await start({ maxSteerCharacters: 2_000_000, contextWindow: 10_000_000 });
  const session = await app.session();
  await session.busy();
  const steers = [];
  await times(3, async () => steers.push(await session.note(LARGE.repeat(2))));
  const all = await newest(200, ({ cursor }) => session.get(`/steers?order=desc${cursor ? `&cursor=${cursor}` : ''}`));
  expect(all.map(({ id }) => id)).toEqual(steers.map(({ id }) => id).reverse());
});
