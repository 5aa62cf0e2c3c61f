// Changes to a session that also have an output: a row to store, an event to send or an effect to run.
import type { CountersRow, HistoryState, Recovery, TurnRow } from '../db/schema.ts';
import { turnInEvent } from '../db/views.ts';
import type { Effect } from '../effects/effect.ts';
import type { Failure } from '../plugins/hooks.ts';
import type { EventData } from '../protocol/events.ts';
import type { TurnError } from '../protocol/turns.ts';
import { addSpent, type Spent, totalOf } from '../protocol/usage.ts';
import type { Activity, Draft, SessionState, SummaryDraft, TurnState } from './state.ts';
import { spentOn } from './turns/budget.ts';

export function updateCounters(session: SessionState, fields: Partial<CountersRow>): void {
  session.counters = { ...session.counters, ...fields };
}

export function updateHistory(session: SessionState, fields: Partial<HistoryState>): void {
  updateCounters(session, { history: { ...session.counters.history, ...fields } });
}

export function updateTurn({ outputs }: SessionState, turn: TurnState, fields: Partial<TurnRow>): void {
  turn.row = { ...turn.row, ...fields };
  outputs.changes.push({ type: 'turn', row: turn.row });
}

export function updateRecovery(session: SessionState, turn: TurnState, fields: Recovery): void {
  updateTurn(session, turn, { recovery: { ...turn.row.recovery, ...fields } });
}

/** Charges a model call to its turn and session, to their root's, and to their owner. */
export function recordUsage(session: SessionState, turn: TurnState, { request, reader }: Draft | SummaryDraft): Spent {
  const { root, settings, outputs } = session;
  const spent = spentOn(session, request, reader);
  if (totalOf(spent.usage) === 0) return spent;
  charge(session, turn, spent);
  if (root?.turn) charge(root, root.turn, spent);
  if (settings.owner !== null) outputs.changes.push({ type: 'charge_owner', id: settings.owner, ...spent });
  return spent;
}

function charge(session: SessionState, turn: TurnState, spent: Spent): void {
  updateTurn(session, turn, addSpent(turn.row, spent));
  updateCounters(session, addSpent(session.counters, spent));
}

/** Adds a stored event. `message` is the position of a message that has its content. */
export function emit(session: SessionState, turn_id: string | null, data: EventData, message?: number | null): void {
  session.outputs.events.push({ type: 'stored', data, turn_id, message: message ?? null });
}

/** Tells of a call that waits for an answer, or may have. A child's is answered at its root, so it is told there too. */
export function emitWait(
  session: SessionState,
  turn_id: string,
  data: EventData & { type: `tool.${'waiting' | 'approved' | 'finished'}` },
  message?: number,
): void {
  const { root, settings } = session;
  emit(session, turn_id, data, message);
  if (root?.turn) emit(root, root.turn.row.id, { ...data, child_id: settings.id });
}

export function emitFailure(session: SessionState, turn_id: string | null, failure: Failure | undefined): void {
  if (failure) emit(session, turn_id, { type: 'plugin.failed', ...failure });
}

export function emitRetry(session: SessionState, turn: TurnState, error: TurnError, delay_ms = 0): void {
  emit(session, turn.row.id, { type: 'model.retrying', attempt: ++turn.attempts.retries, delay_ms, error });
}

type TurnChange = 'queued' | 'started' | 'paused' | 'resumed' | 'ended';

export function emitTurn(session: SessionState, { row }: TurnState, type: `turn.${TurnChange}`): void {
  emit(session, row.id, { type, turn: turnInEvent(row) }, row.reply);
}

/** Starts an effect that ends with the turn, or with null stops it. */
export function setEffect(session: SessionState, turn: TurnState, key: string, effect: Effect | null): void {
  if (effect) turn.effects.add(key);
  else turn.effects.delete(key);
  session.outputs.effects.set(key, effect);
}

/** Makes the turn wait for one effect. */
export function beginActivity(session: SessionState, turn: TurnState, activity: Activity, effect: Effect): void {
  turn.activity = activity;
  setEffect(session, turn, 'activity', effect);
}

export function endActivity(session: SessionState, turn: TurnState): void {
  turn.activity = undefined;
  setEffect(session, turn, 'activity', null);
}
