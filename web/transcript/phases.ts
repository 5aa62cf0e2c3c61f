// The words in a call's heading.
import { type CallPhase, type CallState, taskSubjectOf } from '../../src/client/calls.ts';
import { escapeInvisible } from '../parts/format.ts';

export const PHASES: Record<CallPhase, string> = {
  planned: 'Not started',
  approval: 'Needs approval',
  approved: 'Approved, not started',
  result: 'Waiting for the client',
  answer: 'Needs your answer',
  running: 'Running',
  ok: 'Done',
  error: 'Error',
  skipped: 'Skipped',
  denied: 'Denied',
  interrupted: 'Interrupted',
  background: 'In the background',
  killed: 'Killed',
  lost: 'Lost',
  unsuccessful: 'Did not succeed',
};

export const asText = (value: unknown) =>
  escapeInvisible(typeof value === 'string' ? value : JSON.stringify(value, null, 2));

export function summaryOf(call: Pick<CallState, 'name' | 'input'>): string {
  const { name, input } = call;
  // Each of these shows in full elsewhere.
  if (name === 'ask_user' || name === 'plan') return '';
  const main =
    taskSubjectOf(call) ?? input.command ?? input.pattern ?? input.file_path ?? Object.values(input)[0] ?? '';
  return asText(typeof main === 'string' ? main.slice(0, 300) : main).slice(0, 300);
}
