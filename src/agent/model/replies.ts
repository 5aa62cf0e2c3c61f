import { measure } from '../../content/size.ts';
import { newId } from '../../ids.ts';
import type { Additions } from '../../prompt/additions.ts';
import { withoutAdditions } from '../../prompt/redact.ts';
import { render } from '../../prompt/render.ts';
import { withSummary } from '../../prompt/window.ts';
import type { Block } from '../../protocol/content.ts';
import { isThinking, textOf } from '../../protocol/text.ts';
import type { Spent } from '../../protocol/usage.ts';
import { type ModelEvent, sizeOfRequest } from '../../providers/provider.ts';
import { type Reply, ReplyReader } from '../../providers/reply/reader.ts';
import { planCalls } from '../calls/dispatch.ts';
import { placeNotices } from '../calls/jobs.ts';
import { takeReruns } from '../calls/runners/run-skipped.ts';
import { toolDefinitions } from '../calls/runners.ts';
import {
  beginActivity,
  emit,
  emitRetry,
  endActivity,
  recordUsage,
  updateHistory,
  updateRecovery,
  updateTurn,
} from '../outputs.ts';
import { choiceOf, hasPlacedStop } from '../selectors.ts';
import { type Draft, noAttempts, type SessionState, type TurnPrompt, type TurnState } from '../state.ts';
import { deliver, placeSteers } from '../steers/slot.ts';
import { setPaused } from '../turns/queue.ts';
import { appendMessage } from './history.ts';
import { historyFor, keepTrial, omitRefused, reportOmittedImages } from './omissions.ts';
import { handleFault } from './retries.ts';
import { bytesPerToken } from './when-to-compact.ts';

const EMPTY_REPLY = { code: 'empty_reply', message: 'The model replied with nothing.' };
const MAX_EMPTY_RETRIES = 2;

const additionsOf = ({ rewinds }: SessionState, turn: TurnState, { additions }: TurnPrompt): Additions => ({
  ...additions,
  rewinds,
  misfits: turn.row.misfits ?? [],
  steers: [...turn.placed.values()],
});

export function askModel(session: SessionState, turn: TurnState, prompt: TurnPrompt): void {
  placeNotices(session, turn, prompt.window);
  placeSteers(session, turn, prompt.window);
  const draft = newDraft(session, turn, prompt);
  reportOmittedImages(session, turn, prompt);
  updateTurn(session, turn, { draft_id: draft.id, progress: 'working' });
  if (draft.isLast) setPaused(session, turn, false);
  const ids = { session_id: session.settings.id, turn_id: turn.row.id };
  beginActivity(session, turn, draft, { type: 'ask_model', request: draft.request, ids });
}

function newDraft(session: SessionState, turn: TurnState, prompt: TurnPrompt): Draft {
  const [history, summary] = [historyFor(session, turn), turn.attempts.trial?.summary];
  const choice = choiceOf(session);
  const settings = { history, takesImages: prompt.limits.images, ...session.settings, ...choice };
  const window = summary ? withSummary(prompt.window, summary) : prompt.window;
  const { request: rendered, ...marks } = render(settings, window, additionsOf(session, turn, prompt));
  const isLast = hasPlacedStop(turn);
  const tools = toolDefinitions(session);
  const request = { tools, forbidTools: isLast, bytesPerToken: history.bytes_per_token, ...rendered, ...choice };
  return { type: 'writing', id: newId('msg'), request, prompt, reader: new ReplyReader(), isLast, ...marks };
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
  const { fault } = draft.reader;
  if (!fault && draft.reader.saidNothing && !draft.isLast && turn.attempts.emptyReplies++ < MAX_EMPTY_RETRIES) {
    closeDraft(session, turn, draft);
    return emitRetry(session, turn, EMPTY_REPLY);
  }
  if (!fault) return keepReply(session, turn, draft);
  closeDraft(session, turn, draft, fault.error.code);
  const error = { ...fault.error, message: storable(session, turn, draft, fault.error.message) };
  handleFault(session, turn, { ...fault, error }, draft.reader, sizeOfRequest(draft.request));
}

