import fs from 'node:fs';
import { expect, test, vi } from 'vitest';
import { loadPrices } from '../../../src/providers/prices.ts';
import { ReplyReader } from '../../../src/providers/reply/reader.ts';
import { delegate } from '../../support/delegate.ts';
import { gate } from '../../support/gate.ts';
import { prepare } from '../../support/harness.ts';
import { folder } from '../../tools/fixtures/host.ts';

const PRICES = { full: { input: 1, output: 10, cache_write: 100, cache_read: 1000 }, plain: { input: 1, output: 10 } };
const usage = { input_tokens: 1, output_tokens: 7, cache_creation_input_tokens: 3, cache_read_input_tokens: 4 };
const uncached = { ...usage, cache_creation_input_tokens: 0, cache_read_input_tokens: 0 };

async function setUp(model: string) {
  const app = await prepare();
  fs.writeFileSync(`${app.dir}/prices.json`, JSON.stringify(PRICES));
  await app.listen({ prices: `${app.dir}/prices.json` });
  app.model.fallback = { text: 'ok', usage };
  const session = await app.session({ model, owner: 'acme' });
  const totals = async () => [(await session.get()).cost, (await app.ok('GET', '/owners/acme')).cost];
  return { app, session, totals };
}

test('a reply has its model, usage and cost, which add up in its turn, session and owner', async () => {
  const { app, session, totals } = await setUp('full');
  expect(await totals()).toEqual([0, 0]);
  app.model.script({ tools: [app.hold.returns('x')], usage });
  expect((await session.run()).cost).toBe(0.008742);
  await session.run();
  expect(await totals()).toEqual([0.013113, 0.013113]);
  const messages = await session.list('/messages');
  expect(messages.slice(0, 2)).toMatchObject([
    { model: null, usage: null, cost: null },
    { model: 'full', usage, cost: 0.004371 },
  ]);
  expect((await session.event('message.completed', 2)).message).toEqual(messages[1]);
  const fork = app.wrap(await session.ok('POST', '/fork', {}, 201));
  expect([await fork.list('/messages'), (await fork.get()).cost]).toEqual([messages, 0]);
});

test.for(['unpriced', 'constructor', 'plain'])(
  'usage with no price makes each sum null for good: %s',
  async (model) => {
    const { session, totals } = await setUp(model);
    expect((await session.run()).cost).toBeNull();
    await session.ok('PATCH', '', { model: 'full' });
    expect((await session.run()).cost).toBe(0.004371);
    expect(await totals()).toEqual([null, null]);
  },
);

test('a price that is not needed may be missing, and a model that was never used does not count', async () => {
  const { app, session, totals } = await setUp('unpriced');
  expect((await session.get()).cost).toBeNull();
  await session.ok('PATCH', '', { model: 'plain' });
  app.model.script({ text: 'ok', usage: uncached });
  await session.run();
  expect(await totals()).toEqual([0.000071, 0.000071]);
});

test("children and compactions are in the root's cost, and in the owner's once", async () => {
  const { app, session, totals } = await setUp('full');
  delegate(app, { it: { text: 'Did it.' } });
  const turn = await session.run();
  const compaction = await session.ok('POST', '/compact?wait=true');
  const [child] = (await app.ok('GET', `/sessions?parent=${session.id}`)).data;
  const own = (await session.list('/messages')).reduce((sum, { cost }) => sum + cost, 0);
  expect(Math.min(child.cost, compaction.cost)).toBeGreaterThan(0);
  expect(turn.cost).toBeCloseTo(own + child.cost, 9);
  for (const total of await totals()) expect(total).toBeCloseTo(turn.cost + compaction.cost, 9);
});

test('a reply that is cut off by the deletion of its session is still paid for', async () => {
  const { app, session } = await setUp('full');
  app.model.script({ text: ['Half of it', gate()] });
  await session.start();
  await session.event('text.delta');
  await session.ok('DELETE', '', undefined, 204);
  const owner = await app.ok('GET', '/owners/acme');
  expect(Math.min(owner.cost, owner.usage.output_tokens)).toBeGreaterThan(0);
});

test('a summary that is cut off by a shutdown is still paid for', async () => {
  const { app, session, totals } = await setUp('full');
  await session.ok('PATCH', '', { on_restart: 'resume' });
  const before = (await session.run()).cost;
  const taken = vi.spyOn(ReplyReader.prototype, 'take');
  app.model.script({ text: ['Half of it', gate()] }, { before: gate() });
  await session.ok('POST', '/compact', undefined, 202);
  await vi.waitUntil(() => taken.mock.calls.some(([{ type }]) => type === 'begin'), 30_000);
  await app.restart();
  for (const total of await totals()) expect(total).toBeGreaterThan(before);
});

const load = (content) => loadPrices(`${folder({ 'prices.json': content })}/prices.json`);
const clean = JSON.stringify(PRICES, null, 2);

test.for([
  `\ufeff${clean.replaceAll('\n', '\r\n')}`,
  Buffer.from(`\ufeff${clean}`, 'utf16le'),
  `// From the price list\n${clean.replace(/\n}$/, ',\n}')}`,
])('a file as an editor saves it gives the same prices: %#', async (content) => {
  expect(Object.fromEntries(await load(content))).toEqual(PRICES);
});

test.for([
  ['{"m": {"input": "$3", "output": 1}}', /m\.input: give a number/],
  ['{"m": {"input": -1, "output": 1}}', /m\.input: a price cannot be negative/],
  ['{"m": {"input": 1, "output": 1, "cacheRead": 1}}', /cacheRead/],
  ['{"m": {"input": 1,5}}', /line 1, column/],
  ['[]', /an object of prices/],
])('a bad file is refused with its cause: %s', async ([content, cause]) => {
  await expect(load(content)).rejects.toThrow(cause);
});
