// What must be true of steers: their receipts, and where their words may be stored.
import assert from 'node:assert/strict';
import { markersOf, textOf } from '../../support/prompt.ts';
import { wordsIn } from '../words.ts';
import { byId, holds, idsOf, ifPredictable, inHistory, pairs, SETTLING, stepsOf, wordsOf } from './played.ts';

/** What becomes of a steer that was neither delivered nor retracted, by the reason that its turn ended for. */
function fatesOf(steer, turnReason: string | undefined): string[] {
  const neverPromoted = steer.pinned || steer.intent === 'stop';
  if (['answered', 'max_tokens', 'refused', 'no_answer'].includes(turnReason)) return [];
  if (turnReason === 'user') return ['interrupted'];
  if (turnReason !== 'shutdown' && turnReason !== 'server_restart') return [neverPromoted ? 'turn_ended' : 'promoted'];
  if (neverPromoted) return [turnReason, 'turn_ended'];
  return [steer.persist ? 'promoted' : turnReason];
}

export const STEER_INVARIANTS = {
  'every acknowledged steer settles exactly once and stays as it settled, and no other has a receipt'(played) {
    const { ledger, receipts, replay } = played;
    const inOrder = (ids) => (played.isPredictable ? ids : ids.sort());
    assert.deepEqual(inOrder(idsOf(receipts)), inOrder(idsOf(ledger.steers)));
    for (const [{ retracted }, receipt] of pairs(played)) {
      const wordless = (steer) => ({ ...steer, text: null, content: null, persist: null });
      // Its loss is all that a delivered steer's receipt can gain.
      const lostLater = receipt.status === 'delivered' && ledger.isLost(receipt);
      if (lostLater) assert.match(receipt.reason, /^(server_restart|shutdown)$/);
      const asSettled = (steer) => wordless(lostLater ? { ...steer, reason: null } : steer);
      for (const events of [ledger.events, replay]) {
        const settling = events.filter(({ type, steer }) => SETTLING.includes(type) && steer.id === receipt.id);
        const settled = settling.map(({ type, steer }) => [type, asSettled(steer)]);
        assert.deepEqual(settled, [[`steer.${receipt.status}`, asSettled(receipt)]]);
      }
      assert.equal(receipt.status === 'retracted', Boolean(retracted));
      if (ledger.restarts.length === 0) assert.notEqual(receipt.reason, 'server_restart', 'A failed commit lost words');
    }
  },

  "a receipt has the `max_wait_ms` that was last acknowledged, or else its session's or its intent's"(played) {
    for (const [{ max_wait_ms, intent }, receipt] of pairs(played)) {
      const byDefault = played.session.steer_max_wait_ms ?? (['note', 'stop'].includes(intent) ? null : 0);
      assert.equal(receipt.max_wait_ms, max_wait_ms ?? byDefault);
    }
  },

  'a delivered steer reached the model'(played) {
    const answered = played.ledger.received.filter(({ request }) => request.answered).flatMap(({ words }) => words);
    for (const [steer] of pairs(played).filter(([, { status }]) => status === 'delivered')) {
      const reached = wordsOf(steer).some((word) => answered.includes(word));
      assert.ok(reached, `${steer.word} is in no request that was answered`);
    }
  },

  'a receipt says delivered exactly when the model began to answer a request that held the steer': ifPredictable(
    (played) => {
      const { ledger, turns } = played;
      for (const [steer, receipt] of pairs(played)) {
        const carriers = stepsOf(ledger).filter((each) => each.turnId === steer.turnId && holds(each, steer));
        const answered = carriers.filter(({ request }) => request?.answered);
        if (receipt.status === 'delivered') {
          assert.ok(answered.length, `${steer.word} is in no request that was answered`);
          const inMarker = ({ request }) => markersOf(request).some(({ text }) => text === steer.word);
          const via = receipt.via === 'marker' ? answered.some(inMarker) : !answered.every(inMarker);
          assert.ok(via, `${steer.word} did not go via ${receipt.via}`);
          continue;
        }
        // A crash can come between the start of the last answer and the commit of its receipts.
        const crashed = byId(turns, steer.turnId)?.reason === 'server_restart';
        const last = ledger.modelCalls.findLast(({ turnId }) => turnId === steer.turnId);
        const seen = answered.filter((each) => ledger.sawBegin(each) && !(crashed && each === last));
        assert.equal(seen.length, 0, `${steer.word} was answered, yet is ${receipt.status}`);
      }
    },
  ),

  'a steer that was not delivered has the fate that the end of its turn calls for': ifPredictable((played) => {
    const { ledger, turns } = played;
    for (const [steer, receipt] of pairs(played)) {
      if (receipt.status === 'delivered' || steer.retracted) continue;
      const { reason } = byId(turns, steer.turnId) ?? {};
      const fate = receipt.reason ?? receipt.status;
      const fates = ledger.isLost(steer) ? ['server_restart', 'shutdown'] : fatesOf(steer, reason);
      assert.ok(fates.includes(fate), `${steer.word} is ${fate} after ${reason}`);
      if (fate !== 'promoted' || !byId(turns, receipt.promoted_turn_id).started_at) continue;
      const prompt = ledger.of('message.completed').find(({ turn_id }) => turn_id === receipt.promoted_turn_id);
      assert.ok(textOf(prompt.message.content).includes(steer.word), `${steer.word} is not its turn's prompt`);
    }
  }),

  'with tools, an instruction and every steer delivered with it is a marker'({ ledger }) {
    if (!ledger.modelCalls.some(({ request }) => request?.body.tools?.length)) return;
    // Steers that are delivered together have their events one after another.
    const stored = ledger.events.filter(({ $id }) => $id);
    for (const [i, { type, steer }] of stored.entries()) {
      if (type !== 'steer.delivered' || steer.intent !== 'instruction') continue;
      const together = [
        steer,
        ...[stored[i - 1], stored[i + 1]].filter((event) => event?.type === type).map((event) => event.steer),
      ];
      for (const { via } of together) assert.equal(via, 'marker');
    }
  },

  'the history holds each prompt that ran and each steer that became a message, once, and nothing else'(played) {
    const { ledger, turns, messages } = played;
    const stored = wordsIn(messages.map(({ content }) => textOf(content)).join());
    const ran = (turnId) => Boolean(byId(turns, turnId).started_at);
    const prompts = ledger.turns.filter(({ id, prompt }) => prompt && ran(id)).map(({ prompt }) => prompt);
    const steers = pairs(played).filter(([, { via, promoted_turn_id: id }]) => (id ? ran(id) : via === 'message'));
    const standing = (steer) =>
      played.isPredictable ? steer.word : wordsOf(steer).find((word) => stored.includes(word));
    assert.deepEqual(stored.toSorted(), [...prompts, ...steers.map(([steer]) => standing(steer))].sort());
  },

  'no ephemeral text is on disk'(played) {
    const { wordsOnDisk, turns } = played.ledger;
    for (const word of [...turns.flatMap(({ additions }) => additions), '<OUT-OF-BAND>'])
      assert.ok(!wordsOnDisk.has(word), `${word} is on disk`);
    for (const [steer, receipt] of pairs(played).filter(([{ persist }]) => !persist)) {
      const stored = wordsOf(steer).filter((word) => wordsOnDisk.has(word));
      assert.equal(stored.length, Number(inHistory(receipt)), `Of ${wordsOf(steer)}, the disk has [${stored}]`);
      assert.equal(receipt.text, null);
    }
  },

  "only a steer's last words are kept, and a forgotten steer's are erased": ifPredictable((played) => {
    for (const [steer, receipt] of pairs(played)) {
      const isKept = steer.persist && !steer.forgottenAt;
      assert.equal(receipt.text, isKept ? steer.word : null);
      const erased = [...(steer.persist ? [] : steer.drafts), ...(isKept || inHistory(receipt) ? [] : [steer.word])];
      for (const word of erased) assert.ok(!played.ledger.wordsOnDisk.has(word), `${word} is on disk`);
    }
  }),
};
