// What must be true of turns, of the event stream and of what a refused request leaves behind.
import assert from 'node:assert/strict';
import { story } from '../../sessions/events/story.ts';
import { tracesIn } from '../words.ts';
import { byId, idsOf, ifPredictable, SETTLING } from './played.ts';

export const TURN_INVARIANTS = {
  'every acknowledged turn ends exactly once, no other exists, and the session stays usable'(played) {
    const { ledger, session, turns, receipts, replay } = played;
    const known = [...idsOf(ledger.turns), ...receipts.flatMap(({ promoted_turn_id }) => promoted_turn_id ?? [])];
    assert.deepEqual(idsOf(turns).sort(), [...new Set(known)].sort());
    const endings = replay.filter(({ type }) => type === 'turn.ended').map(({ turn }) => turn);
    assert.deepEqual(idsOf(endings).sort(), idsOf(turns).sort());
    for (const turn of turns) assert.deepEqual(byId(endings, turn.id), turn);
    assert.deepEqual([session.status, turns.at(-1).reason], ['idle', 'answered']);
  },

  "no event has a turn's id after that turn has ended"({ ledger }) {
    const ended = new Set();
    for (const { type, turn_id } of ledger.events) {
      assert.ok(!ended.has(turn_id), `${type} came after the end of its turn`);
      if (type === 'turn.ended') ended.add(turn_id);
    }
  },

  'a turn fails only for a failed commit or the model, and none is wrongly taken for the victim of a restart'(played) {
    const { ledger, turns, commitsFail } = played;
    for (const { reason, error } of turns) {
      if (ledger.restarts.length === 0) assert.notEqual(reason, 'server_restart');
      const wasCutOften = error?.code === 'crash_loop' && ledger.restarts.length > 3;
      const lostItsStore = error?.code === 'storage_failed' && commitsFail;
      if (reason === 'internal_error') assert.ok(wasCutOften || lostItsStore, error.message);
    }
  },

  'turns run one at a time'({ ledger }) {
    let running: string | undefined;
    for (const { type, turn } of ledger.events) {
      if (type === 'turn.ended' && turn.id === running) running = undefined;
      if (type !== 'turn.started') continue;
      assert.equal(running, undefined);
      running = turn.id;
    }
  },

  'a paused turn does not call the model': ifPredictable(({ ledger }) => {
    assert.deepEqual(ledger.callsWhilePaused, []);
  }),

  'a turn resumes paused if it has lost a steer, and loses just those whose words were only in memory': ifPredictable(
    ({ ledger }) => {
      const held = new Map();
      for (const { type, steer, turn, lost_steers } of ledger.events) {
        if (type === 'steer.pending' && !steer.persist) held.set(steer.id, steer.turn_id);
        if (SETTLING.includes(type) && (steer.via === 'message' || steer.status === 'retracted')) held.delete(steer.id);
        if (type !== 'turn.recovered') continue;
        const expected = [...held].filter(([, turnId]) => turnId === turn.id).map(([id]) => id);
        assert.deepEqual(
          lost_steers.filter((id) => !byId(ledger.steers, id).forgottenAt),
          expected,
        );
        if (lost_steers.length > 0) assert.equal(turn.status, 'paused');
        held.clear();
      }
    },
  ),

  // A model call does not wait for its commit, so the one that the failure cuts short may have held the words.
  'a refused request leaves no words in an event, on disk or in a later turn'({ ledger }) {
    const places = {
      'on disk': [...ledger.wordsOnDisk],
      'in an event': tracesIn(JSON.stringify(ledger.events)),
      'in the last turn': tracesIn(ledger.received.at(-1).request.raw),
    };
    for (const { does, status, words } of ledger.refused) {
      const left = Object.keys(places).filter((place) => words.some((word) => places[place].includes(word)));
      assert.deepEqual(left, [], `The ${does} got ${status}, and left ${words} ${left.join(' and ')}`);
    }
  },

  'a viewer who resumes from its last id gets the same story as a replay'({ ledger, replay }) {
    assert.deepEqual(story(ledger.events), story(replay));
  },
};
