import type { Report } from '../effects/effect.ts';
import type { TurnEnd, TurnState } from '../turn/state.ts';
import { expireCall, finishCall } from './calls.ts';
import { finishPiece } from './compaction.ts';
import { endTurn } from './end.ts';
import { takeContext, takeHistory } from './prepare.ts';
import { finishReply, takeModelEvent } from './replies.ts';
import { emit, type SessionState } from './state.ts';

export const internalError = (code: string, message: string): TurnEnd => ({
  status: 'failed',
  reason: 'internal_error',
  error: { code, message },
});

/** Takes a report from one of the active turn's effects. The runner has already dropped those that are stale. */
export function takeReport(session: SessionState, report: Report): void {
  const { turn } = session;
  if (!turn) throw new Error(`A session with no turn was sent the report ${report.type}.`);
  const { activity } = turn;
  switch (report.type) {
    case 'history_loaded':
      return takeHistory(session, turn, report);
    case 'context_gathered':
      return takeContext(session, turn, report);
    case 'model_event':
      if (activity?.type === 'writing') takeModelEvent(session, turn, activity, report.event);
      if (activity?.type === 'summarising') activity.reader.take(report.event);
      return;
    case 'model_done':
      if (activity?.type === 'writing') finishReply(session, turn, activity);
      if (activity?.type === 'summarising') finishPiece(session, turn, activity);
      return;
    case 'backed_off':
      turn.activity = undefined;
      return;
    case 'effect_failed':
      return endTurn(session, turn, internalError('internal_error', report.message));
    default:
      return takeCallReport(session, turn, report);
  }
}

function takeCallReport(session: SessionState, turn: TurnState, report: Extract<Report, { call_id: string }>): void {
  const { call_id } = report;
  const turn_id = turn.row.id;
  const call = turn.calls.find(({ row }) => row.call_id === call_id);
  if (!call) throw new Error(`A call that has finished was sent the report ${report.type}.`);
  switch (report.type) {
    case 'call_checked':
      call.check = 'passed';
      if (report.failure) emit(session, turn_id, { type: 'plugin.failed', ...report.failure });
      if (report.blocked !== undefined) finishCall(session, turn, call, 'denied', report.blocked);
      return;
    case 'tool_output':
      call.output.add(report.text);
      session.outputs.events.push({ type: 'live', data: { type: 'tool.output', call_id, text: report.text }, turn_id });
      return;
    case 'tool_done':
      return finishCall(session, turn, call, report.isError ? 'error' : 'ok', report.content);
    case 'deadline_passed':
      return expireCall(session, turn, call);
  }
}
