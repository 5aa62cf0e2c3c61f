import type { CallRow, SessionRow, SteerRow, TurnRow } from '../db/schema.ts';
import type { Store } from '../db/store.ts';
import { type Ending, endTurn } from './ending.ts';
import type { LiveSession } from './session.ts';
import { LiveTurn } from './turn.ts';

/** What a session had in hand at its last commit. */
export interface OpenWork {
  turns: TurnRow[];
  steers: SteerRow[];
  calls: CallRow[];
}

export async function readOpenWork({ read }: Store, row: SessionRow): Promise<OpenWork> {
  const turns = await read.openTurns(row.id);
  if (row.active_turn_id === null) return { turns, steers: [], calls: [] };
  return { turns, steers: await read.openSteers(row.id), calls: await read.callsOfReply(row.id, row.history.length) };
}

/**
 * Ends the turn that was active when a session was lost, and runs its queue. The turn is put back as the store
 * knows it and then ended like any other, so recovery has no rules of its own.
 */
export function recover(session: LiveSession, work: OpenWork, ending: Ending): void {
  const { queue, unstored } = session;
  const turns = work.turns.map((row) => new LiveTurn(session, row));
  const active = turns.find((turn) => turn.row.started_at !== null);
  const queued = turns.filter((turn) => turn !== active);
  queue.active = active;

  if (active) {
    const { draft_id } = active.row;
    if (draft_id) active.emit({ type: 'message.discarded', message_id: draft_id, reason: ending.reason });
    active.row.draft_id = null;
    active.slot.restore(work.steers);
    active.batch.restore(work.calls);
  }
  const lacksAdditions = ({ row }: LiveTurn) => row.input?.has_additions && !unstored.turnAdditions.has(row.id);
  for (const turn of queued.filter(lacksAdditions)) endTurn(turn, { status: 'interrupted', reason: 'server_restart' });
  for (const turn of queued) if (!turn.ended) queue.insert(turn);
  if (active) endTurn(active, ending);
  else queue.advance();
}
