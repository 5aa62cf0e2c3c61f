import type { Report } from '../../effects/effect.ts';
import { textBlock, textOf } from '../../protocol/text.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import { unstreamedPart } from '../../tools/builtin/bash.ts';
import type { Job, TurnEnd, TurnState } from '../turn/state.ts';
import { finishCall } from './calls.ts';
import { finishPiece } from './compaction.ts';
import { takeCallCheck } from './dispatch.ts';
import { endTurn } from './end.ts';
import { answerJobCall, endWait } from './job-tool.ts';
import { activeTurnId, addOutput, CLIENT_UNKNOWN, clearOutput, endJob, jobOfCall, newJob } from './jobs.ts';
import { takeContext, takeHistory } from './prepare.ts';
import { takeTurnCheck } from './prompt.ts';
import { finishReply, takeModelEvent } from './replies.ts';
import { emitFailure, type SessionState } from './state.ts';
import { asWaiting } from './waiting.ts';

type CallReport = Extract<Report, { call_id: string }>;

export const internalError = (code: string, message: string): TurnEnd => ({
  status: 'failed',
  reason: 'internal_error',
  error: { code, message },
});

/** Takes a report from an effect of a job or of the active turn. The runner has already dropped those that are stale. */
export function takeReport(session: SessionState, report: Report): void {
  const job = 'call_id' in report && jobOfCall(session, report.call_id);
  if (job) return takeJobReport(session, job, report);
  const { turn } = session;
  if (!turn) throw new Error(`A session with no turn was sent the report ${report.type}.`);
  const { activity } = turn;
  switch (report.type) {
    case 'turn_checked':
      return takeTurnCheck(session, turn, report);
    case 'history_loaded':
      return takeHistory(session, turn, report);
    case 'context_gathered':
      return takeContext(session, turn, report);
    case 'model_event':
      if (activity?.type === 'writing') takeModelEvent(session, turn, activity, report.event);
      if (activity?.type === 'summarising') activity.reader.take(report.event);
      return;
    case 'model_done':
      if (turn.prompt) turn.prompt.limits = report.limits;
      if (activity?.type === 'writing') finishReply(session, turn, activity);
      if (activity?.type === 'summarising') finishPiece(session, turn, activity);
      return;
    case 'backed_off':
      turn.activity = undefined;
      return;
    case 'steer_due':
      turn.clock.alarm = undefined;
      return;
    case 'effect_failed':
      return endTurn(session, turn, internalError('internal_error', report.message));
    default:
      return takeCallReport(session, turn, report);
  }
}

function takeCallReport(session: SessionState, turn: TurnState, report: CallReport): void {
  const { call_id } = report;
  const turn_id = turn.row.id;
  const call = turn.calls.find(({ row }) => row.call_id === call_id);
  if (!call) throw new Error(`A call that has finished was sent the report ${report.type}.`);
  switch (report.type) {
    case 'call_checked':
      return takeCallCheck(session, turn, call, report);
    case 'hook_failed':
      return emitFailure(session, turn_id, report.failure);
    case 'tool_output':
      return call.output.add(report.text);
    case 'output_shown':
      return showOutput(session, turn_id, report);
    case 'tool_done':
      return finishCall(session, turn, call, report.isError ? 'error' : 'ok', report.content);
    case 'job_loaded':
      return answerJobCall(session, turn, call, report.row && newJob(report.row));
    case 'deadline_passed':
      if (call.job) return endWait(session, turn, call);
      return finishCall(session, turn, call, 'denied', timedOut(session, asWaiting(session, call).for));
  }
}

function takeJobReport(session: SessionState, job: Job, report: CallReport): void {
  switch (report.type) {
    case 'hook_failed':
      return emitFailure(session, activeTurnId(session, job), report.failure);
    case 'tool_output':
      return addOutput(job, report.text);
    case 'output_shown':
      return showOutput(session, activeTurnId(session, job), report);
    case 'tool_done': {
      const { isError, content } = report;
      // A plugin may know from a command's whole result what it could not from its lines.
      if (job.row.name === 'bash' && session.server.plugins.has('post_tool_call')) clearOutput(job);
      const repeats = job.row.name === 'bash' && job.output.text !== '';
      const rest = repeats ? [textBlock(unstreamedPart(textOf(content), isError))] : content;
      return endJob(session, job, { status: isError ? 'error' : 'ok' }, rest);
    }
    case 'deadline_passed':
      return endJob(session, job, { status: 'error', is_unknown: true }, [textBlock(timedOut(session, 'result'))]);
  }
}

function showOutput(
  session: SessionState,
  turn_id: string | null,
  { type: _, ...shown }: Report & { type: 'output_shown' },
): void {
  session.outputs.events.push({ type: 'live', data: { type: 'tool.output', ...shown }, turn_id });
}

/** A client that never answered may have run its call all the same. */
function timedOut({ settings }: SessionState, wanted: WaitingCall['for']): string {
  const inTime = `came within ${settings.wait_timeout_seconds} seconds.`;
  return wanted === 'approval' ? `Denied: no approval ${inTime}` : `No result ${inTime} ${CLIENT_UNKNOWN}`;
}
