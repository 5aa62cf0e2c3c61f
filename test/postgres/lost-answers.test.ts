// A write whose connection is lost is sent again, and takes effect once whatever became of the first try.
import { describe, expect, test } from 'vitest';
import { NO_USAGE } from '../../src/protocol/usage.ts';
import { prepare } from '../support/harness.ts';
import { query } from '../support/postgres.ts';
import { StoreSpy } from '../support/store.ts';
import { eventually } from './cluster.ts';
import { relayTo } from './relay.ts';

/** The message that holds a single statement, and the one that ends a longer transaction. */
const [SAVE, COMMIT] = [/save_listing/, /^Q.{4}commit\0$/s];

async function setUp() {
  const [app, spy] = [await prepare(), new StoreSpy()];
  const relay = await relayTo(Number(new URL(app.databaseUrl).port));
  await app.listen({ databaseUrl: relay.urlFor(app.databaseUrl), wrapStore: spy.wrap });
  const session = await app.session({ owner: 'team' });
  const ask = (text: string) => query(app.databaseUrl, text);
  const backends = (condition: string) =>
    ask(`select from pg_stat_activity where datname = current_database() and ${condition}`);
  return { store: spy.real, listing: spy.rows('listing')[0], relay, session, ask, backends };
}

describe('a commit that adds to a count is applied once', () => {
  const charge = { type: 'charge_owner', id: 'team', usage: { ...NO_USAGE, input_tokens: 7 }, cost: null };

  test('if only its answer was lost', async () => {
    const { store, relay } = await setUp();
    const [held, committed] = [relay.holdNext(COMMIT), store.commit([charge])];
    await (await held).deliver();
    (await held).cutClient();
    await committed;
    expect((await store.read.owner('team')).input_tokens).toBe(7);
  });

  test.for(['lands', 'is rolled back'])('if the first try is still under way, and then %s', async (fate) => {
    const { store, relay, backends } = await setUp();
    const [held, committed] = [relay.holdNext(COMMIT), store.commit([charge])];
    (await held).cutClient();
    await eventually(() => backends("wait_event_type = 'Lock'")).toHaveLength(1);
    if (fate === 'lands') await (await held).deliver();
    else relay.cut();
    await committed;
    expect((await store.read.owner('team')).input_tokens).toBe(7);
  });
});

test('a first try that arrives after later commits changes nothing', async () => {
  const { store, listing, relay, ask, backends } = await setUp();
  const give = (owner: string) => store.commit([{ type: 'listing', row: { ...listing, owner } }]);
  const [held, committed] = [relay.holdNext(SAVE), give('first')];
  (await held).cutClient();
  await committed;
  await give('second');
  await (await held).deliver();
  await eventually(() => backends("state <> 'idle' and pid <> pg_backend_pid()")).toEqual([]);
  expect(await ask('select owner from midturn.session_listings')).toEqual([{ owner: 'second' }]);
});

test('a commit that landed has succeeded, even if another node has claimed the session since', async () => {
  const { store, listing, relay, session, ask } = await setUp();
  const held = relay.holdNext(SAVE);
  const fence = { session_id: session.id, epoch: (await store.read.session(session.id)).counters.epoch };
  const committed = store.commit([{ type: 'listing', row: { ...listing, owner: 'new' } }], fence);
  await (await held).deliver();
  await eventually(() => ask('select owner from midturn.session_listings')).toEqual([{ owner: 'new' }]);
  await ask('update midturn.session_counters set epoch = epoch + 1');
  (await held).cutClient();
  await expect(committed).resolves.toBeUndefined();
});

test('a claim whose answer was lost raises the epoch once, so the node keeps what it has in memory', async () => {
  const { relay, session, ask } = await setUp();
  const epoch = async () => Number((await ask('select epoch from midturn.session_counters'))[0].epoch);
  const before = await epoch();
  const [held, turn] = [relay.holdNext(/"epoch" \+ 1/), session.run()];
  await (await held).deliver();
  await eventually(epoch).toBe(before + 1);
  (await held).cutClient();
  expect([(await turn).reason, await epoch()]).toEqual(['answered', before + 1]);
});
