import type { Reads } from '../../db/reads.ts';
import type { CallRow, CountersRow, JobRow, MessageRow, SteerRow, TurnRow } from '../../db/schema.ts';
import { inputBlocks } from '../../protocol/text.ts';
import { inputIn } from '../stored-calls.ts';
import { isPutAside, newTurnState, type TurnEnd, type TurnState } from '../turn/state.ts';
import { newCall } from './calls.ts';
import { endTurn } from './end.ts';
import { killJobs, newJob } from './jobs.ts';
import { enqueue } from './queue.ts';
import { restartTimers, resumeOrEnd } from './resume.ts';
import { emit, type SessionState, updateRecovery, updateTurn } from './state.ts';

export const RESTARTED: TurnEnd = { status: 'interrupted', reason: 'server_restart' };

/** What a session had not finished at its last commit. */
export interface OpenWork {
  turns: TurnRow[];
  jobs: JobRow[];
  /** The rest is of the active turn. */
  steers: SteerRow[];
  calls: CallRow[];
  /** The history's last message, and those that steers became, by position. */
  messages: Map<number | null, MessageRow | undefined>;
  /** Whether the notice of a job's end follows the last message. */
  hasNotice: boolean;
}

export async function readOpenWork(read: Reads, counters: CountersRow): Promise<OpenWork> {
  const { session_id: id, active_turn_id, history, job_count, steer_count } = counters;
  const turns = await read.openTurns(id);
  const jobs = job_count > 0 ? await read.untoldJobs(id) : [];
  const messages: OpenWork['messages'] = new Map();
  if (active_turn_id === null) return { turns, jobs, steers: [], calls: [], messages, hasNotice: false };
  const steers = steer_count > 0 ? await read.steersOfTurn(id, active_turn_id) : [];
  const positions = [history.length, ...steers.map(({ via, anchor }) => via === 'message' && anchor)];
  for (const position of positions) if (position) messages.set(position, await read.message(id, position));
  const hasNotice = job_count > 0 && (await read.notices(id, history.length)).length > 0;
  return { turns, jobs, steers, calls: await read.callsOfReply(id, history.length), messages, hasNotice };
}

/**
 * Puts a session's turns and jobs back as the store has them. `end` is how the active turn ends unless it can resume.
 * Without one, the session was only handed over, or moved out of memory while it waited, and nothing has happened to it.
 */
export function recover(session: SessionState, work: OpenWork, end: TurnEnd | undefined): void {
  const unstored = session.unstored.turns;
  for (const id of unstored.keys()) if (!work.turns.some((row) => row.id === id)) unstored.delete(id);
  // After a failed commit, a turn's requests may have been ahead of the store.
  if (end) for (const text of unstored.values()) text.unloaded = undefined;
  for (const row of work.jobs) session.jobs.set(row.id, newJob(row));
  for (const turn of work.turns.map(newTurnState)) {
    if (turn.row.started_at === null) enqueue(session, turn);
    else session.turn = restore(session, turn, work);
  }
  const active = session.turn;
  if (!end && active && isPutAside(active)) updateRecovery(session, active, { was_put_aside: false });
  if (!end) return active && restartTimers(session, active);
  // The discard is the first new event, since the id of a lost delta is only valid just before one.
  if (active?.row.draft_id) {
    emit(session, active.row.id, { type: 'message.discarded', message_id: active.row.draft_id, reason: end.reason });
    updateTurn(session, active, { draft_id: null });
  }
  for (const turn of session.queue) if (session.unstored.hasLostAdditions(turn.row)) endTurn(session, turn, RESTARTED);
  if (active) resumeOrEnd(session, active, work, end);
  else killJobs(session, session.jobs.values(), 'lost');
}

function restore(session: SessionState, turn: TurnState, { steers, calls, messages }: OpenWork): TurnState {
  const { steerWords, unloaded } = session.unstored.turns.get(turn.row.id) ?? {};
  for (const [id, words] of steerWords ?? []) turn.words.set(id, words);
  for (const row of steers) {
    const { id, position, intent, persist, via, anchor } = row;
    turn.steers.set(id, row);
    const content =
      row.content ?? turn.words.get(id) ?? (via === 'message' && inputBlocks(messages.get(anchor)?.content));
    const placed = unloaded
      ? unloaded.placed.get(id)
      : via && content && { position, intent, persist, content, via, anchor };
    if (placed) turn.placed.set(id, placed);
  }
  turn.calls = calls.map((row) => newCall(session, row, inputIn(messages.get(row.reply), row.call_id)));
  turn.isResumed = true;
  return turn;
}
