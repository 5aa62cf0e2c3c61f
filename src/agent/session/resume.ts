// How a turn goes on after a crash, a shutdown or a failed commit, in a session whose `on_restart` is `resume`.
import type { SteerRow } from '../../db/schema.ts';
import { nextForCalls } from '../turn/next.ts';
import { isPaused, isPutAside, type TurnEnd, type TurnState, unsettledSteers, wordsOf } from '../turn/state.ts';
import { turnInEvent } from '../views.ts';
import { isResumable, loseRunningWork } from './aside.ts';
import { startDeadline } from './dispatch.ts';
import { endTurn } from './end.ts';
import { startJobCall } from './job-tool.ts';
import { killJobs, startJobDeadline } from './jobs.ts';
import { setPaused } from './queue.ts';
import { saveSteer, settleSteer } from './slot.ts';
import { emit, type SessionState, updateRecovery, updateTurn } from './state.ts';
import { updateWaiting } from './waiting.ts';

/** In one step. A turn must not kill the server, or pay for a reply that cannot be stored, for ever. */
const MAX_RESUMES = 3;

const CRASH_LOOP: TurnEnd = {
  status: 'failed',
  reason: 'internal_error',
  error: {
    code: 'crash_loop',
    message: `The server died ${MAX_RESUMES + 1} times in one step of this turn, which may be the cause. See the server's log.`,
  },
};

/** What the store says of the history's end. */
interface Tail {
  messages: ReadonlyMap<number | null, { role: string } | undefined>;
  hasNotice: boolean;
}

export function resumeOrEnd(session: SessionState, turn: TurnState, tail: Tail, end: TurnEnd): void {
  const { recovery } = turn.row;
  const cause = end.status === 'failed' ? 'failed_commits' : 'crashes';
  const count = (recovery?.[cause] ?? 0) + (wasAtWork(session, turn) ? 1 : 0);
  // A fault in Midturn itself would only happen again.
  const mayResume = isResumable(session, turn) && (end.status !== 'failed' || end.error.code === 'storage_failed');
  if (!mayResume || count > MAX_RESUMES) {
    killJobs(session, session.jobs.values(), 'lost');
    return endTurn(session, turn, mayResume && cause === 'crashes' ? CRASH_LOOP : end);
  }
  loseRunningWork(session, turn);
  restartTimers(session, turn);
  const lost_steers = takeBackSteers(session, turn, cause === 'crashes').map(({ id }) => id);
  takeBackRequest(session, turn, tail);
  updateRecovery(session, turn, { [cause]: count, was_put_aside: false });
  if (lost_steers.length > 0) {
    updateRecovery(session, turn, {
      lost_steers: [...(recovery?.lost_steers ?? []), ...lost_steers],
      awaits_resume: true,
    });
    setPaused(session, turn, true);
  }
  updateWaiting(session, turn);
  emit(session, turn.row.id, { type: 'turn.recovered', turn: turnInEvent(turn.row), lost_steers }, turn.row.reply);
}

/** A `stop` overrides a pause, and a read-only call is checked while its neighbour waits. */
function wasAtWork({ settings }: SessionState, turn: TurnState): boolean {
  if (isPutAside(turn) || isPaused(turn)) return false;
  return turn.row.status !== 'waiting' || nextForCalls(turn, settings.approval)?.type === 'check_call';
}

/** Each wait keeps its first deadline. */
export function restartTimers(session: SessionState, turn: TurnState): void {
  for (const job of session.jobs.values()) startJobDeadline(session, job);
  for (const call of turn.calls) {
    if (call.row.deadline) startDeadline(session, turn, call);
    // All else that was running has been lost, so this is the `job` tool, which can safely start again.
    else if (call.row.state === 'running') startJobCall(session, turn, call);
  }
}

/** Steers that were being sent are pending again. Gives those whose words are gone, unless an earlier recovery did. */
function takeBackSteers(session: SessionState, turn: TurnState, lostMemory: boolean): SteerRow[] {
  const reported = turn.row.recovery?.lost_steers ?? [];
  const lost = [...turn.steers.values()].filter((row) => {
    // Memory has no words for a steer whose commit seemed to fail and did not.
    const isAtRisk = lostMemory || row.settled_at === null;
    return isAtRisk && !wordsOf(turn, row) && row.via !== 'message' && !reported.includes(row.id);
  });
  const reason = turn.row.recovery?.was_put_aside ? 'shutdown' : 'server_restart';
  for (const row of unsettledSteers(turn)) {
    if (lost.includes(row)) settleSteer(session, turn, row, { status: 'dropped', reason });
    else if (row.status === 'sending') saveSteer(session, turn, { ...row, status: 'pending' });
  }
  return lost;
}

/** If only undelivered steers followed the last reply in the request that was cut, the turn is back at that reply. */
function takeBackRequest(session: SessionState, turn: TurnState, { messages, hasNotice }: Tail): void {
  const { progress, stop_reason, steps } = turn.row;
  const { length } = session.counters.history;
  const hasMarker = [...turn.placed.values()].some(({ anchor }) => anchor === length);
  const endsInReply = messages.get(length)?.role === 'assistant' && turn.calls.length === 0 && !hasNotice && !hasMarker;
  if (progress === 'working' && steps > 0 && endsInReply && stop_reason !== 'pause_turn')
    updateTurn(session, turn, { progress: stop_reason === null ? 'cut' : 'answered' });
}
