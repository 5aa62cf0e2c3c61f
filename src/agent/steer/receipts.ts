import type { SteerRow } from '../../db/schema.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { now } from '../../time.ts';
import type { LiveSession } from '../session.ts';
import type { LiveTurn } from '../turn.ts';
import { steerView } from '../views.ts';

type Settlement = Partial<SteerRow> & { status: 'delivered' | 'promoted' | 'dropped' | 'retracted' };

export const wordsOf = (session: LiveSession, row: SteerRow): InputBlock[] | undefined =>
  row.content ?? session.unstored.steerWords.get(row.id);

/** The one place that decides whether a steer's words may reach the store. */
export function setWords(session: LiveSession, row: SteerRow, content: InputBlock[]): void {
  if (row.persist) row.content = content;
  else session.unstored.steerWords.set(row.id, content);
}

/** Saves a steer's receipt and sends it to viewers. */
export function reportSteer(
  session: LiveSession,
  row: SteerRow,
  change: Settlement['status'] | 'pending' | 'edited',
): void {
  session.journal.save('steer', row);
  session.events.append({ type: `steer.${change}`, steer: steerView(row, wordsOf(session, row)) }, row.turn_id);
}

export function settleSteer(session: LiveSession, row: SteerRow, settlement: Settlement): void {
  Object.assign(row, settlement, { settled_at: now() });
  if (row.persist) session.history.standingChanged();
  reportSteer(session, row, settlement.status);
}

/** Makes steers the prompt of one new turn, at the head of the queue. `advance` must follow in the same step. */
export function promote(session: LiveSession, rows: SteerRow[]): LiveTurn {
  const content = rows.flatMap((row) => wordsOf(session, row) ?? []);
  const { client_id, sender_id } = rows[0] ?? {};
  const turn = session.queue.add({ kind: 'regular', content, client_id, sender_id, promoted: true });
  for (const row of rows) settleSteer(session, row, { status: 'promoted', promoted_turn_id: turn.row.id });
  return turn;
}
