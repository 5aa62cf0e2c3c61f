// How a turn is suspended: at a shutdown, for another node, or to free memory while it waits.
import { promptIsUnchecked } from '../../db/views.ts';
import { textBlock } from '../../protocol/text.ts';
import { killJobs } from '../calls/jobs.ts';
import { finishCall, LOST_CALL } from '../calls/results.ts';
import { closeDraft } from '../model/replies.ts';
import type { Action } from '../next.ts';
import { recordUsage, setEffect, updateRecovery } from '../outputs.ts';
import {
  awaitedJob,
  isSuspended,
  movedJobs,
  openRewind,
  runsHere,
  successorOf,
  unsettledSteers,
} from '../selectors.ts';
import type { Call, SessionState, TurnState } from '../state.ts';
import { endAll } from '../turns/end.ts';

const SKIPPED = 'Skipped: the server stopped during an earlier call, so this one did not run.';

/** A turn whose prompt is being checked has done nothing yet, so it is kept as a queued one is, if all of it can be. */
const mayContinue = ({ settings }: SessionState, turn: TurnState) =>
  settings.on_restart === 'resume' ||
  (promptIsUnchecked(turn.row) && unsettledSteers(turn).every(({ persist }) => persist));

/** A turn must not go on without the additions that its caller gave, which only a failed commit leaves in memory. */
export const isResumable = (session: SessionState, turn: TurnState): boolean =>
  mayContinue(session, turn) && !session.ephemeral.hasLostAdditions(turn.row);

const outlivesProcess = (session: SessionState, turn: TurnState): boolean =>
  mayContinue(session, turn) && !turn.row.input?.has_additions;

/** Whether nothing is left for the turn to do until a person or a client acts. */
export function onlyWaits(session: SessionState, turn: TurnState): boolean {
  const isBusy = (call: Call) => call.check === 'running' || isRunningHere(session, call);
  if ([...session.children].some((child) => child.turn && !onlyWaits(child, child.turn))) return false;
  return (
    !turn.activity && !openRewind(session) && !turn.calls.some(isBusy) && !movedJobs(turn, session.jobs).some(runsHere)
  );
}

/** A wait for a job needs this process only if the job does. */
function isRunningHere({ jobs }: SessionState, call: Call): boolean {
  const job = awaitedJob(call, jobs);
  return call.row.state === 'running' && ['server', 'core'].includes(call.runner.runsOn) && (!job || runsHere(job));
}

/** Children are suspended only with their root, which would otherwise wait for one that can no longer go on. */
export function suspendIfWaiting(session: SessionState, turn: TurnState): void {
  if (session.root || isSuspended(turn) || successorOf(session.server)) return;
  if (!outlivesProcess(session, turn) || !onlyWaits(session, turn)) return;
  for (const member of [...session.children, session]) if (member.turn) suspend(member, member.turn);
}

const STARTS_WORK = new Set<Action['type']>([
  'check_turn',
  'load_history',
  'compact',
  'ask_model',
  'check_call',
  'start_call',
]);

/** A turn that is to be handed over starts nothing more here, unless it has to stay anyway for a call that was moved. */
export const isLeftToSuccessor = (session: SessionState, turn: TurnState, { type }: Action): boolean =>
  STARTS_WORK.has(type) && !!successorOf(session.server) && !movedJobs(turn, session.jobs).some(runsHere);

/** Stops all that cannot go to another node. A reply that was being written is asked for again there. */
export function leave(session: SessionState): void {
  for (const child of session.children) leave(child);
  const { turn } = session;
  if (!turn) return killJobs(session, session.jobs.values(), 'lost');
  // The turn's context is only half gathered.
  if (turn.activity?.type === 'preparing') turn.prompt = undefined;
  stopActivity(session, turn);
  loseRunningWork(session, turn);
}

/** The grace period is over. */
export function shutDown(session: SessionState): void {
  const { turn } = session;
  if (!turn || !outlivesProcess(session, turn)) return endAll(session, 'shutdown');
  for (const child of session.children) shutDown(child);
  suspend(session, turn);
  loseRunningWork(session, turn);
}

/** The turn still takes commands, and starts nothing more in this process. */
function suspend(session: SessionState, turn: TurnState): void {
  stopActivity(session, turn);
  updateRecovery(session, turn, { was_put_aside: true });
}

function stopActivity(session: SessionState, turn: TurnState): void {
  if (turn.activity?.type === 'writing') closeDraft(session, turn, turn.activity, 'shutdown');
  if (turn.activity?.type === 'summarising') recordUsage(session, turn, turn.activity);
  for (const key of turn.effects) setEffect(session, turn, key, null);
  turn.activity = undefined;
}

/** Ends the tools and jobs that cannot outlive the process. The calls after one were planned on its success. */
export function loseRunningWork(session: SessionState, turn: TurnState): void {
  const running = turn.calls.filter((call) => isRunningHere(session, call));
  killJobs(session, [...session.jobs.values()].filter(runsHere), 'lost');
  for (const call of turn.calls.filter(({ row }) => running.length > 0 && !row.outcome)) {
    if (running.includes(call))
      finishCall(session, turn, call, 'interrupted', [call.output.text, LOST_CALL].map(textBlock));
    else if (call.row.state !== 'running') finishCall(session, turn, call, 'skipped', SKIPPED);
  }
}

/** Returns when a waiting session must next be in memory, which may be never, or undefined if it cannot leave. */
export function wakeTime(session: SessionState): number | undefined {
  const { turn, jobs } = session;
  if (!turn || !outlivesProcess(session, turn) || !onlyWaits(session, turn)) return undefined;
  const hasOtherTimer = turn.clock.alarm !== undefined || turn.calls.some((call) => awaitedJob(call, jobs));
  if (hasOtherTimer || [...jobs.values()].some(runsHere)) return undefined;
  const deadlines = [...turn.calls, ...jobs.values()].flatMap(({ row }) =>
    row.deadline ? Date.parse(row.deadline) : [],
  );
  const ofChildren = [...session.children].map(wakeTime);
  return ofChildren.every((time) => time !== undefined) ? Math.min(...deadlines, ...ofChildren) : undefined;
}
