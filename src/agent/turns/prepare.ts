// Before its first request, a turn has its prompt checked by the plugins, loads its history and gathers its context.
import type { MessageRow, SteerRow } from '../../db/schema.ts';
import type { Report } from '../../effects/effect.ts';
import { digest, tenantOf } from '../../ids.ts';
import type { Gathered, Objection, PromptFacts } from '../../plugins/hooks.ts';
import { cutContext, type Kept, NOTES_SOURCE, type PlacedSteer, uncut } from '../../prompt/additions.ts';
import { hasForgery } from '../../prompt/markers/defang.ts';
import { systemPrompt } from '../../prompt/system.ts';
import { promptIn, type Window } from '../../prompt/window.ts';
import type { Block } from '../../protocol/content.ts';
import { isThinking, textOf } from '../../protocol/text.ts';
import { modelKey } from '../../providers/provider.ts';
import { checkpointTarget, workdirOf } from '../../workspace/workspace.ts';
import { toolDefinitions } from '../calls/runners.ts';
import { appendMessage, dropThinking } from '../model/history.ts';
import { beginActivity, emit, emitFailure, updateHistory, updateTurn } from '../outputs.ts';
import { choiceOf, hasFamily, originOf } from '../selectors.ts';
import type { SessionState, TurnState } from '../state.ts';
import { anchorPersisted } from '../steers/persisted.ts';
import { endTurn } from './end.ts';

/** Raise this number when a provider comes to send the same tools or system prompt in another form. */
const REQUEST_FORMAT = 2;

const promptFacts = (session: SessionState, { row }: TurnState, prompt: Block[]): PromptFacts => ({
  ...originOf(session.settings, row),
  user_message: textOf(prompt, '\n'),
  model: choiceOf(session).model,
  platform: row.input?.platform ?? null,
});

export function checkTurn(session: SessionState, turn: TurnState): void {
  const { session_id, id: turn_id, input } = turn.row;
  if (input?.bytes_on_disk) {
    const tenant = tenantOf(session.settings.owner, session_id);
    const effect = { type: 'load_prompt', tenant, session_id, turn_id, bytes: input.bytes_on_disk } as const;
    return beginActivity(session, turn, { type: 'preparing' }, effect);
  }
  if (!session.server.plugins.has('pre_turn')) return takeTurnCheck(session, turn, {});
  const facts = promptFacts(session, turn, input?.content ?? []);
  beginActivity(session, turn, { type: 'preparing' }, { type: 'check_turn', facts });
}

/** No input is saved while its content is on the disk alone, so a turn that was loaded meanwhile has yet to choose its model. */
export function takePrompt(session: SessionState, turn: TurnState, loaded: Report & { type: 'prompt_loaded' }): void {
  const { content, output_schema } = loaded;
  const input = turn.row.input && { ...turn.row.input, content, choice: choiceOf(session), bytes_on_disk: undefined };
  turn.activity = undefined;
  updateTurn(session, turn, { input, output_schema });
}

export function takeTurnCheck(session: SessionState, turn: TurnState, { blocked, failure }: Objection): void {
  const { id, input, output_schema } = turn.row;
  turn.activity = undefined;
  emitFailure(session, id, failure);
  if (blocked !== undefined)
    return endTurn(session, turn, {
      status: 'failed',
      reason: 'blocked',
      error: { code: 'blocked', message: blocked },
    });
  const { position } = appendMessage(session, {
    role: 'user',
    content: input?.content ?? [],
    turn_id: id,
    output_schema,
  });
  if (session.counters.history.checkpoints_after === undefined) updateHistory(session, { checkpoints_after: position });
  if (input?.promoted) anchorPersisted(session, id, position);
  updateTurn(session, turn, { prompt: position, input: input && { ...input, content: [] } });
}

const canWrite = ({ settings, server }: SessionState, { row }: TurnState): boolean =>
  settings.checkpoints &&
  !settings.parent &&
  row.kind === 'regular' &&
  settings.tools.flatMap((name) => server.toolbox.find(settings, name) ?? []).some((tool) => !tool.read_only);

