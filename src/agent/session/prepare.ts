import type { MessageRow, SteerRow } from '../../db/schema.ts';
import type { Report } from '../../effects/effect.ts';
import type { Gathered } from '../../plugins/host.ts';
import type { PlacedSteer } from '../../prompt/additions.ts';
import { cutContext, uncut } from '../../prompt/context.ts';
import { hasForgery } from '../../prompt/markers/forgery.ts';
import { promptIn, type Window } from '../../prompt/window.ts';
import { isThinking } from '../../protocol/text.ts';
import { workdirOf } from '../../workspace/workspace.ts';
import type { TurnState } from '../turn/state.ts';
import { checkFingerprint, dropThinking } from './history.ts';
import { promptFacts } from './prompt.ts';
import { beginActivity, choiceOf, emit, emitFailure, type SessionState } from './state.ts';

// Before its first request in a process, a turn loads its history and then gathers its context.

export function loadHistory(session: SessionState, turn: TurnState): void {
  const { settings, counters, cache } = session;
  const wanted = {
    session_id: settings.id,
    choice: choiceOf(session),
    history: counters.history,
    hasJobs: counters.job_count > 0,
    cached: { ...cache },
  };
  beginActivity(session, turn, { type: 'preparing' }, { type: 'load_history', ...wanted });
}

export function takeHistory(session: SessionState, turn: TurnState, loaded: Report & { type: 'history_loaded' }): void {
  const { counters, server } = session;
  const { window, persistedSteers, limits } = loaded;
  const unstored = session.unstored.turns.get(turn.row.id);
  const kept = unstored?.unloaded?.additions;
  session.cache = { window, persistedSteers };

  checkFingerprint(session);
  if (unstored?.system && !kept) dropThinking(session);

  const additions = {
    system: unstored?.system,
    prompt: turn.row.prompt,
    persisted: persistedSteers.filter(({ id, anchor }) => anchor !== null && !turn.placed.has(id)).map(asPlaced),
    ...(kept ?? { context: [], replies: new Map(), cachedAt: counters.history.cached_at }),
  };
  turn.prompt = { window, additions, limits };
  if (unstored) unstored.unloaded = undefined;
  const message = promptIn(window, turn.row.prompt);
  if (kept) turn.activity = undefined;
  else if (message && server.plugins.has('pre_llm_call')) askPlugins(session, turn, window, message);
  else takeContext(session, turn, { context: [], failures: [] });
}

function askPlugins(session: SessionState, turn: TurnState, window: Window, prompt: MessageRow): void {
  const { settings, counters, server } = session;
  const recent = window.messages.filter(({ position }) => position < prompt.position);
  const facts = {
    ...promptFacts(session, turn, prompt.content),
    is_first_turn: prompt.position === 1 || (!window.summary && recent.every(({ turn_id }) => turn_id === null)),
    workdir: workdirOf(settings, server.settings),
    resumed: turn.isResumed ?? false,
  };
  const summarised = Math.min(counters.history.summarised, prompt.position - 1);
  beginActivity(session, turn, { type: 'preparing' }, { type: 'gather_context', facts, summarised, recent });
}

/** Adds the caller's context and then the plugins'. */
export function takeContext(session: SessionState, turn: TurnState, { context, failures }: Gathered): void {
  const { id } = turn.row;
  const own = session.unstored.turns.get(id)?.context;
  turn.activity = undefined;
  for (const failure of failures) emitFailure(session, id, failure);
  const kept = [...(own ? [uncut({ source: 'caller', text: own })] : []), ...cutContext(context)];
  for (const { source, text, characters, truncated } of kept) {
    emit(session, id, { type: 'context.added', source, characters, truncated });
    if (hasForgery([text], session.settings.marker_key)) emit(session, id, { type: 'marker.defanged', source });
    turn.prompt?.additions.context.push({ source, text });
  }
  // A resumed turn may have stored thinking that was signed over a prompt with no context.
  const { window, additions } = turn.prompt ?? {};
  const isSigned = ({ turn_id, content }: MessageRow) => turn_id === id && content.some(isThinking);
  if (turn.isResumed && additions?.context.length && window?.messages.some(isSigned)) dropThinking(session);
}

function asPlaced({ position, intent, content, via, anchor }: SteerRow): PlacedSteer {
  return { position, intent, persist: true, content: content ?? [], via: via ?? 'message', anchor };
}
