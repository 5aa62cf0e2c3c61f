import type { HistoryState, SettingsRow, TurnRow } from '../db/schema.ts';
import { promptIsUnchecked } from '../db/views.ts';
import type { OutputSchema } from '../protocol/turns.ts';
import { isCutOff } from '../providers/reply/stop-reasons.ts';
import { dueSummary } from './model/when-to-compact.ts';
import {
  awaitedJob,
  hasPending,
  isAsking,
  isPaused,
  isRunning,
  isStopping,
  isSuspended,
  movedJobs,
  runningCalls,
  runsUnattended,
} from './selectors.ts';
import type { Call, Draft, Job, TurnEnd, TurnPrompt, TurnState } from './state.ts';
import { clockShouldRun, dueAt, readClock } from './steers/clock.ts';

export type Action =
  | { type: 'check_turn' | 'load_history' }
  | { type: 'check_owner'; owner: string }
  | { type: 'check_output'; schema: OutputSchema }
  | { type: 'ask_model'; prompt: TurnPrompt }
  | { type: 'compact'; prompt: TurnPrompt; through: number }
  | { type: 'cut_reply'; draft: Draft }
  | { type: 'check_call' | 'ask_approval' | 'start_call' | 'skip_call' | 'end_wait'; call: Call }
  | { type: 'move_calls' }
  | { type: 'end'; end: TurnEnd };

/** What the decision takes from the turn's session and server. */
export interface TurnContext extends Pick<SettingsRow, 'approval' | 'max_steps' | 'owner'> {
  isOverBudget: boolean;
  isRewinding: boolean;
  canStartChild: boolean;
  history: HistoryState;
  jobs: ReadonlyMap<string, Job>;
  contextTokens: number | undefined;
  maxJobs: number;
  /** In milliseconds, from any fixed moment. */
  now: number;
}

/** What a turn does next, or undefined if it has to wait for an input. This function is pure. */
export function next(turn: TurnState, context: TurnContext): Action | undefined {
  const { activity, prompt } = turn;
  // The last reply after a `stop` takes no more steers, so there is nothing to cut it for.
  if (activity?.type === 'writing' && !activity.isLast && hasPending(turn, 'cancelsReply'))
    return { type: 'cut_reply', draft: activity };
  if (activity || isSuspended(turn) || context.isRewinding) return undefined;
  if (turn.calls.length > 0) return nextForCalls(turn, context) ?? nextForWaiting(turn, context);
  if (turn.row.recovery?.awaits_resume) return undefined;
  // Seeing the slot empty and ending the turn are one step, so no steer can fall between them.
  const moved = movedJobs(turn, context.jobs);
  const end = endOf(turn, context, moved.length > 0);
  const { output_schema: schema, reply } = turn.row;
  if (end?.reason === 'answered' && schema && turn.fittingReply !== reply) return { type: 'check_output', schema };
  // Ending kills the calls that were moved. Only a `stop` asks for that, whereas a failure or a limit can wait for them.
  if (end) return moved.some(runsUnattended) && !isStopping(turn) ? undefined : { type: 'end', end };
  if (promptIsUnchecked(turn.row)) return isPaused(turn) ? undefined : { type: 'check_turn' };
  const hasNothingToRead = turn.row.progress === 'answered' && !hasPending(turn) && moved.every(isRunning);
  if (hasNothingToRead) return undefined;
  if (!prompt) return isPaused(turn) ? undefined : { type: 'load_history' };
  const through = dueSummary(turn, prompt, context.history, context.contextTokens);
  if (!through && turn.row.kind === 'compaction')
    return { type: 'end', end: { status: 'completed', reason: 'answered' } };
  if (isPaused(turn)) return undefined;
  if (context.owner !== null && !turn.ownerBudget) return { type: 'check_owner', owner: context.owner };
  return through ? { type: 'compact', prompt, through } : { type: 'ask_model', prompt };
}

function endOf(turn: TurnState, context: TurnContext, awaitsJobs: boolean): TurnEnd | undefined {
  const { progress, steps, kind } = turn.row;
  const { history, isOverBudget, max_steps } = context;
  if (turn.error) return { status: 'failed', reason: 'model_error', error: turn.error };
  if (progress === 'stopped') return { status: 'completed', reason: 'stopped' };
  if (progress === 'answered' && !hasPending(turn) && !awaitsJobs)
    return { status: 'completed', reason: reasonAfterReply(turn.row) };
  // The steer that cut the reply was retracted, and the model cannot go on from its own half sentence.
  if (progress === 'cut' && !hasPending(turn) && !isPaused(turn)) return { status: 'interrupted', reason: 'user' };
  const hasCompacted = kind === 'compaction' && history.summarised === history.length;
  if (isOverBudget && !hasCompacted) return { status: 'completed', reason: 'token_budget' };
  return steps >= max_steps ? { status: 'completed', reason: 'max_steps' } : undefined;
}

/** Only a reply that is whole, and has words, is an answer. */
function reasonAfterReply({ stop_reason, reply }: TurnRow) {
  if (stop_reason === 'refusal') return 'refused';
  if (isCutOff(stop_reason)) return 'max_tokens';
  return reply === null ? 'no_answer' : 'answered';
}

/** Neighbouring calls of one group run together. */
const groupOf = ({ runner }: Call) => (runner.readOnly ? 'reads' : runner.runsOn === 'child' ? 'tasks' : undefined);

/** Calls run in order, but for those of one group. */
export function nextForCalls(
  turn: TurnState,
  context: Pick<TurnContext, 'approval' | 'canStartChild'>,
): Action | undefined {
  const { approval, canStartChild } = context;
  const [paused, skips] = [isPaused(turn), hasPending(turn, 'skipsCalls')];
  let first: Call | undefined;
  for (const call of turn.calls) {
    const { state, name, reason } = call.row;
    if (state === 'finished') continue;
    if (first && (!groupOf(call) || groupOf(call) !== groupOf(first))) break;
    first ??= call;
    if (skips && (state === 'waiting' || isAsking(call) || call.check === 'running'))
      return { type: 'skip_call', call };
    const needsApproval = state === 'planned' && call.check === 'passed' && (!!reason || approval.includes(name));
    if (needsApproval && !skips) return { type: 'ask_approval', call };
    if ((state !== 'planned' && state !== 'approved') || call.check === 'running' || paused) continue;
    // What the person has written already may be the answer.
    if (skips || (call.runner.runsOn === 'person' && hasPending(turn))) return { type: 'skip_call', call };
    if (canStartChild || call.runner.runsOn !== 'child')
      return { type: call.check === 'due' ? 'check_call' : 'start_call', call };
  }
  return undefined;
}

/** No call can start. A steer may yet end the wait for those that are running. */
function nextForWaiting(turn: TurnState, context: TurnContext): Action | undefined {
  const { jobs, maxJobs, max_steps, isOverBudget, now } = context;
  for (const call of turn.calls) {
    const job = awaitedJob(call, jobs);
    if (job && (hasPending(turn) || !isRunning(job))) return { type: 'end_wait', call };
  }
  if (!clockShouldRun(turn) || readClock(turn.clock, now) < dueAt(turn)) return undefined;
  const fits = [...jobs.values()].filter(isRunning).length + runningCalls(turn).length <= maxJobs;
  // After the last step, no request could take the steer to the model.
  return fits && turn.row.steps < max_steps && !isOverBudget ? { type: 'move_calls' } : undefined;
}
