import type { WaitingCall } from '../../protocol/tools.ts';
import { updateTurn } from '../outputs.ts';
import { awaitedJob, childFor, isAsking, isAtQueuedTask, movedJobs } from '../selectors.ts';
import type { Call, Job, SessionState, TurnState } from '../state.ts';

export function asWaiting(session: SessionState, waiter: Call | Job): WaitingCall {
  const { call_id, name } = waiter.row;
  if (!('input' in waiter)) return { call_id, name, input: waiter.row.input, for: 'result' };
  const { row, input } = waiter;
  if (row.state !== 'waiting') return { call_id, name, input, for: isAsking(waiter) ? 'answer' : 'result' };
  const remembering = waiter.runner.whyUnsafe?.(session) &&
    !session.settings.approval.includes(name) && { can_remember: true };
  return { call_id, name, input, for: 'approval', ...(row.reason && { reason: row.reason }), ...remembering };
}

/** Keeps a turn's `waiting_for` and status in step with its calls, jobs and children. */
export function updateWaiting(session: SessionState, turn: TurnState): void {
  const hasDeadline = ({ row }: Call | Job) => row.deadline !== null;
  const own = [...movedJobs(turn, session.jobs), ...turn.calls]
    .filter(hasDeadline)
    .map((waiter) => asWaiting(session, waiter));
  const ofChildren = [...session.children].flatMap(
    ({ turn, settings }) => turn?.row.waiting_for.map((call) => ({ ...call, child_id: settings.id })) ?? [],
  );
  const waiting_for = [...own, ...ofChildren];
  const waitsInChild = ({ row }: Call) =>
    row.state === 'running' && childFor(session, row.call_id)?.turn?.row.status === 'waiting';
  // A call that was moved makes the turn `waiting` only while it has nothing else to do.
  const isBetweenSteps = turn.row.progress === 'answered' || (turn.calls.length === 0 && session.children.size > 0);
  const isIdle = isBetweenSteps
    ? !turn.activity
    : isAtQueuedTask(turn) || turn.calls.some((call) => awaitedJob(call, session.jobs));
  const isWaiting =
    turn.calls.some((call) => hasDeadline(call) || waitsInChild(call)) || (isIdle && waiting_for.length > 0);
  const status = turn.row.status === 'paused' ? 'paused' : isWaiting ? 'waiting' : 'running';
  const keyOf = (calls: WaitingCall[]) => calls.map((call) => `${call.for} ${call.call_id}`).join();
  if (status !== turn.row.status || keyOf(waiting_for) !== keyOf(turn.row.waiting_for))
    updateTurn(session, turn, { waiting_for, status });
}
