// What must be true of what the model is sent.
import assert from 'node:assert/strict';
import { assertExtends, markersOf } from '../../support/prompt.ts';
import { byId, holds, ifPredictable, inHistory, pairs, stepsOf } from './played.ts';

/** With `in_tool_result`, a request that got no reply is extended inside its last result. */
function assertGrows(sent, later): void {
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

export const REQUEST_INVARIANTS = {
  'within a turn each request extends the one before, but for compaction, refusals and forgetting'(played) {
    const { modelCalls, received, restarts, steers } = played.ledger;
    for (const [i, later] of received.entries()) {
      const earlier = received[i - 1];
      if (earlier?.turnId !== later.turnId || earlier.isSummary || later.isSummary || earlier.refused) continue;
      const [from, to] = [modelCalls.indexOf(earlier), modelCalls.indexOf(later)];
      // A turn that resumes has lost its additions, and a crash can undo the start of one that has called the model.
      if (restarts.some((at) => from < at && at <= to)) continue;
      if (played.commitsFail && earlier.turnStarts !== later.turnStarts) continue;
      if (steers.some(({ forgottenAt: at }) => at && at.from <= to && from < at.by)) continue;
      assertGrows(earlier.request, later.request);
    }
  },

  'a request holds each word once'({ ledger }) {
    for (const { words } of ledger.modelCalls) assert.deepEqual(words, [...new Set(words)]);
  },

  "a request holds its turn's steers in the order of their receipts": ifPredictable(({ ledger }) => {
    for (const modelCall of ledger.modelCalls) {
      const own = ledger.steers.filter((steer) => steer.turnId === modelCall.turnId && holds(modelCall, steer));
      const ordered = own.map(({ word }) => word);
      const sent = modelCall.words.filter((word) => ordered.includes(word));
      assert.deepEqual(sent, ordered);
    }
  }),

  'a steer is in the next request of its turn and in all that follow, and a retracted one in none': ifPredictable(
    ({ ledger }) => {
      for (const steer of ledger.steers) {
        const unsaid = [...steer.drafts, ...(steer.retracted ? [steer.word] : [])];
        assert.ok(
          !ledger.modelCalls.slice(steer.changedAfter).some(({ words }) => unsaid.some((word) => words.includes(word))),
          `${unsaid} was sent`,
        );
        if (steer.retracted) continue;
        for (const modelCall of ledger.modelCalls.slice(steer.callsBefore, steer.forgottenAt?.from)) {
          if (modelCall.turnId !== steer.turnId || modelCall.isSummary) continue;
          const earlier = ledger.modelCalls.slice(0, steer.callsBefore).filter(({ turnId }) => turnId === steer.turnId);
          const tooLate = earlier.some((each) => !each.isSummary && ledger.isLastReply(each));
          const refused = !steer.persist && ledger.wasRefused(steer.word, modelCall);
          assert.ok(
            holds(modelCall, steer) ||
              tooLate ||
              refused ||
              (ledger.isLost(steer) &&
                ledger.restarts.some((at) => at >= steer.callsBefore && at <= ledger.modelCalls.indexOf(modelCall))),
            `Model call ${modelCall.number} lacks ${steer.word}`,
          );
        }
      }
    },
  ),

  'tools are forbidden in the last reply after a stop, and in no other step': ifPredictable(({ ledger }) => {
    for (const modelCall of stepsOf(ledger).filter(({ request }) => request?.body.tools?.length)) {
      assert.equal(modelCall.request.mayCallTools, !ledger.isLastReply(modelCall));
    }
  }),

  'what was new in a refused request is in no later one, save for persisted steers': ifPredictable(({ ledger }) => {
    const persisted = ledger.steers.filter(({ persist }) => persist).map(({ word }) => word);
    for (const [i, { refused, cancelled, words }] of ledger.modelCalls.entries()) {
      if (!refused || cancelled || ledger.crashes.some((at) => at > i)) continue;
      const isIn = (modelCalls, word) => modelCalls.some((each) => each.words.includes(word));
      for (const word of words.filter((word) => !persisted.includes(word) && !word.startsWith('<system')))
        assert.ok(isIn(ledger.modelCalls.slice(0, i), word) || !isIn(ledger.modelCalls.slice(i + 1), word), word);
    }
  }),

  'later turns see a delivered marker only while it is persisted, and never a dropped steer': ifPredictable(
    (played) => {
      const { ledger } = played;
      for (const [steer, receipt] of pairs(played).filter(([, receipt]) => !inHistory(receipt))) {
        const { forgottenAt } = steer;
        for (const [i, modelCall] of ledger.modelCalls.entries()) {
          if (i < steer.callsBefore || modelCall.isSummary || modelCall.turnId === steer.turnId) continue;
          // A crash can undo a promotion whose turn has already called the model.
          if (!byId(played.turns, modelCall.turnId)) continue;
          const forgotten = forgottenAt && i >= forgottenAt.from;
          if (forgotten && (i < forgottenAt.by || modelCall.turnId === forgottenAt.turnId)) continue;
          const stands = steer.persist && receipt.status === 'delivered' && !forgotten;
          assert.equal(holds(modelCall, steer), stands, `${steer.word} in model call ${modelCall.number}`);
        }
      }
    },
  ),

  "a turn's prompt and additions are in each of its requests, and its additions in no other": ifPredictable(
    ({ ledger }) => {
      for (const { id, prompt, additions } of ledger.turns) {
        for (const { turnId, isSummary, words, number } of ledger.modelCalls) {
          const own = turnId === id && !isSummary;
          const refused = (word: string) => own && ledger.wasRefused(word, { number });
          if (own && prompt && !refused(prompt))
            assert.ok(words.includes(prompt), `Model call ${number} lacks ${prompt}`);
          for (const word of additions)
            if (!refused(word)) assert.equal(words.includes(word), own, `${word} in model call ${number}`);
        }
      }
    },
  ),
};
