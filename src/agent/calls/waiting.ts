import type { InputBlock } from '../../protocol/content.ts';
import { notFound, Refusal } from '../../protocol/errors.ts';
import type { Approval, WaitingCall } from '../../protocol/tools.ts';
import type { LiveSession } from '../session.ts';
import type { LiveTurn } from '../turn.ts';
import type { Call } from './batch.ts';

export type Answer =
  ({ for: 'approval' } & Approval) | { for: 'result'; content: InputBlock[]; is_error?: boolean | undefined };

export function skipIfSteered(turn: LiveTurn, call: Call): boolean {
  if (!turn.slot.holds('skipsCalls')) return false;
  turn.batch.finish(call, 'skipped', 'Skipped: the user sent a message before this call started. Read it first.');
  return true;
}

/** Waits until a call is answered, runs out of time or ends with its turn. A client's running call is never skipped. */
export async function waitForAnswer(turn: LiveTurn, call: Call, waitingFor: WaitingCall['for']): Promise<void> {
  const seconds = turn.session.row.wait_timeout_seconds;
  const deny = () => turn.batch.finish(call, 'denied', `Denied: no ${waitingFor} came within ${seconds} seconds.`);
  const timer = setTimeout(deny, seconds * 1000);
  turn.batch.setWaiting(call, waitingFor);
  while (call.waitingFor && !turn.ended) {
    if (call.row.started || !skipIfSteered(turn, call)) await turn.changed();
  }
  clearTimeout(timer);
}

/** Takes a client's answer. It has its effect in this step, so that of two answers only the first counts. */
export async function answerCall(session: LiveSession, callId: string, answer: Answer): Promise<void> {
  const batch = session.queue.active?.batch;
  const call = batch?.calls.find(({ row }) => row.call_id === callId);
  if (!batch || call?.waitingFor !== answer.for) return refuse(session, callId, answer);
  if (answer.for === 'result') batch.finish(call, answer.is_error ? 'error' : 'ok', answer.content);
  else if (answer.approved) batch.setWaiting(call, undefined);
  else
    batch.finish(
      call,
      'denied',
      answer.reason ? `The user denied this call: ${answer.reason}` : 'The user denied this call.',
    );
}

async function refuse(session: LiveSession, callId: string, answer: Answer): Promise<never> {
  await session.journal.committed();
  const { outcome } = (await session.runtime.store.read.call(session.row.id, callId)) ?? notFound('tool call', callId);
  const state = outcome ? `has finished (${outcome})` : `is not waiting for its ${answer.for}`;
  throw new Refusal(
    'tool_call_not_waiting',
    `The call ${state}. The turn's waiting_for lists those that wait.`,
    outcome ? { outcome } : {},
  );
}
