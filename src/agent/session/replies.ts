import { newId } from '../../ids.ts';
import type { Block } from '../../protocol/content.ts';
import { isThinking, textOf } from '../../protocol/text.ts';
import { type ModelEvent, transient } from '../../providers/provider.ts';
import { type Reply, ReplyReader } from '../../providers/reply.ts';
import type { Additions } from '../prompt/additions.ts';
import { withoutAdditions } from '../prompt/redact.ts';
import { render } from '../prompt/render.ts';
import { type Draft, hasPlacedStop, type TurnPrompt, type TurnState } from '../turn/state.ts';
import { planCalls } from './calls.ts';
import { appendMessage } from './history.ts';
import { jobOfCall, placeNotices } from './jobs.ts';
import { setPaused } from './queue.ts';
import { handleFault } from './retries.ts';
import { deliver, drain } from './slot.ts';
import {
  beginActivity,
  emit,
  endActivity,
  recordUsage,
  type SessionState,
  updateHistory,
  updateTurn,
} from './state.ts';

const MISMATCH = transient('schema_enforcement_failed', "The model's reply did not match a tool's schema.");

const additionsOf = (turn: TurnState, { additions }: TurnPrompt): Additions => ({
  ...additions,
  steers: [...turn.placed.values()],
});

export function askModel(session: SessionState, turn: TurnState, prompt: TurnPrompt): void {
  const { settings, counters, server } = session;
  placeNotices(session, turn, prompt.window);
  drain(session, turn, prompt.window);
  const owner = { ...settings, history: counters.history };
  const { request: rendered, ...marks } = render(owner, prompt.window, additionsOf(turn, prompt));
  const isLast = hasPlacedStop(turn);
  const draft: Draft = { type: 'writing', id: newId('msg'), prompt, reader: new ReplyReader(), isLast, ...marks };
  updateTurn(session, turn, { draft_id: draft.id, progress: 'working' });
  if (isLast) setPaused(session, turn, false);
  const { model, effort } = settings;
  const tools = server.toolbox.definitionsFor(settings, counters.history.has_job_tool);
  const request = { ...rendered, model, effort, tools, forbidTools: isLast };
  beginActivity(session, turn, draft, { type: 'ask_model', request });
}

export function takeModelEvent(session: SessionState, turn: TurnState, draft: Draft, event: ModelEvent): void {
  const { events } = session.outputs;
  const turn_id = turn.row.id;
  const delta = draft.reader.take(event);
  if (delta?.kind === 'text') events.push({ type: 'text', text: delta.text });
  else if (delta) events.push({ type: 'live', data: { type: 'thinking.delta', text: delta.text }, turn_id });
  if (event.type !== 'begin') return;
  deliver(session, turn, draft.prompt.window);

  const position = session.counters.history.length + 1;
  events.push({ type: 'reply', reply: { message_id: draft.id, turn_id, position } });
}

/** The model's stream has ended, with a reply or with a fault. */
export function finishReply(session: SessionState, turn: TurnState, draft: Draft): void {
  const fault = draft.reader.stopReason === MISMATCH.error.code ? MISMATCH : draft.reader.fault;
  if (!fault) return keepReply(session, turn, draft);
  closeDraft(session, turn, draft, fault.error.code);
  const message = withoutAdditions(fault.error.message, session.settings.marker_key, additionsOf(turn, draft.prompt));
  handleFault(session, turn, { ...fault, error: { ...fault.error, message } });
}

/** Keeps a reply, or as much of it as there is. One that is cut before it has any text leaves no trace. */
export function keepReply(session: SessionState, turn: TurnState, draft: Draft): void {
  const { complete, stopReason } = draft.reader;
  // The API refuses a request in which two calls share an id, and a job's reports are known by its call's.
  const isCall = (id: string) => (block: Block) => block.type === 'tool_use' && block.id === id;
  const isTaken = (id: string) =>
    draft.prompt.window.messages.some(({ content }) => content.some(isCall(id))) || !!jobOfCall(session, id);
  const reply = draft.reader.reply(isTaken, !draft.isLast);
  const isEmpty = reply.content.length === 0;
  closeDraft(session, turn, draft, isEmpty ? (stopReason ?? 'cancelled') : undefined);
  if (isEmpty && !complete) return;

  const position = isEmpty ? null : storeReply(session, turn, draft, reply);
  if (reply.tokens > 0) updateHistory(session, { tokens: reply.tokens });
  const goesOn = turn.calls.length > 0 || stopReason === 'pause_turn';
  const whenWhole = draft.isLast ? 'stopped' : 'answered';
  turn.attempts = { failed: 0 };
  updateTurn(session, turn, {
    steps: turn.row.steps + 1,
    reply: position,
    output: textOf(reply.content),
    stop_reason: stopReason,
    progress: complete ? (goesOn ? 'working' : whenWhole) : 'cut',
  });
}

/** Thinking that is signed over an ephemeral addition is as ephemeral as the addition. */
function storeReply(session: SessionState, turn: TurnState, { id, isEphemeral, prompt }: Draft, reply: Reply): number {
  const content: Block[] = isEphemeral ? reply.content.filter((block) => !isThinking(block)) : reply.content;
  const { position } = appendMessage(session, { id, role: 'assistant', content, turn_id: turn.row.id });
  if (content.length < reply.content.length) prompt.additions.replies.set(position, reply.content);
  planCalls(session, turn, position, reply);
  return position;
}

/** With a `discardReason`, viewers are told to drop the text that they have been sent. */
function closeDraft(session: SessionState, turn: TurnState, draft: Draft, discardReason?: string): void {
  const { id, reader } = draft;
  endActivity(session, turn);
  if (reader.hasBegun) {
    // The next request extends this one, and the next turn's shares all that comes before the first addition.
    draft.prompt.additions.cachedAt = draft.tail;
    updateHistory(session, { cached_at: draft.lastStable });
  }
  updateTurn(session, turn, { draft_id: null });
  recordUsage(session, turn, reader.usage);
  if (discardReason && reader.hasText)
    emit(session, turn.row.id, { type: 'message.discarded', message_id: id, reason: discardReason });
}
