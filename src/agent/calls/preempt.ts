// How a steer gets past running calls: they move to the background when its time is up, or a redirect kills them.
import { isBlank, textBlock } from '../../protocol/text.ts';
import { setEffect } from '../outputs.ts';
import { movedJobs, runningCalls } from '../selectors.ts';
import type { SessionState, TurnState } from '../state.ts';
import { CLIENT_UNKNOWN, killJobs, startJob } from './jobs.ts';
import { finishCall } from './results.ts';
import { skipCall } from './runners/run-skipped.ts';

const GOES_ON = 'It goes on until it finishes or this turn ends.';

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
    const why = call.runner.runsOn === 'client' ? CLIENT_UNKNOWN : 'The user had this call killed before it finished.';
    setEffect(session, turn, `call:${call.row.call_id}`, null);
    finishCall(session, turn, call, 'interrupted', [call.output.text, why].map(textBlock));
  }
}
