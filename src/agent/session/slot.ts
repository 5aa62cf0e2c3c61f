import type { SteerRow } from '../../db/schema.ts';
import type { Window } from '../../prompt/window.ts';
import { INTENTS } from '../../protocol/intents.ts';
import { now } from '../../time.ts';
import { hasTools } from '../../tools/core.ts';
import { isOverBudget } from '../budget.ts';
import { type TurnEnd, type TurnState, unsettledSteers, wordsOf } from '../turn/state.ts';
import { steerView } from '../views.ts';
import { appendMessage } from './history.ts';
import { addPersisted } from './persisted.ts';
import { addTurn } from './queue.ts';
import { emit, type SessionState } from './state.ts';

// A turn's slot is its unsettled steers. They move one way: pending, sending, settled.

type Settlement = Partial<SteerRow> & { status: 'delivered' | 'promoted' | 'dropped' | 'retracted' };
type SteerChange = Settlement['status'] | 'pending' | 'edited';

/** Saves a steer's receipt and, given a `change`, sends it to viewers. */
export function saveSteer(session: SessionState, turn: TurnState, row: SteerRow, change?: SteerChange): void {
  turn.steers.set(row.id, row);
  session.outputs.changes.push({ type: 'steer', row });
  if (!change) return;
  emit(session, row.turn_id, { type: `steer.${change}`, steer: steerView(row, wordsOf(turn, row)) });
}

export function settleSteer(session: SessionState, turn: TurnState, row: SteerRow, settlement: Settlement): void {
  const settled = { ...row, ...settlement, settled_at: now() };
  if (row.persist && ['delivered', 'promoted'].includes(settled.status)) addPersisted(session, settled);
  saveSteer(session, turn, settled, settlement.status);
}

/** Gives each pending steer its place in the next request. */
export function drain(session: SessionState, turn: TurnState, { last }: Window): void {
  const steers = unsettledSteers(turn);
  const wantsMarker = last?.role === 'user' || steers.some(({ intent }) => INTENTS[intent].isAlwaysMarker);
  const anchor = last && wantsMarker && hasTools(session.settings) ? last.position : null;
  const place = { via: anchor ? 'marker' : 'message', anchor } as const;
  for (const row of steers) {
    const { position, intent, persist } = row;
    // One that is being sent as a message, and has had no answer, becomes a marker too. So all stay in order.
    if (!turn.placed.get(row.id)?.anchor)
      turn.placed.set(row.id, { position, intent, persist, content: wordsOf(turn, row) ?? [], ...place });
    if (row.status !== 'pending') continue;
    const sending = { ...row, status: 'sending' } as const;
    saveSteer(session, turn, sending);
    const data = { type: 'steer.sending', steer: steerView(sending, wordsOf(turn, row)) } as const;
    session.outputs.events.push({ type: 'live', data, turn_id: row.turn_id });
  }
}

/** The model has begun to answer a request that has the steers being sent. */
export function deliver(session: SessionState, turn: TurnState, window: Window): void {
  for (const row of unsettledSteers(turn)) {
    const placed = turn.placed.get(row.id);
    if (!placed) continue;
    const { via, content } = placed;
    const after_message_id = window.last?.id ?? null;
    const message = via === 'message' ? appendMessage(session, { role: 'user', content, turn_id: turn.row.id }) : null;
    placed.anchor ??= message?.position ?? null;
    const place = { via, anchor: placed.anchor, after_message_id, message_id: message?.id ?? null };
    settleSteer(session, turn, row, { status: 'delivered', step: turn.row.steps + 1, ...place });
  }
}

/** Settles the steers that an ending turn did not deliver. Those that are not dropped become the next turn's prompt. */
export function emptySlot(session: SessionState, turn: TurnState, end: TurnEnd): void {
  for (const row of unsettledSteers(turn)) {
    const reason = whyDropped(row, wordsOf(turn, row) !== undefined, isOverBudget(session), end);
    if (reason) settleSteer(session, turn, row, { status: 'dropped', reason });
  }
  const rest = unsettledSteers(turn);
  if (!rest[0]) return;
  const content = rest.flatMap((row) => wordsOf(turn, row) ?? []);
  const { client_id, sender_id } = rest[0];
  const promoted = addTurn(session, { content, client_id, sender_id, promoted: true });
  for (const row of rest) settleSteer(session, turn, row, { status: 'promoted', promoted_turn_id: promoted.row.id });
}

function whyDropped(row: SteerRow, hasWords: boolean, isSpent: boolean, { reason }: TurnEnd): SteerRow['reason'] {
  if (reason === 'user') return 'interrupted';
  if (reason === 'shutdown' && !row.persist) return 'shutdown';
  if (!hasWords) return 'server_restart';
  if (isSpent) return 'token_budget';
  return row.pinned || INTENTS[row.intent].isLast ? 'turn_ended' : null;
}
