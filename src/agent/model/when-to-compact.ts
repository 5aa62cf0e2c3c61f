// When a turn compacts its history, and how much of it. These functions are pure.
import {
  allBytes,
  MAX_REQUEST_BYTES,
  sizeOf,
  TYPICAL_BYTES_PER_TOKEN,
  tokensFor,
  tokensInText,
} from '../../content/size.ts';
import type { HistoryState, MessageRow } from '../../db/schema.ts';
import { lastReply, type Window } from '../../prompt/window.ts';
import type { ModelLimits } from '../../providers/provider.ts';
import type { TurnPrompt, TurnState } from '../state.ts';

export const bytesPerToken = (history: HistoryState): number => history.bytes_per_token ?? TYPICAL_BYTES_PER_TOKEN;

/** The size of input at which to compact. */
export const compactionLimit = ({ window, learnedWindow }: ModelLimits, contextTokens: number | undefined): number =>
  Math.min(contextTokens ?? 0.8 * window, 0.8 * (learnedWindow ?? Number.POSITIVE_INFINITY));

/**
 * The last message that a summary would cover, or undefined if it would cover nothing new. A prompt with no reply
 * always stays as it is. `older` also spares the turn's last reply and its results, which the model has yet to read.
 */
export function summaryEnd({ row }: TurnState, window: Window, extent: 'older' | 'all'): number | undefined {
  const last = extent === 'all' ? (window.last?.position ?? 0) : Math.max(lastReply(window) - 1, row.prompt ?? 0);
  const through = last === row.prompt ? last - 1 : last;
  return through > (window.summary?.through ?? 0) ? through : undefined;
}

/** The last message to summarise before the next request, if any is. */
export function dueSummary(turn: TurnState, prompt: TurnPrompt, history: HistoryState, contextTokens?: number) {
  const { window, limits } = prompt;
  if (turn.attempts.summarise) return turn.attempts.summarise.through;
  if (turn.row.kind === 'compaction') return summaryEnd(turn, window, 'all');
  if (turn.skipsDueSummary || turn.attempts.trial?.summary) return undefined;
  if (turn.compaction) return turn.compaction.through;
  const limit = compactionLimit(limits, contextTokens);
  const [isLong, isHeavy] = [history.tokens >= limit, history.bytes >= MAX_REQUEST_BYTES];
  const through = (isLong || isHeavy) && summaryEnd(turn, window, 'older');
  if (!through) return undefined;
  // The prompt is repeated after a summary, and a new summary is seldom shorter than the last. Neither is freed.
  const covered = [window.task ?? [], window.messages]
    .flat()
    .filter(({ position }) => position <= through && position !== turn.row.prompt);
  const ratio = bytesPerToken(history);
  const least = Math.max(limit / 10, tokensInText(window.summary?.text ?? '', ratio));
  const freed = sizeOf([]);
  const isEnough = ({ content }: MessageRow) => {
    sizeOf(content, freed);
    return (isLong && tokensFor(freed, ratio) >= least) || (isHeavy && allBytes(freed) >= MAX_REQUEST_BYTES / 10);
  };
  return covered.some(isEnough) ? through : undefined;
}
