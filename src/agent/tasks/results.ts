// What a child's end means for its root.
import type { TurnRow } from '../../db/schema.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { textBlocks } from '../../protocol/text.ts';
import { endJob, jobOfCall } from '../calls/jobs.ts';
import { finishCall } from '../calls/results.ts';
import type { SessionState, TurnState } from '../state.ts';

/** The root's running call that a child works for, or the job that was made of it. */
export function waiterFor(root: SessionState, { settings }: SessionState) {
  const call_id = settings.parent?.call_id ?? '';
  const call = root.turn?.calls.find(({ row }) => row.call_id === call_id && row.state === 'running');
  return { call, job: jobOfCall(root, call_id) };
}

/** Gives the result of a child's turn to its root. */
export function reportToRoot(child: SessionState, turn: TurnState): void {
  const { root } = child;
  if (!root?.children.delete(child)) return;
  const { call, job } = waiterFor(root, child);
  const { status, content } = resultOf(turn);
  if (job) endJob(root, job, { status }, content);
  else if (call && root.turn) finishCall(root, root.turn, call, status, content);
}

function resultOf({ row, steers }: TurnState): { status: 'ok' | 'error'; content: InputBlock[] } {
  const direct = [...steers.values()].filter(({ relay_of, status }) => !relay_of && status === 'delivered').length;
  // A steer's words are ephemeral, and a result is stored.
  const steered =
    direct > 0
      ? `[Notice from the server: the user steered this task directly, with ${direct} ${direct > 1 ? 'messages' : 'message'}. It may have done other than you asked.]`
      : null;
  const hasAnswer = (row.reason === 'answered' || row.reason === 'stopped') && !!row.output;
  return {
    status: hasAnswer ? 'ok' : 'error',
    content: textBlocks([steered, hasAnswer ? null : failureOf(row), row.output]),
  };
}

function failureOf({ status, reason, error, output }: TurnRow): string {
  const cause = error ? `${reason}: ${error.message}` : reason;
  return `The task ended as ${status} (${cause}), with no answer. What it changed is still there.${output ? ' Its last words:' : ''}`;
}
