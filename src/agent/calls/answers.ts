// A call waits for a person's approval or answer, or for a client's result.
import { deadlineTimer } from '../../effects/effect.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { invalid, Refusal } from '../../protocol/errors.ts';
import { textOf } from '../../protocol/text.ts';
import { inSeconds } from '../../time.ts';
import { RESULT_BUDGET } from '../../tools/budget.ts';
import type { Admitted } from '../inputs/command-types.ts';
import { emitFailure, emitWait, setEffect } from '../outputs.ts';
import { isAsking } from '../selectors.ts';
import type { Call, SessionState, TurnState } from '../state.ts';
import { changeSettings } from '../tasks/settings.ts';
import { activeTurnId, endJob, jobOfCall } from './jobs.ts';
import { finishCall, updateCall } from './results.ts';
import { asWaiting } from './waiting.ts';

/** Makes a call wait until its deadline. One that is `waiting` needs an approval, and one that is `running` a result. */
export function waitForAnswer(session: SessionState, turn: TurnState, call: Call, state: 'waiting' | 'running'): void {
  const { turn_id, call_id, reply } = call.row;
  call.hasWaited = true;
  updateCall(session, turn, call, { state, deadline: inSeconds(session.settings.wait_timeout_seconds) });
  emitWait(session, turn_id, { type: 'tool.waiting', ...asWaiting(session, call) }, reply);
  setEffect(session, turn, `deadline:${call_id}`, deadlineTimer(call.row));
}

/** A deadline may have passed while no server ran, and its timer have yet to fire. */
const isInTime = ({ deadline }: { deadline: string | null }) => deadline !== null && Date.parse(deadline) > Date.now();

/** Takes an answer if the call is waiting for it, so of two answers only the first counts. */
export function answerCall(session: SessionState, answer: Admitted<'approve' | 'post_result'>): string | undefined {
  return [session, ...session.children].some((member) => answerOwnCall(member, answer)) ? answer.call_id : undefined;
}

function answerOwnCall(session: SessionState, answer: Admitted<'approve' | 'post_result'>): boolean {
  const { turn } = session;
  const job = jobOfCall(session, answer.call_id);
  if (job && isInTime(job.row) && answer.type === 'post_result') {
    emitFailure(session, activeTurnId(session, job), answer.failure);
    endJob(session, job, { status: answer.is_error ? 'error' : 'ok' }, answer.content);
    return true;
  }
  const call = turn?.calls.find(({ row }) => row.call_id === answer.call_id);
  if (!turn || !call || !isInTime(call.row) || (call.row.state === 'waiting') !== (answer.type === 'approve'))
    return false;
  if (answer.type === 'post_result') {
    if (isAsking(call)) refuseIfNoAnswer(answer.content);
    emitFailure(session, turn.row.id, answer.failure);
    finishCall(session, turn, call, answer.is_error ? 'error' : 'ok', answer.content);
  } else if (answer.approved) {
    if (answer.remember) rememberApproval(session, call);
    approve(session, turn, call, answer.sender_id);
  } else
    finishCall(session, turn, call, 'denied', `The user denied this call${answer.reason ? `: ${answer.reason}` : '.'}`);
  return true;
}

/** A person's words must reach the model whole, and a blank would pass for an answer that nobody gave. */
export function refuseIfNoAnswer(content: InputBlock[]): void {
  if (content.length === 0) throw invalid('The answer is blank. Give text, or content.');
  const { length } = textOf(content);
  if (length > RESULT_BUDGET)
    throw new Refusal(
      'too_large',
      `The answer has ${length} characters, and the limit is ${RESULT_BUDGET}. Shorten it.`,
    );
}

function approve(session: SessionState, turn: TurnState, call: Call, approved_by: string | null): void {
  const { turn_id, call_id, name } = call.row;
  updateCall(session, turn, call, { state: 'approved', deadline: null, approved_by });
  call.runner.onApproved?.(session, call);
  // A plugin's variables may have expired during the wait.
  if (call.env) call.check = 'due';
  emitWait(session, turn_id, { type: 'tool.approved', call_id, name, approved_by });
}

/** Stops the runner from asking again. The session's own `approval` list, and what plugins ask, still hold. */
function rememberApproval(session: SessionState, { runner }: Call): void {
  if (!runner.whyUnsafe?.(session)) {
    const advice = "Leave it out. To stop asking about a tool, take it off the session's approval list.";
    throw new Refusal('invalid_request', `remember: this call does not wait for lack of a sandbox. ${advice}`);
  }
  changeSettings(session, { may_run_unsandboxed: true });
}

export function endWait(session: SessionState, turn: TurnState, call: Call): void {
  if (call.row.state !== 'waiting') return call.runner.endWait?.(session, turn, call);
  const denial = `Denied: no approval came within ${session.settings.wait_timeout_seconds} seconds.`;
  finishCall(session, turn, call, 'denied', denial);
}
