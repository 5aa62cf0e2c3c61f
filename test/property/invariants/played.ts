// Reading a played sequence. Each invariant gets what `Play.run` returns: the ledger, and the session's resources and
// replay as they were read back.

export const SETTLING = ['steer.delivered', 'steer.promoted', 'steer.dropped', 'steer.retracted'];

/** An invariant that needs the ledger to have known the session's state at each request. See `CONDITIONS`. */
export const ifPredictable = (invariant) => (played) => played.isPredictable && invariant(played);

export const idsOf = (items) => items.map(({ id }) => id);
export const byId = (items, id) => items.find((item) => item.id === id);

/** Each steer with its receipt. */
export const pairs = ({ ledger, receipts }) => ledger.steers.map((steer) => [steer, byId(receipts, steer.id)]);

export const inHistory = (receipt) => receipt.status === 'promoted' || receipt.via === 'message';

/** When edits overlap, any of these may be the one that stands. */
export const wordsOf = ({ drafts, word }) => [...drafts, word];

export const holds = (modelCall, steer) => modelCall.words.includes(steer.word);

export const stepsOf = (ledger) => ledger.modelCalls.filter(({ isSummary }) => !isSummary);

export const callsOf = (messages) =>
  messages.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_use');
