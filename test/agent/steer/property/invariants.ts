// What must be true when a sequence has been played. Each check gets the ledger, and the receipts and turns as listed.
import assert from 'node:assert/strict';
import { assertExtends, markersOf, textOf } from '../../../support/prompt.ts';
import { wordsIn } from './exchange.ts';

const SETTLING = ['steer.delivered', 'steer.promoted', 'steer.dropped', 'steer.retracted'];

const idsOf = (items) => items.map(({ id }) => id);
const byId = (items, id) => items.find((item) => item.id === id);
const stepsOf = (ledger) => ledger.exchanges.filter(({ isSummary }) => !isSummary);
const holds = (exchange, steer) => exchange.words.includes(steer.word);
const inHistory = (receipt) => receipt.status === 'promoted' || receipt.via === 'message';

/** Each steer with its receipt. */
const pairs = ({ ledger, receipts }) => ledger.steers.map((steer) => [steer, byId(receipts, steer.id)]);

/** What becomes of a steer that was neither delivered nor retracted, by the reason that its turn ended for. */
function fatesOf(steer, turnReason: string | undefined): string[] {
  const neverPromoted = steer.pinned || steer.intent === 'stop';
  if (['answered', 'max_tokens', 'refused', 'no_answer'].includes(turnReason)) return [];
  if (turnReason === 'user') return ['interrupted'];
  if (turnReason !== 'shutdown' && turnReason !== 'server_restart') return [neverPromoted ? 'turn_ended' : 'promoted'];
  if (neverPromoted) return [turnReason, 'turn_ended'];
  return [steer.persist ? 'promoted' : turnReason];
}

/** With `in_tool_result`, a request that got no reply is extended inside its last result. */
export function assertGrows(sent, later): void {
  // Steers that were on their way as messages become markers if an instruction is delivered with them.
  const marked = markersOf(later);
  const isMarkedNow = ({ block }) => marked.some(({ text }) => text === block.text);
  const hasInstruction = marked.some(({ intent }) => intent === 'instruction');
  const kept = sent.parts.findLastIndex((part) => !(hasInstruction && isMarkedNow(part))) + 1;
  const earlier = { ...sent, parts: sent.parts.slice(0, kept) };
  const opened = ({ number, parts }) => ({
    number,
    parts: parts.flatMap(({ role, block, identity }) => {
      if (block.type !== 'tool_result') return [{ identity }];
      const { tool_use_id, is_error, content } = block;
      return [{ tool_use_id, is_error }, ...content].map((inner) => ({ identity: role + JSON.stringify(inner) }));
    }),
  });
  if (later.parts.length > earlier.parts.length) assertExtends(earlier, later);
  else assertExtends(opened(earlier), opened(later));
}

