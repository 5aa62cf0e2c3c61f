import type { Reads } from '../../db/reads.ts';
import type { CallRow, CountersRow, JobRow, SteerRow, TurnRow } from '../../db/schema.ts';
import { newTurnState, type TurnEnd } from '../turn/state.ts';
import { newCall } from './calls.ts';
import { endTurn } from './end.ts';
import { killJobs, newJob } from './jobs.ts';
import { enqueue } from './queue.ts';
import { emit, type SessionState, updateTurn } from './state.ts';

export const RESTARTED: TurnEnd = { status: 'interrupted', reason: 'server_restart' };

/** What a session had not finished at its last commit. */
export interface OpenWork {
  turns: TurnRow[];
  steers: SteerRow[];
  calls: CallRow[];
  jobs: JobRow[];
}

export async function readOpenWork(read: Reads, counters: CountersRow): Promise<OpenWork> {
  const { session_id: id, active_turn_id, history, job_count } = counters;
  const turns = await read.openTurns(id);
  const jobs = job_count > 0 ? await read.untoldJobs(id) : [];
  if (active_turn_id === null) return { turns, jobs, steers: [], calls: [] };
  return { turns, jobs, steers: await read.openSteers(id), calls: await read.callsOfReply(id, history.length) };
}

/** Puts a session's turns and jobs back as the store has them. Whatever was running is then ended in the usual way. */
export function recover(session: SessionState, work: OpenWork, end: TurnEnd): void {
  const unstored = session.unstored.turns;
  for (const id of unstored.keys()) if (!work.turns.some((row) => row.id === id)) unstored.delete(id);
  for (const turn of work.turns.map(newTurnState)) {
    if (turn.row.started_at === null) enqueue(session, turn);
    else session.turn = turn;
  }
  const active = session.turn;
  // The discard is the first new event, since the id of a lost delta is only valid just before one.
  if (active?.row.draft_id) {
    emit(session, active.row.id, { type: 'message.discarded', message_id: active.row.draft_id, reason: end.reason });
    updateTurn(session, active, { draft_id: null });
  }
  for (const row of work.jobs) session.jobs.set(row.id, newJob(row));
  killJobs(session, session.jobs.values(), 'lost');
  for (const turn of session.queue)
    if (turn.row.input?.has_additions && !unstored.has(turn.row.id)) endTurn(session, turn, RESTARTED);
  if (!active) return;
  for (const row of work.steers) active.steers.set(row.id, row);
  for (const [id, words] of session.unstored.of(active.row.id).steerWords) active.words.set(id, words);
  active.calls = work.calls.map((row) => newCall(session, row, {}));
  endTurn(session, active, end);
}
