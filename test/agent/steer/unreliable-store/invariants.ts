// What must be true when a sequence has been played, whichever commits failed. Each check gets the play, the words
// that are on disk, and the session's resources as they were read back.
import assert from 'node:assert/strict';
import { story } from '../../../sessions/events/story.ts';
import { textOf } from '../../../support/prompt.ts';
import { wordsIn } from './words.ts';

export const SETTLING = ['steer.delivered', 'steer.promoted', 'steer.dropped', 'steer.retracted'];

const idsOf = (items) => items.map(({ id }) => id).sort();
const byId = (items, id) => items.find((item) => item.id === id);
const inHistory = (receipt) => receipt.status === 'promoted' || receipt.via === 'message';

export const INVARIANTS = {
  'every acknowledged turn ends exactly once, no other exists, and the session stays usable'(played) {
    const { play, session, turns, receipts, replay } = played;
    const known = [...idsOf(play.turns), ...receipts.flatMap(({ promoted_turn_id }) => promoted_turn_id ?? [])];
    assert.deepEqual(idsOf(turns), [...new Set(known)].sort());
    const endings = replay.filter(({ type }) => type === 'turn.ended').map(({ turn }) => turn);
    assert.deepEqual(idsOf(endings), idsOf(turns));
    for (const turn of turns) assert.deepEqual(byId(endings, turn.id), turn);
    assert.deepEqual([session.status, turns.at(-1).reason], ['idle', 'answered']);
  },

  'a turn fails only for a failed commit or the model, and none is wrongly taken for the victim of a restart'({
    play,
    turns,
  }) {
    for (const { reason, error } of turns) {
      if (!play.restarts) assert.notEqual(reason, 'server_restart');
      const wasCutOften = error?.code === 'crash_loop' && play.restarts > 3;
      if (reason === 'internal_error' && !wasCutOften) assert.equal(error.code, 'storage_failed', error.message);
    }
  },

  'every acknowledged steer settles exactly once, and no other has a receipt'({ play, receipts, replay }) {
    assert.deepEqual(idsOf(receipts), idsOf(play.steers));
    for (const { id, status, reason } of receipts) {
      const settled = replay.filter(({ type, steer }) => SETTLING.includes(type) && steer.id === id);
      assert.deepEqual(
        settled.map(({ type }) => type),
        [`steer.${status}`],
      );
      assert.equal(status === 'retracted', Boolean(byId(play.steers, id).retracted));
      if (!play.restarts) assert.notEqual(reason, 'server_restart', "A failed commit lost a steer's words");
    }
  },

  // A model call does not wait for its commit, so the one that the failure cuts short may have held the words.
  'a refused request leaves no words in an event, on disk or in a later turn'({ play, onDisk }) {
    const places = {
      'on disk': [...onDisk],
      'in an event': wordsIn(JSON.stringify(play.events)),
      'in the last turn': wordsIn(play.requests.at(-1).raw),
    };
    for (const { does, status, words } of play.refused) {
      const left = Object.keys(places).filter((place) => words.some((word) => places[place].includes(word)));
      assert.deepEqual(left, [], `The ${does} got ${status}, and left ${words} ${left.join(' and ')}`);
    }
  },

  'a delivered steer reached the model'({ play, receipts }) {
    const answered = play.requests.filter(({ answered }) => answered).flatMap(({ raw }) => wordsIn(raw));
    for (const { id } of receipts.filter(({ status }) => status === 'delivered')) {
      const { words } = byId(play.steers, id);
      assert.ok(
        words.some((word) => answered.includes(word)),
        `${words} is in no request that was answered`,
      );
    }
  },

  'the history holds each prompt that ran and each steer that became a message, once'(played) {
    const { play, receipts, turns, messages } = played;
    const stored = wordsIn(messages.map(({ content }) => textOf(content)).join());
    const ran = (turnId) => Boolean(byId(turns, turnId).started_at);
    const times = (words) => stored.filter((word) => words.includes(word)).length;
    for (const { id, prompt } of play.turns) if (prompt) assert.equal(times([prompt]), Number(ran(id)), prompt);
    for (const { id, via, promoted_turn_id } of receipts) {
      const { words } = byId(play.steers, id);
      assert.equal(times(words), Number(promoted_turn_id ? ran(promoted_turn_id) : via === 'message'), `${words}`);
    }
  },

  'every tool_use has its result in the next message'({ messages }) {
    const blocks = (message, type) => message?.content.filter((block) => block.type === type) ?? [];
    for (const [i, message] of messages.entries()) {
      assert.deepEqual(
        blocks(messages[i + 1], 'tool_result').map(({ tool_use_id }) => tool_use_id),
        blocks(message, 'tool_use').map(({ id }) => id),
      );
    }
  },

  'no tool runs twice or before its start is committed, and none that ran is said to be skipped'({ play, replay }) {
    assert.deepEqual(idsOf(play.runs), [...new Set(idsOf(play.runs))]);
    for (const { id, wasCommitted } of play.runs) {
      assert.ok(wasCommitted, `${id} ran before its commit`);
      const finished = replay.filter(({ type, call_id }) => type === 'tool.finished' && call_id === id);
      assert.match(finished.map(({ outcome }) => outcome).join(), /^(ok|interrupted|background)$/);
    }
  },

  'a viewer who resumes from its last id gets the same story as a replay'({ play, replay }) {
    assert.deepEqual(story(play.events), story(replay));
  },

  'no ephemeral text is on disk'({ play, receipts, onDisk }) {
    for (const word of play.contexts) assert.ok(!onDisk.has(word), `${word} is on disk`);
    for (const { id, words } of play.steers.filter(({ persist }) => !persist)) {
      const stored = words.filter((word) => onDisk.has(word));
      assert.equal(stored.length, Number(inHistory(byId(receipts, id))), `Of ${words}, the disk has [${stored}]`);
    }
  },
};