export const INVARIANTS = {
  'a paused turn does not call the model'({ ledger }) {
    assert.deepEqual(ledger.callsWhilePaused, []);
  },

  'no call starts under a pause or a steer that holds it back, and none runs twice or unannounced'({ ledger }) {
    const holders = new Set();
    const started = new Set();
    for (const { type, turn, steer, input } of ledger.events) {
      if (type === 'turn.paused') holders.add(turn.id);
      if (type === 'turn.resumed' || type === 'turn.ended') holders.delete(turn.id);
      if (type === 'steer.pending' && steer.intent !== 'note') holders.add(steer.id);
      if (SETTLING.includes(type)) holders.delete(steer.id);
      if (type !== 'tool.started') continue;
      assert.deepEqual([...holders], [], `The call ${input.call} started`);
      started.add(input.call);
    }
    for (const { call } of ledger.runs) assert.ok(started.delete(call), `The call ${call} ran`);
  },

  'a call that is run again was skipped in the same turn, and keeps its name'({ ledger }) {
    const first = new Map();
    for (const { message } of ledger.of('message.completed')) {
      for (const { id, name, input } of message.content.filter(({ input }) => input?.call)) {
        const earlier = first.get(input.call);
        first.set(input.call, { id, name, turn_id: message.turn_id });
        if (!earlier) continue;
        const { outcome } = ledger.of('tool.finished').find(({ call_id }) => call_id === earlier.id);
        assert.deepEqual([outcome, earlier.name, earlier.turn_id], ['skipped', name, message.turn_id]);
      }
    }
    assert.ok(ledger.of('tool.started').every(({ name }) => name !== 'run_skipped'));
  },

  'with tools, an instruction and every steer delivered with it is a marker'({ ledger }) {
    if (!ledger.exchanges.some(({ request }) => request?.body.tools?.length)) return;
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

  'every turn ends exactly once, as its last event, and the session stays usable'({ ledger, turns }) {
    assert.deepEqual(idsOf(ledger.of('turn.ended').map(({ turn }) => turn)).sort(), idsOf(turns).sort());
    for (const { id } of ledger.turns) assert.ok(byId(turns, id), 'An acknowledged turn is missing');
    for (const turn of turns) {
      assert.deepEqual(ledger.events.findLast((event) => event.$id && event.turn_id === turn.id).turn, turn);
      assert.notEqual(turn.reason, 'internal_error');
    }
    assert.equal(turns.at(-1).reason, 'answered');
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

  'a turn resumes paused if it has lost a steer, and loses just those whose words were only in memory'({ ledger }) {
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

  'every steer settles exactly once, and stays as it settled'({ ledger, receipts }) {
    assert.deepEqual(idsOf(receipts), idsOf(ledger.steers));
    for (const receipt of receipts) {
      const events = ledger.events.filter(({ type, steer }) => SETTLING.includes(type) && steer.id === receipt.id);
      const wordless = (steer) => ({ ...steer, text: null, content: null, persist: null });
      const settled = events.map(({ type, steer }) => [type, wordless(steer)]);
      assert.deepEqual(settled, [[`steer.${receipt.status}`, wordless(receipt)]]);
    }
  },

  'a receipt says delivered exactly when the model began to answer a request that held the steer'(played) {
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
      const last = ledger.exchanges.findLast(({ turnId }) => turnId === steer.turnId);
      const seen = answered.filter((each) => ledger.sawBegin(each) && !(crashed && each === last));
      assert.equal(seen.length, 0, `${steer.word} was answered, yet is ${receipt.status}`);
    }
  },

  'a steer that was not delivered has the fate that the end of its turn calls for'(played) {
    const { ledger, turns } = played;
    for (const [steer, receipt] of pairs(played)) {
      assert.equal(receipt.status === 'retracted', Boolean(steer.retracted));
      if (receipt.status === 'delivered' || steer.retracted) continue;
      const { reason } = byId(turns, steer.turnId) ?? {};
      const fate = receipt.reason ?? receipt.status;
      const fates = ledger.isLost(steer) ? ['server_restart', 'shutdown'] : fatesOf(steer, reason);
      assert.ok(fates.includes(fate), `${steer.word} is ${fate} after ${reason}`);
      if (fate !== 'promoted' || !byId(turns, receipt.promoted_turn_id).started_at) continue;
      const prompt = ledger.of('message.completed').find(({ turn_id }) => turn_id === receipt.promoted_turn_id);
      assert.ok(textOf(prompt.message.content).includes(steer.word), `${steer.word} is not its turn's prompt`);
    }
  },

  'a steer is in the next request of its turn and in all that follow, and a retracted one in none'({ ledger }) {
    for (const steer of ledger.steers) {
      const unsaid = [...steer.drafts, ...(steer.retracted ? [steer.word] : [])];
      assert.ok(
        !ledger.exchanges.slice(steer.changedAfter).some(({ words }) => unsaid.some((word) => words.includes(word))),
        `${unsaid} was sent`,
      );
      if (steer.retracted) continue;
      for (const exchange of ledger.exchanges.slice(steer.callsBefore, steer.forgottenAt?.from)) {
        if (exchange.turnId !== steer.turnId || exchange.isSummary) continue;
        const earlier = ledger.exchanges.slice(0, steer.callsBefore).filter(({ turnId }) => turnId === steer.turnId);
        const tooLate = earlier.some((each) => !each.isSummary && ledger.isLastReply(each));
        const refused = !steer.persist && ledger.wasRefused(steer.word, exchange);
        assert.ok(
          holds(exchange, steer) ||
            tooLate ||
            refused ||
            (ledger.isLost(steer) &&
              ledger.restarts.some((at) => at >= steer.callsBefore && at <= ledger.exchanges.indexOf(exchange))),
          `Model call ${exchange.number} lacks ${steer.word}`,
        );
      }
    }
  },

  "a request holds each word once, and its turn's steers in the order of their receipts"({ ledger }) {
    for (const exchange of ledger.exchanges) {
      assert.deepEqual(exchange.words, [...new Set(exchange.words)]);
      const own = ledger.steers.filter((steer) => steer.turnId === exchange.turnId && holds(exchange, steer));
      const ordered = own.map(({ word }) => word);
      const sent = exchange.words.filter((word) => ordered.includes(word));
      assert.deepEqual(sent, ordered);
    }
  },

  'tools are forbidden in the last reply after a stop, and in no other step'({ ledger }) {
    for (const exchange of stepsOf(ledger).filter(({ request }) => request?.body.tools?.length)) {
      assert.equal(exchange.request.mayCallTools, !ledger.isLastReply(exchange));
    }
  },

  'within a turn each request extends the one before, but for compaction, refusals and forgetting'({ ledger }) {
    for (const [i, later] of ledger.exchanges.entries()) {
      const earlier = ledger.exchanges[i - 1];
      if (!earlier?.request || !later.request || earlier.turnId !== later.turnId) continue;
      // A turn that resumes has lost its additions, and a crash can undo the start of one that has called the model.
      if (ledger.restarts.includes(i)) continue;
      const forgot = ledger.steers.some(({ forgottenAt: at }) => at && at.from <= i && i <= at.by);
      if (!earlier.isSummary && !later.isSummary && !forgot && !earlier.refused)
        assertGrows(earlier.request, later.request);
    }
  },

  'what was new in a refused request is in no later one, save for persisted steers'({ ledger }) {
    const persisted = ledger.steers.filter(({ persist }) => persist).map(({ word }) => word);
    for (const [i, { refused, cancelled, words }] of ledger.exchanges.entries()) {
      if (!refused || cancelled || ledger.crashes.some((at) => at > i)) continue;
      const isIn = (exchanges, word) => exchanges.some((each) => each.words.includes(word));
      for (const word of words.filter((word) => !persisted.includes(word) && !word.startsWith('<system')))
        assert.ok(isIn(ledger.exchanges.slice(0, i), word) || !isIn(ledger.exchanges.slice(i + 1), word), word);
    }
  },

  'later turns see a delivered marker only while it is persisted, and never a dropped steer'(played) {
    const { ledger } = played;
    for (const [steer, receipt] of pairs(played).filter(([, receipt]) => !inHistory(receipt))) {
      const { forgottenAt } = steer;
      for (const [i, exchange] of ledger.exchanges.entries()) {
        if (i < steer.callsBefore || exchange.isSummary || exchange.turnId === steer.turnId) continue;
        // A crash can undo a promotion whose turn has already called the model.
        if (!byId(played.turns, exchange.turnId)) continue;
        const forgotten = forgottenAt && i >= forgottenAt.from;
        if (forgotten && (i < forgottenAt.by || exchange.turnId === forgottenAt.turnId)) continue;
        const stands = steer.persist && receipt.status === 'delivered' && !forgotten;
        assert.equal(holds(exchange, steer), stands, `${steer.word} in model call ${exchange.number}`);
      }
    }
  },

  "a turn's prompt and additions are in each of its requests, and its additions in no other"({ ledger }) {
    for (const { id, prompt, additions } of ledger.turns) {
      for (const { turnId, isSummary, words, number } of ledger.exchanges) {
        const own = turnId === id && !isSummary;
        const refused = (word: string) => own && ledger.wasRefused(word, { number });
        if (own && prompt && !refused(prompt))
          assert.ok(words.includes(prompt), `Model call ${number} lacks ${prompt}`);
        for (const word of additions)
          if (!refused(word)) assert.equal(words.includes(word), own, `${word} in model call ${number}`);
      }
    }
  },

  'the history holds the steers that became messages, once, and no other'(played) {
    const { ledger, turns } = played;
    const texts = ledger.of('message.completed').map(({ message }) => textOf(message.content));
    const stored = wordsIn(texts.join()).filter((word) => !word.startsWith('<prompt'));
    const ran = ({ promoted_turn_id: id }) => !id || byId(turns, id).started_at;
    const expected = pairs(played).flatMap(([{ word }, receipt]) => (inHistory(receipt) && ran(receipt) ? [word] : []));
    assert.deepEqual(stored.sort(), expected.sort());
  },

  'no ephemeral text is on disk'(played) {
    const { ledger } = played;
    const ephemeral = pairs(played).flatMap(([steer, receipt]) => {
      const kept = steer.persist && !steer.forgottenAt;
      assert.equal(receipt.text, kept ? steer.word : null);
      return [...(steer.persist ? [] : steer.drafts), ...(kept || inHistory(receipt) ? [] : [steer.word])];
    });
    for (const word of [...ephemeral, ...ledger.turns.flatMap(({ additions }) => additions), '<OUT-OF-BAND>']) {
      assert.ok(!ledger.wordsOnDisk.has(word), `${word} is on disk`);
    }
  },
};