export function loadHistory(session: SessionState, turn: TurnState): void {
  const { settings, counters, cache, server } = session;
  const workdir = { path: workdirOf(settings, server.settings), isManaged: settings.workdir === null };
  const needsNotes = settings.project_notes && !session.ephemeral.turns.get(turn.row.id)?.unloaded;
  const wanted = {
    tenant: tenantOf(settings.owner, settings.id),
    session_id: settings.id,
    choice: choiceOf(session),
    history: counters.history,
    hasJobs: counters.job_count > 0,
    hasFamily: hasFamily(session),
    cached: { ...cache },
    project: needsNotes ? { workdir, folders: server.settings } : undefined,
    capture: canWrite(session, turn)
      ? { target: checkpointTarget(settings, server.settings), turn: turn.row.id }
      : undefined,
  };
  beginActivity(session, turn, { type: 'preparing' }, { type: 'load_history', ...wanted });
}

export function takeHistory(session: SessionState, turn: TurnState, loaded: Report & { type: 'history_loaded' }): void {
  const { counters, server } = session;
  const { window, persistedSteers, limits } = loaded;
  const ephemeral = session.ephemeral.turns.get(turn.row.id);
  const kept = ephemeral?.unloaded?.additions;
  const notes = kept ? kept.notes : loaded.notes && { source: NOTES_SOURCE, text: loaded.notes.text };
  session.cache = { window, persistedSteers };

  checkFingerprint(session, notes?.text);
  if (notes && loaded.notes) reportContext(session, turn, { ...uncut(notes), truncated: loaded.notes.truncated });
  if (ephemeral?.system && !kept) dropThinking(session);

  const additions = {
    system: ephemeral?.system,
    prompt: turn.row.prompt,
    persisted: persistedSteers.filter(({ id, anchor }) => anchor !== null && !turn.placed.has(id)).map(asPlaced),
    ...(kept ?? { notes, context: [], replies: new Map(), cachedAt: counters.history.cached_at }),
  };
  turn.prompt = { window, additions, limits };
  if (ephemeral) ephemeral.unloaded = undefined;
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
  const own = session.ephemeral.turns.get(id)?.context;
  turn.activity = undefined;
  for (const failure of failures) emitFailure(session, id, failure);
  const kept = [...(own ? [uncut({ source: 'caller', text: own })] : []), ...cutContext(context)];
  for (const one of kept) {
    reportContext(session, turn, one);
    turn.prompt?.additions.context.push({ source: one.source, text: one.text });
  }
  // A resumed turn may have stored thinking that was signed over a prompt with no context.
  const { window, additions } = turn.prompt ?? {};
  const isSigned = ({ turn_id, content }: MessageRow) => turn_id === id && content.some(isThinking);
  if (turn.isResumed && additions?.context.length && window?.messages.some(isSigned)) dropThinking(session);
}

function reportContext(session: SessionState, { row }: TurnState, { source, text, characters, truncated }: Kept): void {
  emit(session, row.id, { type: 'context.added', source, characters, truncated });
  if (hasForgery([text], session.settings.marker_key)) emit(session, row.id, { type: 'marker.defanged', source });
}

function asPlaced({ position, intent, content, via, anchor }: SteerRow): PlacedSteer {
  return { position, intent, persist: true, content: content ?? [], via: via === 'marker' ? via : 'message', anchor };
}

/** Stored thinking is signed over the system prompt, the tools and the notes, and is refused if they have changed. */
function checkFingerprint(session: SessionState, notes: string | undefined): void {
  const { settings, counters } = session;
  const tools = toolDefinitions(session);
  const signed = [
    REQUEST_FORMAT,
    modelKey(choiceOf(session)),
    systemPrompt(settings),
    tools,
    counters.forget_count,
    notes,
  ];
  const fingerprint = digest(JSON.stringify(signed)).slice(0, 12);
  if (fingerprint === counters.history.fingerprint) return;
  updateHistory(session, { fingerprint });
  dropThinking(session);
}
