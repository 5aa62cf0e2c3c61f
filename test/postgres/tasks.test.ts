import { expect, test } from 'vitest';
import { ASK, endOf, Family, markerTexts, resultTexts, statuses } from '../agent/tasks/family.ts';
import { expectProblem } from '../support/harness.ts';
import { canary } from '../support/tools.ts';
import { Cluster, eventually } from './cluster.ts';

/** A root on `owner` whose child waits for a client's result. `there` reaches the two through the other node. */
async function waitingFamily() {
  const cluster = await Cluster.create({ MIDTURN_SHUTDOWN_GRACE_MS: '600000' });
  const { owner, other, session, via } = await cluster.pair({ client_tools: [ASK] });
  const there = new Family(other, via);
  const here = new Family(owner, session);
  return { cluster, owner, other, here, there, ...(await here.waiting()) };
}

test("another node takes a child's requests to its root's node, and deletes the two", async () => {
  const { owner, here, there, turn, call } = await waitingFamily();
  const stream = await there.child(1).events();
  await there.child(1).note('direct');
  await there.root.note('relayed');
  expect((await there.child(1).get()).node).toBe(owner.id);
  await there.answer(call);
  expect([endOf(await there.root.ended(turn)), markerTexts(here.last('A'))]).toEqual([
    'completed answered',
    ['direct', 'relayed'],
  ]);
  expect((await stream.next('turn.ended')).turn.output).toBe('A is done');
  expectProblem(await there.child(1).post('/steer', { text: 'late' }), 409, 'no_active_turn');
  expect((await there.child(1).get()).node).toBeNull();
  await there.root.ok('DELETE', '', undefined, 204);
  for (const family of [here, there]) expectProblem(await family.child(1).call('GET', '/events'), 404, 'not_found');
});

test.for(['stop', 'kill'])('a root and its child go on together on another node after a %s', async (how) => {
  const { cluster, owner, other, here, there, turn, call } = await waitingFamily();
  const [text, stream] = [canary(), await there.child(1).events()];
  const steer = await here.root.note(text, { persist: how === 'kill' });
  await owner[how]();
  const nodes = async () => [(await there.root.get()).node, (await there.child(1).get()).node];
  await eventually(nodes).toEqual([other.id, other.id]);
  await there.answer(call);
  expect(endOf(await there.root.ended(turn))).toBe('completed answered');
  expect([here.requests('A').map(markerTexts), resultTexts(here.last('go'))]).toEqual([[[], [text]], ['A is done']]);
  expect(statuses((await there.root.settled(steer)).relays)).toEqual(['delivered']);
  expect((await stream.next('turn.ended')).turn.output).toBe('A is done');
  expect(cluster.written(text)).toEqual(how === 'kill' ? [text] : []);
  await eventually(nodes).toEqual([null, null]);
});
