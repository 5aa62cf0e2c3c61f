import type { Report } from '../../effects/effect.ts';
import { textBlock } from '../../protocol/text.ts';
import { endWait } from '../calls/answers.ts';
import { takeCallCheck } from '../calls/dispatch.ts';
import { activeTurnId, addOutput, endJob, jobOfCall, newJob } from '../calls/jobs.ts';
import { finishCall } from '../calls/results.ts';
import { noResultInTime } from '../calls/runners/client.ts';
import { answerJobCall } from '../calls/runners/job.ts';
import { finishPiece } from '../model/compaction.ts';
import { finishReply, takeModelEvent } from '../model/replies.ts';
import { emit, emitFailure } from '../outputs.ts';
import { finishRewind } from '../rewinds.ts';
import { rootOf } from '../selectors.ts';
import type { Job, SessionState, TurnEnd, TurnState } from '../state.ts';
import { endTurn } from '../turns/end.ts';
import { takeOutputCheck } from '../turns/output.ts';
import { takeContext, takeHistory, takePrompt, takeTurnCheck } from '../turns/prepare.ts';

type CallReport = Exclude<Extract<Report, { call_id: string }>, { type: 'checkpoint_failed' }>;

export const internalError = (code: string, message: string): TurnEnd => ({
  status: 'failed',
  reason: 'internal_error',
  error: { code, message },
});

/** Takes a report from an effect of a job, a rewind or the active turn. Stale reports never get this far. */
export function takeReport(session: SessionState, report: Report): void {
  if (report.type === 'rewound') return finishRewind(session, report);
  const root = rootOf(session);
  if (report.type === 'checkpoint_failed')
    return emit(root, root.turn?.row.id ?? null, { ...report, type: 'checkpoint.failed' });
  const job = 'call_id' in report && jobOfCall(session, report.call_id);
  if (job) return takeJobReport(session, job, report);
  const { turn } = session;
  if (!turn) throw new Error(`A session with no turn was sent the report ${report.type}.`);
  const { activity } = turn;
  switch (report.type) {
    case 'prompt_loaded':
      return takePrompt(session, turn, report);
    case 'turn_checked':
      return takeTurnCheck(session, turn, report);
    case 'history_loaded':
      return takeHistory(session, turn, report);
    case 'context_gathered':
      return takeContext(session, turn, report);
    case 'owner_checked':
      turn.activity = undefined;
      turn.ownerBudget = report.isSpent ? 'spent' : 'left';
      return;
    case 'output_checked':
      return takeOutputCheck(session, turn, report.fault);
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
      return endWait(session, turn, call);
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
      const rest = job.runner?.restOfResult?.(session, job, report) ?? report.content;
      return endJob(session, job, { status: report.isError ? 'error' : 'ok' }, rest);
    }
    case 'deadline_passed':
      return endJob(session, job, { status: 'error', is_unknown: true }, [textBlock(noResultInTime(session))]);
  }
}

function showOutput(
  session: SessionState,
  turn_id: string | null,
  { type: _, ...shown }: Report & { type: 'output_shown' },
): void {
  session.outputs.events.push({ type: 'live', data: { type: 'tool.output', ...shown }, turn_id });
}
