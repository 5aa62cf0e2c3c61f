// The changes that make later requests leave something out for good.
import { allBytes, sizeOf, sizeOfAll, tokensFor, tokensInText } from '../../content/size.ts';
import type { HistoryState, SummaryRow } from '../../db/schema.ts';
import { ALWAYS, isRefused, keptFrom } from '../../prompt/omissions.ts';
import { lastReply, type Window, withSummary } from '../../prompt/window.ts';
import { emit, updateHistory } from '../outputs.ts';
import { choiceOf, unsettledSteers, wordsOf } from '../selectors.ts';
import type { SessionState, TurnPrompt, TurnState } from '../state.ts';
import { dropThinking, unloadHistory } from './history.ts';
import { bytesPerToken } from './when-to-compact.ts';

/** The history as the turn's next request has it. */
export const historyFor = ({ counters }: SessionState, { attempts }: TurnState): HistoryState =>
  attempts.trial ? { ...counters.history, ...attempts.trial.history } : counters.history;

export function keepTrial(session: SessionState, turn: TurnState): void {
  const { trial } = turn.attempts;
  if (!trial) return;
  turn.attempts.trial = undefined;
  updateHistory(session, trial.history);
  if (trial.omits) emit(session, turn.row.id, { type: 'history.omitted', what: trial.omits });
  if (trial.summary && turn.prompt) applySummary(session, turn, turn.prompt, trial.summary);
}

/** Lets a summary replace the older messages, in requests alone. They stay in the store. */
export function applySummary(session: SessionState, turn: TurnState, prompt: TurnPrompt, summary: SummaryRow): void {
  const { window } = prompt;
  const { history } = session.counters;
  const through_message_id = window.messages.find(({ position }) => position === summary.through)?.id ?? '';
  Object.assign(window, withSummary(window, summary));
  window.notices = window.notices.filter(({ told_at }) => (told_at ?? 0) >= summary.last_reply);
  prompt.additions.cachedAt = null;

  const kept = sizeOfAll([window.task, ...window.messages].map((message) => message?.content ?? []));
  const tokens = tokensInText(summary.text, bytesPerToken(history)) + tokensFor(kept, bytesPerToken(history));
  updateHistory(session, { summarised: summary.through, tokens, bytes: allBytes(kept), cached_at: null });
  dropThinking(session);
  session.outputs.changes.push({ type: 'summary', row: summary });
  emit(session, turn.row.id, { type: 'history.compacted', through_message_id });
}

/** The refused ranges, with the messages up to `to` that the model has never answered. Undefined if there are none. */
export function withRefused(history: HistoryState, window: Window, to: number): HistoryState['refused'] {
  const ranges = history.refused ?? [];
  const last = ranges.at(-1);
  const from = Math.max(lastReply(window), history.answered ?? 0, last?.[1] ?? 0) + 1;
  if (from > to) return undefined;
  return last?.[1] === from - 1 ? ranges.with(-1, [last[0], to]) : [...ranges, [from, to]];
}

/** After the stop reason `refusal`, leaves out what was new in the request, save for persisted steers. */
export function omitRefused(session: SessionState, turn: TurnState, { window, additions }: TurnPrompt): void {
  const { history } = session.counters;
  for (const [id, { persist }] of turn.placed)
    if (!persist && (turn.steers.get(id)?.step ?? 0) > turn.row.steps) turn.placed.delete(id);
  if (turn.row.steps === 0) additions.context = [];
  const refused = withRefused(history, window, history.length);
  if (!refused) return;
  updateHistory(session, { refused });
  emit(session, turn.row.id, { type: 'history.omitted', what: 'refused_messages' });
  if (!isRefused(session.counters.history, history.summarised) || isRefused(history, history.summarised)) return;
  // The summary was written from what has been refused, so it is given up. The next is written without that.
  updateHistory(session, { summarised: 0, cached_at: null });
  dropThinking(session);
  unloadHistory(session);
}

/** A model that is known to take no images is sent none. The session remembers nothing of it, since that may change. */
export function reportOmittedImages(session: SessionState, turn: TurnState, { limits, window }: TurnPrompt): void {
  if (limits.images || turn.attempts.retries > 0) return;
  const isKnown = keptFrom(session.counters.history, choiceOf(session)).images === ALWAYS;
  const steers = unsettledSteers(turn).flatMap((row) => wordsOf(turn, row) ?? []);
  if (!isKnown && sizeOf([...(window.last?.content ?? []), ...steers]).images > 0)
    emit(session, turn.row.id, { type: 'history.omitted', what: 'images' });
}
