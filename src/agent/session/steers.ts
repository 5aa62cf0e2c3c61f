import type { SteerRow } from '../../db/schema.ts';
import { newId } from '../../ids.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import { INTENTS, steerOptions } from '../../protocol/intents.ts';
import type { Steer } from '../../protocol/steers.ts';
import { refuseIfDraining } from '../../sessions/runtime.ts';
import { now } from '../../time.ts';
import { refuseIfOverBudget } from '../budget.ts';
import type { Admitted } from '../command.ts';
import { readClock } from '../turn/clock.ts';
import { type TurnState, wordsOf } from '../turn/state.ts';
import { steerDefaultsOf, steerView, wordsView } from '../views.ts';
import { killCalls } from './hurry.ts';
import { replacePersisted } from './persisted.ts';
import { addTurn } from './queue.ts';
import { refuseIfNoRoomToSteer } from './room.ts';
import { saveSteer, settleSteer } from './slot.ts';
import { activeTurn, type SessionState, updateCounters, updateRecovery } from './state.ts';

/** Puts a steer in the active turn's slot, or makes a turn of it, or refuses it. */
export function sendSteer(session: SessionState, command: Admitted<'steer'>): string {
  const { content, expected_turn_id, client_id = null, sender_id } = command;
  const { intent, persist, max_wait_ms } = steerOptions(steerDefaultsOf(session.settings, session.server), command);
  const needsTurn = expected_turn_id !== undefined || INTENTS[intent].isLast;
  const active = needsTurn ? activeTurn(session, expected_turn_id) : session.turn;
  if (active?.row.kind === 'compaction')
    throw new Refusal('turn_not_steerable', 'The active turn is a compaction. Queue a turn, or wait for it to end.');
  if (active) refuseIfNoRoomToSteer(session, active, { ...command, intent });
  else {
    refuseIfDraining(session.server);
    refuseIfOverBudget(session);
  }

  updateCounters(session, { steer_count: session.counters.steer_count + 1 });
  const turn = active ?? addTurn(session, { content, client_id, sender_id, promoted: true });
  const row = withWords(turn, content, {
    id: newId('steer'),
    session_id: session.settings.id,
    position: session.counters.steer_count,
    turn_id: active?.row.id ?? null,
    client_id,
    intent,
    persist,
    pinned: expected_turn_id !== undefined,
    max_wait_ms,
    status: 'pending',
    via: null,
    step: null,
    anchor: null,
    after_message_id: null,
    message_id: null,
    reason: null,
    promoted_turn_id: null,
    sender_id,
    created_at: now(),
    settled_at: null,
    content: null,
  });
  turn.clock.acceptedAt.set(row.id, readClock(turn.clock, performance.now()));
  if (active) saveSteer(session, turn, row, 'pending');
  else settleSteer(session, turn, row, { status: 'promoted', promoted_turn_id: turn.row.id });
  if (INTENTS[intent].isLast && turn.row.recovery) updateRecovery(session, turn, { awaits_resume: false });
  if (INTENTS[intent].killsCalls) killCalls(session, turn);
  return row.id;
}

/** Edits or retracts a steer, if it is pending. An edit with no content leaves its words alone. */
export function changeSteer(session: SessionState, command: Admitted<'edit_steer' | 'retract_steer'>) {
  const { turn } = session;
  const row = turn?.steers.get(command.steer_id);
  if (!turn || row?.status !== 'pending') return undefined;
  if (command.type === 'edit_steer') {
    const { content, max_wait_ms = row.max_wait_ms } = command;
    if (content.length > 0) refuseIfNoRoomToSteer(session, turn, command, row);
    saveSteer(session, turn, { ...(content.length > 0 ? withWords(turn, content, row) : row), max_wait_ms }, 'edited');
  } else {
    settleSteer(session, turn, row, { status: 'retracted' });
    turn.steers.delete(row.id);
    turn.words.delete(row.id);
    turn.clock.acceptedAt.delete(row.id);
  }
  return row.id;
}

/** Erases a steer's stored words. One that has yet to settle goes on as if it had never been persisted. */
export function forgetSteer(session: SessionState, steer: Steer): void {
  const { turn } = session;
  const { id } = steer;
  const row = turn?.steers.get(id);
  if (turn && row?.content) {
    if (!row.settled_at) session.unstored.of(turn.row.id).steerWords.set(id, row.content);
    const erased = { ...row, persist: false, content: null };
    saveSteer(session, turn, row.settled_at ? erased : withWords(turn, row.content, erased));
  } else session.outputs.changes.push({ type: 'forget_steer', id });
  // Later requests lack the marker that later thinking was signed over. Counting this changes their fingerprint.
  updateCounters(session, { forget_count: session.counters.forget_count + 1 });
  replacePersisted(session);
  const open = turn?.steers.get(id);
  const forgotten =
    turn && open ? steerView(open, wordsOf(turn, open)) : { ...steer, ...wordsView(null), persist: false };
  session.outputs.events.push({ type: 'announced', data: { type: 'steer.forgotten', steer: forgotten } });
}

/** The one place that decides whether a steer's words may reach the store. */
function withWords(turn: TurnState, content: InputBlock[], row: SteerRow): SteerRow {
  if (row.persist) return { ...row, content };
  turn.words.set(row.id, content);
  return row;
}
