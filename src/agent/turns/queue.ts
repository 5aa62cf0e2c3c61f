import { allBytes, sizeOf, sizeOfAll } from '../../content/size.ts';
import { promptBytes, withoutLargePrompt } from '../../db/prompts.ts';
import type { TurnInput, TurnRow } from '../../db/schema.ts';
import { newId } from '../../ids.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import { textBlocks } from '../../protocol/text.ts';
import { NO_USAGE } from '../../protocol/usage.ts';
import { costOf } from '../../providers/prices.ts';
import { now } from '../../time.ts';
import { updateWaiting } from '../calls/waiting.ts';
import { emitTurn, updateCounters, updateRecovery, updateTurn } from '../outputs.ts';
import { choiceOf, openRewind, refuseIfShuttingDown } from '../selectors.ts';
import { newTurnState, type SessionState, type TurnState } from '../state.ts';
import { refuseIfOverBudget } from './budget.ts';

type NewTurn = Partial<TurnInput & Pick<TurnRow, 'kind' | 'client_id' | 'sender_id' | 'output_schema'>>;

export function refuseIfBusy(session: SessionState): void {
  const { turn } = session;
  if (!turn && openRewind(session))
    throw new Refusal('session_busy', 'Files are being put back. Try again in a moment.');
  if (!turn) return;
  const detail = 'A turn is active. Wait for it to end, or steer it.';
  throw new Refusal('session_busy', detail, { active_turn_id: turn.row.id });
}

/** Takes a caller's turn, if it fits in the queue with the texts that are its `additions`. */
export function submitTurn(session: SessionState, request: NewTurn, additions: (string | undefined)[] = []): TurnState {
  refuseIfShuttingDown(session.server);
  refuseIfOverBudget(session);
  refuseIfQueueFull(session, request.content, additions);
  return addTurn(session, request);
}

export function addTurn(session: SessionState, { kind = 'regular', client_id = null, ...given }: NewTurn): TurnState {
  const { content = [], platform = null, sender_id = null, promoted = false, has_additions = false } = given;
  updateCounters(session, { turn_count: session.counters.turn_count + 1 });
  const turn = newTurnState({
    id: newId('turn'),
    session_id: session.settings.id,
    position: session.counters.turn_count,
    client_id,
    sender_id,
    kind,
    status: 'queued',
    reason: null,
    stop_reason: null,
    stop_details: null,
    output: null,
    error: null,
    waiting_for: [],
    steps: 0,
    usage: NO_USAGE,
    cost: costOf(session.server.prices, session.settings.model, NO_USAGE),
    output_schema: given.output_schema ?? null,
    misfits: null,
    prompt: null,
    reply: null,
    progress: 'working',
    draft_id: null,
    after_event: session.counters.last_event,
    history: null,
    created_at: now(),
    started_at: null,
    ended_at: null,
    recovery: null,
    skipped_calls: null,
    input: { content, platform, promoted, has_additions },
  });
  updateTurn(session, turn, {});
  enqueue(session, turn);
  return turn;
}

/** Turns run in order, promoted steers first. */
export function enqueue({ queue }: SessionState, turn: TurnState): void {
  const isPromoted = ({ row }: TurnState) => row.input?.promoted;
  queue.splice(isPromoted(turn) ? queue.findLastIndex(isPromoted) + 1 : queue.length, 0, turn);
}

/** Frees the prompt of a turn whose first commit is over, if it is still queued. */
export function unloadPrompt({ queue }: SessionState, turnId: string): void {
  const turn = queue.find(({ row }) => row.id === turnId);
  if (turn) turn.row = withoutLargePrompt(turn.row);
}

export function startNextTurn(session: SessionState): TurnState | undefined {
  const turn = session.server.isShuttingDown || openRewind(session) ? undefined : session.queue[0];
  return turn && startTurn(session, turn);
}

export function startTurn(session: SessionState, turn: TurnState): TurnState {
  session.queue = session.queue.filter((other) => other !== turn);
  const input = turn.row.input && { ...turn.row.input, choice: choiceOf(session) };
  session.turn = turn;
  updateTurn(session, turn, { status: 'running', started_at: now(), input, history: session.counters.history });
  emitTurn(session, turn, 'turn.started');
  return turn;
}

export function setPaused(session: SessionState, turn: TurnState, paused: boolean): void {
  // A child may have been paused or resumed by itself, so its root's status says nothing of it.
  for (const child of session.children) if (child.turn) setPaused(child, child.turn, paused);
  if (paused === (turn.row.status === 'paused')) return;
  updateTurn(session, turn, { status: paused ? 'paused' : 'running' });
  if (!paused && turn.row.recovery?.awaits_resume) updateRecovery(session, turn, { awaits_resume: false });
  updateWaiting(session, turn);
  emitTurn(session, turn, paused ? 'turn.paused' : 'turn.resumed');
}

export const queuedBytes = ({ queue }: SessionState): number =>
  queue.reduce((sum, { row }) => sum + promptBytes(row), 0);

/** The first turn to wait may be of any size. */
function refuseIfQueueFull(session: SessionState, content: InputBlock[] = [], additions: (string | undefined)[]): void {
  const { queue, server } = session;
  const { maxQueuedTurns, maxQueuedTurnBytes } = server.settings;
  const advice = 'Wait for one, or cancel one.';
  if (session.turn && queue.length >= maxQueuedTurns)
    throw new Refusal('too_many_pending', `${queue.length} turns are queued. ${advice}`);
  if (queue.length === 0) return;
  const texts = textBlocks([...additions, ...queue.flatMap(({ row }) => session.ephemeral.additionsOf(row.id))]);
  const bytes = queuedBytes(session) + allBytes(sizeOf(texts, sizeOfAll([content])));
  if (bytes > maxQueuedTurnBytes)
    throw new Refusal('too_many_pending', `Queued turns can hold ${maxQueuedTurnBytes} bytes in all. ${advice}`);
}
