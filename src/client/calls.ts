// The part of a transcript that follows tool calls, with their jobs and their output.

import type { InputBlock, Message } from '../protocol/content.ts';
import type { Event } from '../protocol/events.ts';
import type { Job } from '../protocol/jobs.ts';
import type { Session } from '../protocol/sessions.ts';
import { NEVER_STARTED, textOf, wholeCharacters } from '../protocol/text.ts';
import type { Outcome, ToolCall } from '../protocol/tools.ts';

/** The phases of a call that has not ended, in order. `approval`, `result` and `answer` name what the call waits for. */
const OPEN_PHASES = ['planned', 'approval', 'approved', 'running', 'result', 'answer', 'background'] as const;

/** A job's call ends as its job does. `unsuccessful` is a failure known only from a message, as in a fork's replay. */
export type CallPhase = (typeof OPEN_PHASES)[number] | Outcome | Job['status'] | 'unsuccessful';

export interface CallState {
  call_id: string;
  name: string;
  input: Record<string, unknown>;
  phase: CallPhase;
  /** The child session that made the call. Such a call is in no message, and is known only if it has waited. */
  child_id?: string;
  /** For a call of `task`, the child session that does its work. */
  task_child_id?: string;
  /** Why the call needs an approval. */
  reason?: string | null;
  can_remember?: boolean;
  approved_by?: string | null;
  /** Known as soon as the call has finished, which is before the history has it. A job's only says that it began. */
  result?: InputBlock[];
  job?: Job;
  /** The end of what the call printed, once it has ended. `outputOf` gives it at any time. */
  output?: string;
}

export interface Calls {
  calls: ReadonlyMap<string, CallState>;
  /** The end of what each open call has printed. Kept apart from `calls`, so that a delta does not copy them all. */
  liveOutput: ReadonlyMap<string, string>;
}

type CallUpdate = Partial<CallState> & Pick<CallState, 'call_id' | 'phase'>;

const OUTPUT_CHARACTERS = 20_000;
const SHORTENED = '[Earlier output is not shown]\n';

function progressOf(phase: CallPhase): number {
  const index = (OPEN_PHASES as readonly CallPhase[]).indexOf(phase);
  return index < 0 ? OPEN_PHASES.length : index;
}

export const hasEnded = ({ phase }: CallState): boolean => progressOf(phase) === OPEN_PHASES.length;

export const isWaiting = ({ phase }: CallState): boolean => ['approval', 'result', 'answer'].includes(phase);

export const outputOf = ({ calls, liveOutput }: Calls, callId: string): string =>
  liveOutput.get(callId) ?? calls.get(callId)?.output ?? '';

export const callsIn = ({ calls }: Calls, phase: CallPhase): CallState[] =>
  [...calls.values()].filter((call) => call.phase === phase);

/** What a call of `task` is about. */
export function taskSubjectOf({ name, input }: Pick<CallState, 'name' | 'input'>): string | undefined {
  const subject = input.title || input.prompt;
  return name === 'task' && typeof subject === 'string' ? subject : undefined;
}

export const tailOf = (text: string, characters: number): string =>
  text.slice(wholeCharacters(text, Math.max(text.length - characters, 0)));

/** Replaces what a call has printed. */
export function withOutput<State extends Calls>(state: State, callId: string, text: string): State {
  const call = state.calls.get(callId);
  const output = text.length > OUTPUT_CHARACTERS ? SHORTENED + tailOf(text, OUTPUT_CHARACTERS) : text;
  if (call && hasEnded(call)) return { ...state, calls: new Map(state.calls).set(callId, { ...call, output }) };
  return { ...state, liveOutput: new Map(state.liveOutput).set(callId, output) };
}

export function withCalls<State extends Calls>(state: State, updates: readonly CallUpdate[]): State {
  if (updates.length === 0) return state;
  const [calls, liveOutput] = [new Map(state.calls), new Map(state.liveOutput)];
  for (const update of updates) {
    const call = merge(calls.get(update.call_id), update);
    if (!call) continue;
    if (hasEnded(call)) {
      call.output ??= liveOutput.get(call.call_id);
      liveOutput.delete(call.call_id);
    }
    calls.set(call.call_id, call);
  }
  return { ...state, calls, liveOutput };
}

/** Returns nothing for the result of a call whose start is not loaded. */
function merge(known: CallState | undefined, update: CallUpdate): CallState | undefined {
  const { name, input } = known ?? update;
  if (!name || !input) return undefined;
  const job = known?.job?.ended_at ? known.job : (update.job ?? known?.job);
  const furthest = known && progressOf(known.phase) >= progressOf(update.phase) ? known : update;
  const result = update.result ?? known?.result;
  // The server calls the end of a wait for an approval `interrupted`, which reads as if the call had begun.
  const neverRan = furthest.phase === 'interrupted' && result && textOf(result) === NEVER_STARTED;
  return {
    call_id: update.call_id,
    name,
    input,
    phase: job ? phaseOfJob(job) : neverRan ? 'skipped' : furthest.phase,
    child_id: known?.child_id ?? update.child_id,
    task_child_id: known?.task_child_id ?? update.task_child_id,
    reason: known?.reason ?? update.reason,
    can_remember: known?.can_remember ?? update.can_remember,
    approved_by: known?.approved_by ?? update.approved_by,
    result,
    job,
    output: known?.output,
  };
}

const phaseOfJob = ({ status }: Job): CallPhase => (status === 'running' ? 'background' : status);

/** A job's `child_id` is the child that does its work, and not one that made the call. */
export const listedJob = (job: Job): CallUpdate => ({
  ...job,
  child_id: undefined,
  task_child_id: job.child_id ?? undefined,
  phase: phaseOfJob(job),
  job,
});

export const listedChild = ({ id, parent }: Session): CallUpdate[] =>
  parent ? [{ call_id: parent.call_id, phase: 'running', task_child_id: id }] : [];

export function listedCall({ state, outcome, ...call }: ToolCall): CallUpdate {
  if (state === 'finished') return { ...call, phase: outcome ?? 'error' };
  return { ...call, phase: state === 'waiting' ? 'approval' : state };
}

export const callUpdatesIn = ({ content }: Message): CallUpdate[] =>
  content.flatMap((block): CallUpdate[] => {
    if (block.type === 'tool_use') return [{ ...block, call_id: block.id, phase: 'planned' }];
    if (block.type !== 'tool_result') return [];
    return [{ call_id: block.tool_use_id, phase: block.is_error ? 'unsuccessful' : 'ok', result: block.content }];
  });

export function applyCallEvent<State extends Calls>(state: State, event: Event): State {
  if ('job' in event) return withCalls(state, [listedJob(event.job)]);
  if (event.type === 'tool.output')
    return withOutput(state, event.call_id, outputOf(state, event.call_id) + event.text);
  if (event.type === 'tool.waiting') return withCalls(state, [{ ...event, phase: event.for }]);
  if (event.type === 'tool.approved') return withCalls(state, [{ ...event, phase: 'approved' }]);
  if (event.type === 'tool.started') return withCalls(state, [{ ...event, phase: 'running' }]);
  if (event.type === 'task.started')
    return withCalls(state, [{ call_id: event.call_id, phase: 'running', task_child_id: event.child_id }]);
  if (event.type !== 'tool.finished') return state;
  // No event tells a root how a child's job ends, so the call ends with the result that says that it became one.
  const phase = event.child_id && event.outcome === 'background' ? 'ok' : event.outcome;
  return withCalls(state, [{ ...event, phase }]);
}
