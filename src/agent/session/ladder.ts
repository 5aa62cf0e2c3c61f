// When a provider rejects a request for its content, the turn climbs a ladder of requests that have less in them.
// A rung is a trial, and is remembered only once the provider has answered, so an error with another cause costs nothing.
import type { Size } from '../../content/size.ts';
import type { HistoryState } from '../../db/schema.ts';
import { digest } from '../../ids.ts';
import { ALWAYS, keptFrom } from '../../prompt/omissions.ts';
import type { Window } from '../../prompt/window.ts';
import { type Fault, modelKey } from '../../providers/provider.ts';
import { summaryEnd } from '../turn/compaction.ts';
import type { Attempts, Trial, TurnState } from '../turn/state.ts';
import { keepTrial, withRefused } from './omit.ts';
import { choiceOf, type SessionState, updateHistory } from './state.ts';

type Rung =
  | `${'earlier' | 'all'}_${'thinking' | 'images'}`
  /** These two are an ordinary compaction, which is kept whatever follows. */
  | 'compact_older'
  | 'compact_all'
  | 'summary'
  | 'unanswered_messages';

export type Ladder = NonNullable<Attempts['ladder']>;

const LADDERS: Record<Ladder, Rung[]> = {
  stale_thinking: ['earlier_thinking', 'summary'],
  thinking: ['all_thinking', 'summary'],
  bad_image: ['earlier_images', 'summary'],
  text_only: ['all_images', 'summary'],
  overflow: ['compact_older', 'compact_all', 'earlier_images'],
  unexplained: ['all_thinking', 'all_images', 'summary', 'unanswered_messages'],
  summary_rejected: ['unanswered_messages'],
};

/** Moves to the next rung that would change the request, which was of this `size`. It gives false if there is none. */
export function climb(session: SessionState, turn: TurnState, ladder: Ladder, size?: Size): boolean {
  const { attempts, prompt } = turn;
  // A new complaint shows that leaving out images has cured the last. Any other rung may have caused it.
  const wasForImages = attempts.ladder === 'bad_image' || attempts.ladder === 'text_only';
  if (attempts.ladder !== ladder && wasForImages && attempts.trial?.omits === 'images') keepTrial(session, turn);
  attempts.ladder = ladder;
  attempts.trial = turn.compaction = undefined;
  if (attempts.summarise?.isTrial) attempts.summarise = undefined;
  for (const rung of LADDERS[ladder]) {
    if (!prompt || attempts.rungs.has(`${ladder} ${rung}`)) continue;
    attempts.rungs.add(`${ladder} ${rung}`);
    if (tryRung(session, turn, prompt.window, rung, size)) return true;
  }
  return false;
}

function tryRung(session: SessionState, turn: TurnState, window: Window, rung: Rung, size?: Size): boolean {
  const { attempts } = turn;
  if (rung === 'compact_older' || rung === 'compact_all' || rung === 'summary') {
    const through = summaryEnd(turn, window, rung === 'compact_older' ? 'older' : 'all');
    attempts.summarise = through ? { through, isTrial: rung === 'summary' } : undefined;
    return !!through;
  }
  const { history } = session.counters;
  if (rung === 'unanswered_messages') {
    const refused = withRefused(history, window, (turn.row.prompt ?? history.length + 1) - 1);
    attempts.trial = refused && { omits: 'refused_messages', history: { refused } };
  } else if (rung.endsWith('thinking') ? size?.thinking : size?.images) attempts.trial = omitting(session, turn, rung);
  return !!attempts.trial;
}

function omitting(session: SessionState, turn: TurnState, rung: Rung): Trial {
  const [{ history }, choice] = [session.counters, choiceOf(session)];
  const { thinking, images } = keptFrom(history, choice);
  const omitted = {
    model: modelKey(choice),
    thinking: thinking === ALWAYS || rung === 'all_thinking',
    images_from: images,
  };
  // Steers that are being sent as messages have no position yet.
  const next = history.length + 1 + [...turn.placed.values()].filter(({ anchor }) => anchor === null).length;
  if (rung.endsWith('images')) omitted.images_from = rung === 'all_images' ? ALWAYS : Math.max(images, next);
  // Thinking is signed over the images before it, so it goes with them.
  const fields: Partial<HistoryState> = { omitted, thinking_from: history.length + 1 };
  return { omits: rung.endsWith('images') ? 'images' : 'thinking', history: fields };
}

/**
 * An error that names no cause may have nothing to do with the history, so it fails its turn. It is climbed for only
 * if the next turn gets it too. Positions and ids differ from one request to the next, and are not compared.
 */
export function isRepeated(session: SessionState, { error }: Fault): boolean {
  const rejection = digest(`${error.code} ${error.message.replace(/[\w-]*\d[\w-]*/g, '').slice(0, 80)}`).slice(0, 12);
  if (session.counters.history.rejection === rejection) return true;
  updateHistory(session, { rejection });
  return false;
}
