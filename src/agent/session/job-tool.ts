import { describeIssues } from '../../protocol/errors.ts';
import { withoutNulls } from '../../protocol/json.ts';
import { isBlank, textBlock } from '../../protocol/text.ts';
import { newOutput } from '../../tools/budget.ts';
import { JobInput } from '../../tools/core.ts';
import { type Call, isRunning, type Job, type TurnState } from '../turn/state.ts';
import { finishCall, updateCall } from './calls.ts';
import { killJobs, updateJob } from './jobs.ts';
import { type SessionState, setEffect } from './state.ts';

// The model's `job` tool. Its results are the only way that a job's output gets into a request.

export function startJobCall(session: SessionState, turn: TurnState, call: Call): void {
  const { session_id, call_id } = call.row;
  const { data, error } = JobInput.safeParse(withoutNulls(call.input));
  if (error) return finishCall(session, turn, call, 'error', `The input does not fit: ${describeIssues(error)}.`);
  const { action, id, timeout_ms } = data;
  const job = session.jobs.get(id);
  if (job && action === 'kill') killJobs(session, [job]);
  if (job && action !== 'wait') return answerJobCall(session, turn, call, job);

  // A job that has left memory has ended, so all that can be done is to read it.
  call.job = job ? data : { ...data, action: 'read' };
  updateCall(session, turn, call, { state: 'running' });
  const report = { type: 'deadline_passed', call_id } as const;
  if (job) setEffect(session, turn, `deadline:${call_id}`, { type: 'timer', ms: timeout_ms, report });
  else setEffect(session, turn, `call:${call_id}`, { type: 'load_job', session_id, call_id, id });
}

export function endWait(session: SessionState, turn: TurnState, call: Call): void {
  answerJobCall(session, turn, call, session.jobs.get(call.job?.id ?? ''));
}

/** Answers with a job's status and its unread output. */
export function answerJobCall(session: SessionState, turn: TurnState, call: Call, job: Job | undefined): void {
  if (!job) return finishCall(session, turn, call, 'error', 'This session has no job with that id.');
  const { id, status, told_at, unread } = job.row;
  const blocks = isRunning(job) ? [textBlock(job.unread.text)] : unread;
  if (isRunning(job)) job.unread = newOutput();
  else updateJob(session, job, { unread: [], told_at: told_at ?? call.row.reply + 1 });
  const state = isRunning(job) ? 'is still running' : `has ended, with the status "${status}"`;
  const isEmpty = blocks.every((block) => block.type === 'text' && isBlank(block.text));
  const heading = `The job ${id} ${state}. ${isEmpty ? 'It has no new output.' : 'Its new output:'}`;
  finishCall(session, turn, call, 'ok', [textBlock(heading), ...blocks]);
}
