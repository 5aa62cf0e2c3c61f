import { expect, test, vi } from 'vitest';
import { ReplyReader } from '../../../src/providers/reply/reader.ts';
import { gate } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';

const total = ({ usage }) => Object.values(usage).reduce((sum, count) => sum + count);
const ended = ({ status, reason, steps }) => `${status} ${reason} ${steps}`;

test('the step that passes it is the last: its calls run, and steers and queued turns end with it', async () => {
  const app = await start();
  const session = await app.session();
  const { finish } = await session.busy();
  await session.start('queued');
  await session.ok('PATCH', '', { token_budget: total(await session.get()) });
  const steer = await session.note('too late', { max_wait_ms: 0 });
  await finish();
  expect((await session.idle()).map(ended)).toEqual(['completed token_budget 1', 'completed token_budget 0']);
  expect(await session.settled(steer)).toMatchObject({ status: 'dropped', reason: 'token_budget' });
  expect((await session.list('/tool_calls')).map(({ outcome }) => outcome)).toEqual(['ok']);
  expect([app.model.requests.length, (await session.list('/messages')).length]).toEqual([1, 3]);

  await app.restart();
  for (const [route, body] of [
    ['/turns', { text: 'more' }],
    ['/steer', { text: 'more' }],
    ['/compact', {}],
  ])
    expectProblem(await session.post(route, body), 409, 'budget_exhausted');
  await session.ok('PATCH', '', { token_budget: null });
  expect(ended(await session.run())).toBe('completed answered 1');
});

test('one token short of it, the turn goes on', async () => {
  const app = await start();
  const session = await app.session();
  const { finish } = await session.busy();
  await session.ok('PATCH', '', { token_budget: total(await session.get()) + 1 });
  expect(ended(await finish())).toBe('completed answered 2');
});

test('a steer that comes during the reply that passes it is dropped, and not made a turn', async () => {
  const app = await start();
  const session = await app.session({ token_budget: 1, max_steps: 1 });
  const [rest, events] = [gate(), await session.events()];
  app.model.script({ text: ['Half', rest] });
  await session.start();
  await events.next('text.delta');
  const steer = await session.note('and this');
  rest.open();
  expect((await session.settled(steer)).reason).toBe('token_budget');
  expect((await session.idle()).map(ended)).toEqual(['completed token_budget 1']);
});

test('a compaction that passes it with its last request is whole', async () => {
  const app = await start();
  const session = await app.session();
  await session.run();
  await session.ok('PATCH', '', { token_budget: total(await session.get()) + 1 });
  expect((await session.ok('POST', '/compact?wait=true')).reason).toBe('answered');
});

test.for(['/turns', '/compact'])('what a request to %s wrote before it was cut is counted', async (route) => {
  const app = await start();
  const session = await app.session({ token_budget: 20_000 });
  await session.run();
  app.model.script({ text: ['word '.repeat(20_000), gate()] });
  const spy = vi.spyOn(ReplyReader.prototype, 'take');
  await session.post(route, route === '/turns' ? { text: 'go' } : {});
  await expect.poll(() => spy.mock.contexts.at(-1)?.bytes, { timeout: 40_000 }).toBe(100_000);
  expect((await session.interrupt()).usage.output_tokens).toBeGreaterThan(12_000);
});

test('a fork gets what is left', async () => {
  const app = await start();
  const session = await app.session({ token_budget: 100_000 });
  await session.run();
  const fork = () => session.ok('POST', '/fork', {}, 201);
  expect((await fork()).token_budget).toBe(100_000 - total(await session.get()));
  await session.ok('PATCH', '', { token_budget: 1 });
  expectProblem(await app.wrap(await fork()).post('/turns', { text: 'go' }), 409, 'budget_exhausted');
});
