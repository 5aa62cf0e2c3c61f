// What must be true of a root and its children once they are at rest. All of it is told from what is stored.
import assert from 'node:assert/strict';
import { resumed } from '../../sessions/events/story.ts';
import { byId, idsOf, SETTLING } from './played.ts';

/** Reads back a session's turns, receipts and events. */
export async function readBack(one) {
  const [session, turns, receipts] = await Promise.all([one.get(), one.list('/turns'), one.list('/steers')]);
  return { id: one.id, session, turns, receipts, replay: await resumed(one, '0', session.last_event_id) };
}

const startsIn = (replay) => replay.filter(({ type }) => type === 'task.started');

export async function readChildren(app, replay) {
  const children = [];
  for (const { child_id } of startsIn(replay)) children.push(await readBack(app.wrap({ id: child_id })));
  return children;
}

/** Each of a root's events, with the ids of the children that it was waiting for just before. */
export function* withChildren(replay) {
  const byCall = new Map();
  for (const event of replay) {
    yield { event, atWork: [...byCall.values()] };
    const { type, call_id, child_id, outcome, job } = event;
    if (type === 'task.started') byCall.set(call_id, child_id);
    if (type === 'tool.finished' && outcome !== 'background') byCall.delete(call_id);
    if (type === 'job.ended') byCall.delete(job.call_id);
  }
}

export const CHILD_INVARIANTS = {
  "no task starts twice, and a child has one turn, which does not outlive its root's"({ turns, replay, children }) {
    const calls = startsIn(replay).map(({ call_id }) => call_id);
    assert.deepEqual(
      children.map(({ session }) => session.parent.call_id),
      [...new Set(calls)],
    );
    for (const child of children) {
      const { status, parent } = child.session;
      const endings = child.replay.filter(({ type }) => type === 'turn.ended');
      assert.deepEqual([status, child.turns.length, endings.length], ['idle', 1, 1]);
      assert.ok(
        child.turns[0].ended_at <= byId(turns, parent.turn_id).ended_at,
        `${child.id} outlived its root's turn`,
      );
    }
  },

  'every steer settles once in each session that it reached'(root) {
    for (const { receipts, replay } of [root, ...root.children]) {
      const settled = replay.filter(({ type }) => SETTLING.includes(type)).map(({ steer }) => steer);
      const fates = (steers) => steers.map(({ id, status }) => `${id} ${status}`).sort();
      assert.deepEqual(fates(settled), fates(receipts));
    }
  },

  "a root's receipt shows just its relays, one for a child, and each that was delivered is a marker"({
    receipts,
    children,
  }) {
    const relays = children.flatMap((child) => child.receipts).filter(({ relay_of }) => relay_of);
    for (const { id, intent, relays: shown } of receipts) {
      const own = relays.filter(({ relay_of }) => relay_of === id);
      assert.deepEqual(
        shown,
        own.map(({ session_id, status }) => ({ session_id, status })),
      );
      assert.equal(new Set(own.map(({ session_id }) => session_id)).size, own.length);
      for (const relay of own) assert.deepEqual([relay.intent, relay.persist], [intent, false]);
    }
    for (const { relay_of, status, via } of relays) {
      assert.ok(idsOf(receipts).includes(relay_of), 'A relay has no steer');
      assert.match(via ?? status, /^(marker|dropped|retracted)$/);
    }
  },

  'no two calls in a family have one id'(root) {
    const replies = [root, ...root.children].flatMap(({ replay }) => replay.flatMap(({ message }) => message ?? []));
    const ids = idsOf(replies.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_use'));
    assert.deepEqual(ids, [...new Set(ids)]);
  },
};
