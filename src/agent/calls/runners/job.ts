// The model's `job` tool. Its results are the only way that a job's output gets into a request.

import * as z from 'zod';
import { isBlank, textBlock } from '../../../protocol/text.ts';
import { Terminal } from '../../../tools/terminal.ts';
import { setEffect } from '../../outputs.ts';
import { awaitedJob, isRunning } from '../../selectors.ts';
import type { Call, Job, SessionState, TurnState } from '../../state.ts';
import { killJobs, updateJob } from '../jobs.ts';
import { finishCall, updateCall } from '../results.ts';
import { type CoreTool, coreDefinition, inputOrError } from './core.ts';

const JobInput = z.object({
  action: z.enum(['read', 'wait', 'kill']),
  id: z.string(),
  timeout_ms: z.number().min(0).max(86_400_000).default(600_000).describe('The longest that a wait takes'),
});

const definition = coreDefinition(
  'job',
  JobInput,
  'A job is a call that goes on in the background. Each action gives its status and the output that you have not ' +
    'read yet: read at once, wait when the job ends or the user writes, and kill after ending it. Do not poll. You ' +
    'get a notice when a job ends. If you have nothing to do until a call that was moved to the background has ' +
    'ended, just reply: you will be asked again then.',
);

export const jobTool: CoreTool = {
  definition,
  runner: {
    runsOn: 'core',
    inputSchema: definition.input_schema,
    start,
    awaitedJobId: ({ input }) => String(input.id),
    endWait: (session, turn, call) => answerJobCall(session, turn, call, awaitedJob(call, session.jobs)),
  },
};

function start(session: SessionState, turn: TurnState, call: Call): void {
  const { session_id, call_id } = call.row;
  const data = inputOrError(session, turn, call, JobInput);
  if (!data) return;
  const { action, id, timeout_ms } = data;
  const job = session.jobs.get(id);
  if (job && action === 'kill') killJobs(session, [job]);
  if (job && action !== 'wait') return answerJobCall(session, turn, call, job);

  updateCall(session, turn, call, { state: 'running' });
  const report = { type: 'deadline_passed', call_id } as const;
  if (job) setEffect(session, turn, `deadline:${call_id}`, { type: 'timer', ms: timeout_ms, report });
  // A job that has left memory has ended, so every action just reads it.
  else setEffect(session, turn, `call:${call_id}`, { type: 'load_job', session_id, call_id, id });
}

/** Answers with a job's status and its unread output. */
export function answerJobCall(session: SessionState, turn: TurnState, call: Call, job: Job | undefined): void {
  if (!job) return finishCall(session, turn, call, 'error', 'This session has no job with that id.');
  const { id, status, told_at, unread } = job.row;
  const blocks = isRunning(job) ? [textBlock(job.unread.text)] : unread;
  if (isRunning(job)) job.unread = new Terminal(session.secrets);
  else updateJob(session, job, { unread: [], told_at: told_at ?? call.row.reply + 1 });
  const state = isRunning(job) ? 'is still running' : `has ended, with the status "${status}"`;
  const isEmpty = blocks.every((block) => block.type === 'text' && isBlank(block.text));
  const heading = `The job ${id} ${state}. ${isEmpty ? 'It has no new output.' : 'Its new output:'}`;
  finishCall(session, turn, call, 'ok', [textBlock(heading), ...blocks]);
}
