import type { SteerRow } from '../../db/schema.ts';
import { newId } from '../../ids.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { notFound, Refusal } from '../../protocol/errors.ts';
import type { SendSteer } from '../../protocol/steers.ts';
import { now } from '../../time.ts';
import { refuseIfDraining } from '../queue.ts';
import type { LiveSession } from '../session.ts';
import type { LiveTurn } from '../turn.ts';
import { steerView } from '../views.ts';
import { INTENTS } from './intents.ts';
import { promote, reportSteer, settleSteer, setWords, wordsOf } from './receipts.ts';
import { keepRetracted, refuseIfSlotIsFull } from './room.ts';

export type SteerRequest = Omit<SendSteer, 'text' | 'content'> & { content: InputBlock[]; sender_id: string | null };

/** Puts a steer in the active turn's slot, or makes a turn of it, or refuses it. It is one synchronous step. */
export function sendSteer(session: LiveSession, request: SteerRequest): SteerRow {
  const { content, expected_turn_id, intent = 'note' } = request;
  const needsTurn = expected_turn_id !== undefined || INTENTS[intent].isLast;
  const turn = needsTurn ? session.activeTurn(expected_turn_id) : session.queue.active;
  if (turn?.row.kind === 'compaction') {
    throw new Refusal('turn_not_steerable', 'The active turn is a compaction. Queue a turn, or wait for it to end.');
  }
  if (turn) refuseIfSlotIsFull(turn, content);
  else refuseIfDraining(session.runtime);

  const row = newSteer(session, { ...request, intent }, turn);
  setWords(session, row, content);
  if (!turn) {
    const promoted = promote(session, [row]);
    promoted.slot.add(row);
    session.queue.advance(promoted);
    return row;
  }
  turn.slot.add(row);
  reportSteer(session, row, 'pending');
  // The last reply after a `stop` takes no more steers, so there is nothing to cancel it for.
  if (INTENTS[intent].cancelsReply && !turn.slot.hasPlaced('isLast')) turn.draft?.cancel();
  turn.wake();
  return row;
}

export async function editSteer(session: LiveSession, id: string, content: InputBlock[]): Promise<void> {
  await withPending(session, id, (turn, row) => {
    refuseIfSlotIsFull(turn, content, row);
    setWords(session, row, content);
    reportSteer(session, row, 'edited');
  });
}

export async function retractSteer(session: LiveSession, id: string): Promise<void> {
  await withPending(session, id, (turn, row) => {
    turn.slot.remove(row);
    settleSteer(session, row, { status: 'retracted' });
    session.afterCommit(() => keepRetracted(turn, row));
    turn.wake();
  });
}

/** Erases a steer's stored words. One that has yet to settle goes on as if it had never been persisted. */
export async function forgetSteer(session: LiveSession, id: string): Promise<void> {
  const row = session.queue.active?.slot.all.get(id) ?? (await storedSteer(session, id));
  const { content } = row;
  if (!content) return;
  row.persist = false;
  row.content = null;
  if (row.settled_at === null) setWords(session, row, content);
  session.journal.save('steer', row);
  // Later requests lack the marker that later thinking was signed over. Counting this changes their fingerprint.
  session.row.forget_count++;
  session.history.standingChanged();
  session.save();
}

async function withPending(session: LiveSession, id: string, act: (turn: LiveTurn, row: SteerRow) => void) {
  const turn = session.queue.active;
  const live = turn?.slot.all.get(id);
  if (turn && live?.status === 'pending') return act(turn, live);
  const row = await storedSteer(session, id);
  const steer = steerView(row, wordsOf(session, row));
  throw new Refusal('steer_not_pending', `The steer is ${row.status}, so it cannot change. Send another.`, { steer });
}

async function storedSteer(session: LiveSession, id: string): Promise<SteerRow> {
  await session.journal.committed();
  return (await session.runtime.store.read.steer(session.row.id, id)) ?? notFound('steer', id);
}

function newSteer(
  { row: owner }: LiveSession,
  request: SteerRequest & Pick<SteerRow, 'intent'>,
  turn?: LiveTurn,
): SteerRow {
  return {
    id: newId('steer'),
    session_id: owner.id,
    position: ++owner.steer_count,
    turn_id: turn?.row.id ?? null,
    client_id: request.client_id ?? null,
    intent: request.intent,
    persist: request.persist ?? owner.persist_steers,
    pinned: request.expected_turn_id !== undefined,
    status: 'pending',
    via: null,
    step: null,
    anchor: null,
    after_message_id: null,
    message_id: null,
    reason: null,
    promoted_turn_id: null,
    sender_id: request.sender_id,
    created_at: now(),
    settled_at: null,
    content: null,
  };
}