/** A provider's words may quote the request. */
const storable = (session: SessionState, turn: TurnState, { prompt }: Draft, words: string): string =>
  withoutAdditions(words, session.settings.marker_key, additionsOf(session, turn, prompt));

/** Keeps a reply, or as much of it as there is. One that is cut before it has any text leaves no trace. */
export function keepReply(session: SessionState, turn: TurnState, draft: Draft): void {
  const { complete, stopReason, stopDetails } = draft.reader;
  // Approvals, results and jobs find a call by its id, so no two of a root's and its children's may share one.
  const isTaken = (id: string) => draft.prompt.window.callIds.has(id) || session.familyCallIds.has(id);
  const reply = draft.reader.reply(isTaken, !draft.isLast);
  const isEmpty = reply.content.length === 0;
  if (complete || !isEmpty) keepTrial(session, turn);
  const spent = closeDraft(session, turn, draft, isEmpty ? (stopReason ?? 'cancelled') : undefined);
  if (isEmpty && !complete) return;

  const explanation = stopDetails?.explanation ? storable(session, turn, draft, stopDetails.explanation) : null;
  countRequest(session, draft);
  if (stopReason === 'refusal') omitRefused(session, turn, draft.prompt);
  else if (isEmpty) updateHistory(session, { answered: session.counters.history.length });
  const position = isEmpty ? null : storeReply(session, turn, draft, reply, spent);
  const goesOn = turn.calls.length > 0 || stopReason === 'pause_turn';
  const whenWhole = draft.isLast ? 'stopped' : 'answered';
  turn.attempts = noAttempts();
  if (turn.row.recovery) updateRecovery(session, turn, { crashes: 0, failed_commits: 0 });
  updateTurn(session, turn, {
    steps: turn.row.steps + 1,
    reply: position,
    output: textOf(reply.content),
    stop_reason: stopReason,
    stop_details: stopDetails && { ...stopDetails, explanation },
    progress: complete ? (goesOn ? 'working' : whenWhole) : 'cut',
  });
}

/** Notes the size of a request that the provider has taken. */
function countRequest(session: SessionState, { request, reader: { usage } }: Draft): void {
  const counted = usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens;
  const size = measure(sizeOfRequest(request), counted, bytesPerToken(session.counters.history));
  updateHistory(session, { tokens: size.tokens, bytes_per_token: size.bytesPerToken, rejection: undefined });
}

/** Thinking that is signed over an ephemeral addition is as ephemeral as the addition. */
function storeReply(session: SessionState, turn: TurnState, draft: Draft, reply: Reply, spent: Spent): number {
  const { id, isEphemeral, prompt, request, reader } = draft;
  const content: Block[] = isEphemeral ? reply.content.filter((block) => !isThinking(block)) : reply.content;
  const reruns = takeReruns(session, turn, prompt.window, content);
  const origin = { turn_id: turn.row.id, step: turn.row.steps + 1, model: request.model, ...spent };
  const stop_reason = reader.complete ? reader.stopReason : 'cut';
  const message = appendMessage(session, { id, role: 'assistant', content, reruns, stop_reason, ...origin });
  if (content.length < reply.content.length) prompt.additions.replies.set(message.position, reply.content);
  planCalls(session, turn, message, reply.malformed);
  return message.position;
}

/** With a `discardReason`, viewers are told to drop the text that they have been sent. */
export function closeDraft(session: SessionState, turn: TurnState, draft: Draft, discardReason?: string): Spent {
  const { id, reader } = draft;
  endActivity(session, turn);
  if (reader.hasBegun) {
    // The next request extends this one, and the next turn's shares all that comes before the first addition.
    draft.prompt.additions.cachedAt = draft.tail;
    updateHistory(session, { cached_at: draft.lastStable });
  }
  updateTurn(session, turn, { draft_id: null });
  if (discardReason && reader.hasText)
    emit(session, turn.row.id, { type: 'message.discarded', message_id: id, reason: discardReason });
  return recordUsage(session, turn, draft);
}
