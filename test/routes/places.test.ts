import { expect, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';

async function setUp() {
  const app = await start({ maxStreamsPerToken: 2, sandbox: 'off' });
  const session = await app.session();
  const mint = () => session.ok('POST', '/tokens', { scopes: ['turns', 'steer', 'files'] }, 201);
  const { token } = await mint();
  const statusOf = async (route: string) => (await session.call('GET', route, undefined, { token })).status;
  return { app, session, mint, token, statusOf };
}

test('a token with no place left is refused before its request has an effect, and can still steer', async () => {
  const { session, mint, token, statusOf } = await setUp();
  const { turn } = await session.busy();
  const [first] = [await session.events('', { token }), await session.events('', { token })];
  const accept = { accept: 'text/event-stream' };
  for (const [route, headers] of [
    ['/turns?wait=true'],
    ['/turns?stream=true'],
    ['/turns', accept],
    ['/steer?wait=true'],
  ])
    expectProblem(await session.post(route, { text: 'x' }, { token, headers }), 429, 'too_many_streams');
  expect([await session.list('/turns'), await session.list('/steers')]).toMatchObject([[{ id: turn.id }], []]);
  expect((await session.post('/steer', { text: 'x', intent: 'note' }, { token })).status).toBe(202);
  await session.events('', await mint());
  for (const _ of [1, 2, 3]) await session.events();
  first.close();
  await expect.poll(() => statusOf(`/turns/${turn.id}?wait=true&timeout=0.01`), { timeout: 30_000 }).toBe(200);
});

test('waits that come together get no more places than there are, and give them back', async () => {
  const { session, statusOf } = await setUp();
  const { turn, finish } = await session.busy();
  const statuses = [];
  const wait = async () => statuses.push(await statusOf(`/turns/${turn.id}?wait=true`));
  const waits = Array.from({ length: 10 }, wait);
  await expect.poll(() => statuses, { timeout: 30_000 }).toEqual(Array(8).fill(429));
  await Promise.all([finish(), ...waits]);
  await wait();
  expect(statuses.slice(8)).toEqual([200, 200, 200]);
});

test('a download keeps its place until it is read or cancelled', async () => {
  const { app, session, token, statusOf } = await setUp();
  session.write('large', Buffer.alloc(64 * 2 ** 20));
  session.write('small', 'a');
  const open = () => app.fetch('GET', `${session.path}/files/large`, undefined, { token });
  const [first, second] = [await open(), await open()];
  expect(await statusOf('/files/small')).toBe(429);
  await first.arrayBuffer();
  for (const _ of [1, 2, 3]) expect(await statusOf('/files/small')).toBe(200);
  await second.body.cancel();
});
