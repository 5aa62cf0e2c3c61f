import type { MessageRow } from '../../db/schema.ts';
import { isBlank, textOf, wholeCharacters } from '../../protocol/text.ts';
import { holdsForgery } from '../steer/forgery.ts';
import type { LiveTurn } from '../turn.ts';
import type { Window } from './history.ts';

const SOURCE_BUDGET = 10_000;
const TURN_BUDGET = 50_000;

export interface Context {
  source: string;
  text: string;
}

export interface Sender {
  platform: string | null;
  sender_id: string | null;
}

/** All that a queued turn need hold of its caller's context. It is copied, since a slice would keep the whole alive. */
export const usablePart = (context: string): string => structuredClone(context.slice(0, SOURCE_BUDGET + 1));

/** Gathers a turn's context, the caller's first and then the plugins', and cuts it to its budget. */
export async function gatherContext(
  turn: LiveTurn,
  window: Window,
  prompt: MessageRow,
  sender: Sender,
): Promise<Context[]> {
  const own = turn.session.unstored.turnAdditions.get(turn.row.id)?.context;
  const fromPlugins = await askPlugins(turn, window, prompt, sender);
  if (turn.ended) return [];
  let left = TURN_BUDGET;
  return [...(own ? [{ source: 'caller', text: own }] : []), ...fromPlugins].flatMap(({ source, text: whole }) => {
    const budget = Math.min(left, SOURCE_BUDGET);
    const truncated = whole.length > budget;
    const text = (truncated ? whole.slice(0, wholeCharacters(whole, budget)) : whole).toWellFormed();
    left -= text.length;
    turn.emit({ type: 'context.added', source, characters: text.length, truncated });
    if (holdsForgery([text], turn.session.row.marker_key)) turn.emit({ type: 'marker.defanged', source });
    return isBlank(text) ? [] : [{ source, text }];
  });
}

async function askPlugins(turn: LiveTurn, window: Window, prompt: MessageRow, sender: Sender): Promise<Context[]> {
  const { session } = turn;
  const { plugins } = session.runtime;
  if (!plugins.has('pre_llm_call') || turn.ended) return [];
  const facts = {
    session_id: session.row.id,
    turn_id: turn.row.id,
    user_message: textOf(prompt.content, '\n'),
    is_first_turn: !window.summary && window.messages.find((message) => message.turn_id !== null) === prompt,
    model: session.row.model,
    workdir: session.workdir,
    metadata: session.row.metadata,
    history: () => session.history.before(window, prompt.position),
    ...sender,
  };
  const { context, failures } = await plugins.gatherContext(facts, turn.signal);
  if (!turn.ended) for (const failure of failures) turn.emit({ type: 'plugin.failed', ...failure });
  return context;
}
