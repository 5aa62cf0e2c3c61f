import { isBlank, textBlock } from '../../protocol/text.ts';
import { MAX_DELAY_MS } from '../../time.ts';
import { clockShouldRun, dueAt, readClock } from '../turn/clock.ts';
import { movedJobs, runningCalls, type TurnState } from '../turn/state.ts';
import { finishCall } from './calls.ts';
import { CLIENT_UNKNOWN, killJobs, startJob } from './jobs.ts';
import { skipCall } from './skipped.ts';
import { type SessionState, setEffect } from './state.ts';

// How a steer gets past running calls: they are moved to the background when its time is up, or a redirect kills them.

const GOES_ON = 'It goes on until it finishes or this turn ends.';

/** Starts or stops the turn's clock, and sets a timer for the first steer that will be due. */
export function updateClock(session: SessionState, turn: TurnState, now: number): void {
  const { clock } = turn;
  const reading = readClock(clock, now);
  const runs = clockShouldRun(turn);
  clock.total = reading;
  clock.startedAt = runs ? now : undefined;
  const due = runs ? dueAt(turn) : reading;
  const alarm = due > reading && Number.isFinite(due) ? due : undefined;
  if (alarm === clock.alarm) return;
  clock.alarm = alarm;
  const ms = Math.min(Math.ceil(due - reading), MAX_DELAY_MS);
  setEffect(session, turn, 'clock', alarm === undefined ? null : { type: 'timer', ms, report: { type: 'steer_due' } });
}

export function moveCalls(session: SessionState, turn: TurnState): void {
  for (const call of runningCalls(turn)) {
    const { id, output } = startJob(session, turn, call, false).row;
    const moved = `The user stepped in, so this call was moved to the background as the job ${id}. ${GOES_ON}`;
    const texts = isBlank(output) ? [moved] : [`${moved} Its output so far:`, output];
    finishCall(session, turn, call, 'background', texts.map(textBlock));
  }
  for (const call of turn.calls.filter(({ row }) => !row.outcome)) skipCall(session, turn, call);
}

export function killCalls(session: SessionState, turn: TurnState): void {
  killJobs(session, movedJobs(turn, session.jobs));
  for (const call of runningCalls(turn)) {
    const why = call.row.deadline ? CLIENT_UNKNOWN : 'The user had this call killed before it finished.';
    setEffect(session, turn, `call:${call.row.call_id}`, null);
    finishCall(session, turn, call, 'interrupted', [call.output.text, why].map(textBlock));
  }
}
