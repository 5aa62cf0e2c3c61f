// What is known of a session's tool calls and jobs, by the call's id.
import type { InputBlock, Job, JobWithOutput, Outcome, ToolCall, ToolCallWithOutput } from '../../src/client/client.ts';
import { textBlock } from '../../src/protocol/text.ts';

/** How much of a call's output is kept: the end is what people watch. */
const OUTPUT_TAIL = 20_000;

export interface Call {
  /** `approval` and `result` are what it waits for. */
  phase: 'planned' | 'approval' | 'approved' | 'result' | 'running' | Outcome;
  /** Why it needs an approval. */
  reason?: string | null;
  canRemember?: boolean;
  approvedBy?: string | null;
  output: string;
  /** Known as soon as it has finished. The history has it only once its neighbours have too. */
  result?: InputBlock[];
}

export interface Calls {
  calls: ReadonlyMap<string, Call>;
  jobs: ReadonlyMap<string, Job>;
}

export function withCall<State extends Calls>(state: State, id: string, fields: Partial<Call>): State {
  const call: Call = { phase: 'planned', output: '', ...state.calls.get(id), ...fields };
  return { ...state, calls: new Map(state.calls).set(id, { ...call, output: call.output.slice(-OUTPUT_TAIL) }) };
}

/** Adds calls that neither an event nor a turn's `waiting_for` has told of. */
export function withListedCalls<State extends Calls>(state: State, listed: readonly ToolCall[]): State {
  const calls = new Map(state.calls);
  for (const { call_id, state: stage, outcome, reason, approved_by } of listed) {
    const phase = stage === 'finished' ? (outcome ?? 'error') : stage === 'waiting' ? 'approval' : stage;
    if (!calls.has(call_id)) calls.set(call_id, { phase, reason, approvedBy: approved_by, output: '' });
  }
  return { ...state, calls };
}

/** A job that has ended stays so, in whatever order lists and events arrive. */
export function withJobs<State extends Calls>(state: State, incoming: readonly Job[]): State {
  const jobs = new Map(state.jobs);
  for (const job of incoming) if (!jobs.get(job.call_id)?.ended_at) jobs.set(job.call_id, job);
  return { ...state, jobs };
}

/** Joins output that was fetched to what the stream brought meanwhile, which may begin with the same text. */
export function withOutput<State extends Calls>(
  state: State,
  fetched: JobWithOutput | ToolCallWithOutput,
  streamed: string,
): State {
  const { call_id, output } = fetched;
  // The output of a call that has finished is the text of its result.
  if ('state' in fetched && fetched.state === 'finished') {
    return withCall(state, call_id, { result: state.calls.get(call_id)?.result ?? [textBlock(output)] });
  }
  let overlap = Math.min(output.length, streamed.length);
  while (!output.endsWith(streamed.slice(0, overlap))) overlap--;
  return withCall(state, call_id, { output: output + streamed.slice(overlap) });
}

export const runningJobs = ({ jobs }: Calls): Job[] => [...jobs.values()].filter((job) => !job.ended_at);
