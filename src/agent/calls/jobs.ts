// A job starts, ends once, and leaves memory when the model has been told of its end, by a notice or by its tool.
import type { JobRow } from '../../db/schema.ts';
import { jobView } from '../../db/views.ts';
import { deadlineTimer } from '../../effects/effect.ts';
import { newId } from '../../ids.ts';
import type { Window } from '../../prompt/window.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { textBlock, textOf } from '../../protocol/text.ts';
import { now } from '../../time.ts';
import { Terminal } from '../../tools/terminal.ts';
import { emit, updateCounters } from '../outputs.ts';
import { childFor, isRunning, lastPlacedSteer } from '../selectors.ts';
import type { Call, Job, SessionState, TurnState } from '../state.ts';

export const CLIENT_UNKNOWN =
  'The server stopped waiting for the client: outcome unknown. Check before running it again.';
const LOST = 'The server lost track of this job: outcome unknown. Check before running it again.';

type JobEnd = { status: JobRow['status']; is_unknown?: boolean };

/** A job that was loaded from the store. */
export function newJob(row: JobRow): Job {
  const job = { row, output: new Terminal([]), unread: new Terminal([]) };
  job.output.append(row.output);
  return job;
}

/** Makes a job of a running call. Its effect goes on under the same key, but no longer ends with the turn. */
export function startJob(session: SessionState, turn: TurnState, call: Call, detached: boolean): Job {
  const { session_id, turn_id, call_id, reply, name, deadline } = call.row;
  const position = session.counters.job_count + 1;
  const row: JobRow = {
    session_id,
    id: newId('job'),
    position,
    turn_id,
    call_id,
    reply,
    name,
    input: call.input,
    detached,
    deadline,
    status: 'running',
    told_at: null,
    after_steer: null,
    is_unknown: false,
    started_at: now(),
    ended_at: null,
    output: call.output.text,
    unread: [],
    child_id: childFor(session, call_id)?.settings.id ?? null,
  };
  const job = {
    row,
    step: turn.row.steps,
    runner: call.runner,
    output: call.output,
    unread: new Terminal(session.secrets),
  };
  turn.effects.delete(`call:${call_id}`);
  startJobDeadline(session, job);
  updateCounters(session, { job_count: position });
  session.jobs.set(job.row.id, job);
  updateJob(session, job, {});
  emit(session, turn_id, { type: 'job.started', job: jobView(job.row) }, reply);
  return job;
}

/** Only a client's job has a deadline. */
export function startJobDeadline(session: SessionState, { row }: Job): void {
  if (row.deadline) session.outputs.effects.set(`call:${row.call_id}`, deadlineTimer(row));
}

export const jobOfCall = ({ jobs }: SessionState, callId: string): Job | undefined =>
  [...jobs.values()].find((job) => job.row.call_id === callId && isRunning(job));

/** The turn id for a job's events. A turn has no event after its `turn.ended`. */
export const activeTurnId = ({ turn }: SessionState, { row }: Job): string | null =>
  turn?.row.id === row.turn_id ? row.turn_id : null;

export function addOutput({ output, unread }: Job, text: string): void {
  output.add(text);
  unread.add(text);
}

/** The one way that a job ends. `result` is what comes after the output so far. */
export function endJob(session: SessionState, job: Job, end: JobEnd, result: InputBlock[]): void {
  const text = textOf(result, '\n');
  const rest = /^[^\n]/.test(text) && /[^\n]$/.test(job.output.text) ? `\n${text}` : text;
  for (const terminal of [job.output, job.unread]) terminal.append(rest);
  const unread = [textBlock(job.unread.text), ...result.filter(({ type }) => type === 'image')];
  const wasWaiting = job.row.deadline !== null;
  updateJob(session, job, { ...end, deadline: null, ended_at: now(), output: job.output.text, unread });
  session.outputs.effects.set(`call:${job.row.call_id}`, null);
  emit(session, activeTurnId(session, job), { type: 'job.ended', job: jobView(job.row) }, job.row.reply);
  if (wasWaiting) endWaitAtRoot(session, job.row);
}

/** A root has no events of its children's jobs, so a client's job ends there as the call that it was. */
function endWaitAtRoot({ root }: SessionState, { session_id: child_id, call_id, name, status, output }: JobRow): void {
  if (!root?.turn) return;
  const outcome = status === 'ok' || status === 'error' ? status : 'interrupted';
  emit(root, root.turn.row.id, {
    type: 'tool.finished',
    call_id,
    name,
    child_id,
    outcome,
    result: [textBlock(output)],
  });
}

/** Ends the given jobs, if they are running. A client's call cannot be stopped, so its outcome is unknown. */
export function killJobs(session: SessionState, jobs: Iterable<Job>, status: 'killed' | 'lost' = 'killed'): void {
  for (const job of [...jobs].filter(isRunning)) {
    const why = status === 'lost' ? LOST : job.row.deadline && CLIENT_UNKNOWN;
    endJob(session, job, { status, is_unknown: why !== null }, why ? [textBlock(why)] : []);
  }
}

/** Gives each job that has ended its notice, after all that the turn's requests have had so far. */
export function placeNotices(session: SessionState, turn: TurnState, window: Window): void {
  const ended = [...session.jobs.values()].filter((job) => !isRunning(job));
  // A steer that is being sent as a message has no position yet, so nothing can be placed after it.
  if (ended.length === 0 || [...turn.placed.values()].some(({ anchor }) => anchor === null)) return;
  const [{ history }, after_steer] = [session.counters, lastPlacedSteer(session)];
  for (const job of ended.sort((a, b) => Date.parse(a.row.ended_at ?? '') - Date.parse(b.row.ended_at ?? ''))) {
    const { id, status, is_unknown } = job.row;
    updateJob(session, job, { told_at: history.length, after_steer });
    window.notices.push({ id, status, is_unknown, told_at: history.length, after_steer });
  }
}

export function updateJob(session: SessionState, job: Job, fields: Partial<JobRow>): void {
  job.row = { ...job.row, ...fields };
  session.outputs.changes.push({ type: 'job', row: job.row });
  if (job.row.told_at !== null) session.jobs.delete(job.row.id);
}
