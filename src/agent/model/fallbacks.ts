// When a provider rejects a request for its content, the turn falls back on requests that have less in them. A fallback
// is stored only once the provider has answered it, so an error with another cause costs nothing.
import type { Size } from '../../content/size.ts';
import type { HistoryState } from '../../db/schema.ts';
import { digest } from '../../ids.ts';
import { ALWAYS, keptFrom } from '../../prompt/omissions.ts';
import type { Window } from '../../prompt/window.ts';
import { type Fault, modelKey } from '../../providers/provider.ts';
import { updateHistory } from '../outputs.ts';
import { choiceOf } from '../selectors.ts';
import type { Attempts, SessionState, Trial, TurnState } from '../state.ts';
import { keepTrial, withRefused } from './omissions.ts';
import { summaryEnd } from './when-to-compact.ts';

type Fallback =
  | `${'earlier' | 'all'}_${'thinking' | 'images'}`
  /** `compact_older` and `compact_all` are an ordinary compaction, which is kept whatever follows. */
  | 'compact_older'
  | 'compact_all'
  | 'summary'
  | 'unanswered_messages';

export type RejectionCause = NonNullable<Attempts['cause']>;

const FALLBACKS: Record<RejectionCause, Fallback[]> = {
  stale_thinking: ['earlier_thinking', 'summary'],
  thinking: ['all_thinking', 'summary'],
  bad_image: ['earlier_images', 'summary'],
  text_only: ['all_images', 'summary'],
  overflow: ['compact_older', 'compact_all', 'earlier_images'],
  unexplained: ['all_thinking', 'all_images', 'summary', 'unanswered_messages'],
  summary_rejected: ['unanswered_messages'],
};

/** Moves to the next fallback that would change the request, which was of this `size`. Returns false when none is left. */
export function fallBack(session: SessionState, turn: TurnState, cause: RejectionCause, size?: Size): boolean {
  const { attempts, prompt } = turn;
  // A new error shows that leaving out images has cured the last. Any other fallback may have caused it.
  const wasForImages = attempts.cause === 'bad_image' || attempts.cause === 'text_only';
  if (attempts.cause !== cause && wasForImages && attempts.trial?.omits === 'images') keepTrial(session, turn);
  attempts.cause = cause;
  attempts.trial = turn.compaction = undefined;
  if (attempts.summarise?.isTrial) attempts.summarise = undefined;
  for (const fallback of FALLBACKS[cause]) {
    if (!prompt || attempts.triedFallbacks.has(`${cause} ${fallback}`)) continue;
    attempts.triedFallbacks.add(`${cause} ${fallback}`);
    if (tryFallback(session, turn, prompt.window, fallback, size)) return true;
  }
  return false;
}

function tryFallback(session: SessionState, turn: TurnState, window: Window, fallback: Fallback, size?: Size): boolean {
  const { attempts } = turn;
  if (fallback === 'compact_older' || fallback === 'compact_all' || fallback === 'summary') {
    const through = summaryEnd(turn, window, fallback === 'compact_older' ? 'older' : 'all');
    attempts.summarise = through ? { through, isTrial: fallback === 'summary' } : undefined;
    return !!through;
  }
  const { history } = session.counters;
  if (fallback === 'unanswered_messages') {
    const refused = withRefused(history, window, (turn.row.prompt ?? history.length + 1) - 1);
    attempts.trial = refused && { omits: 'refused_messages', history: { refused } };
  } else if (fallback.endsWith('thinking') ? size?.thinking : size?.images)
    attempts.trial = omitting(session, turn, fallback);
  return !!attempts.trial;
}

function omitting(session: SessionState, turn: TurnState, fallback: Fallback): Trial {
  const [{ history }, choice] = [session.counters, choiceOf(session)];
  const { thinking, images } = keptFrom(history, choice);
  const omitted = {
    model: modelKey(choice),
    thinking: thinking === ALWAYS || fallback === 'all_thinking',
    images_from: images,
  };
  // Steers that are being sent as messages have no position yet.
  const next = history.length + 1 + [...turn.placed.values()].filter(({ anchor }) => anchor === null).length;
  if (fallback.endsWith('images')) omitted.images_from = fallback === 'all_images' ? ALWAYS : Math.max(images, next);
  // Thinking is signed over the images before it, so it goes with them.
  const fields: Partial<HistoryState> = { omitted, thinking_from: history.length + 1 };
  return { omits: fallback.endsWith('images') ? 'images' : 'thinking', history: fields };
}

/**
 * An error that names no cause may have nothing to do with the history, so it fails its turn. Fallbacks are tried only
 * if the next turn gets it too. Positions and ids differ from one request to the next, and are not compared.
 */
export function isRepeated(session: SessionState, { error }: Fault): boolean {
  const rejection = digest(`${error.code} ${error.message.replace(/[\w-]*\d[\w-]*/g, '').slice(0, 80)}`).slice(0, 12);
  if (session.counters.history.rejection === rejection) return true;
  updateHistory(session, { rejection });
  return false;
}
