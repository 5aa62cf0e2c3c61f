import type { JobRow } from '../../db/schema.ts';
import { newId } from '../../ids.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { textBlock, textOf } from '../../protocol/text.ts';
import { now } from '../../time.ts';
import { HeadAndTail, RESULT_BUDGET } from '../../tools/budget.ts';
import type { Window } from '../prompt/render.ts';
import { type Call, isRunning, type Job, type TurnState } from '../turn/state.ts';
import { jobView } from '../views.ts';
import { giveJobTool } from './history.ts';
import { emit, type SessionState, updateCounters } from './state.ts';

// A job starts, ends once, and leaves memory when the model has been told of its end, by a notice or by its tool.

export const CLIENT_UNKNOWN =
  'The server stopped waiting for the client: outcome unknown. Check before running it again.';
const LOST = 'The server lost track of this job: outcome unknown. Check before running it again.';

export function newJob(row: JobRow): Job {
  const job = { row, output: new HeadAndTail(RESULT_BUDGET), unread: new HeadAndTail(RESULT_BUDGET) };
  job.output.add(row.output);
  return job;
}

/** Makes a job of a running call. Its effect goes on under the same key, but no longer ends with the turn. */
export function startJob(session: SessionState, turn: TurnState, call: Call, detached: boolean): Job {
  const { session_id, turn_id, call_id, reply, name, deadline } = call.row;
  const position = session.counters.job_count + 1;
  const job = newJob({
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
    has_notice: false,
    started_at: now(),
    ended_at: null,
    output: call.output.text.toWellFormed(),
    unread: [],
  });
  turn.effects.delete(`call:${call_id}`);
  if (deadline) {
    const ms = Math.max(0, Date.parse(deadline) - Date.now());
    session.outputs.effects.set(`call:${call_id}`, { type: 'timer', ms, report: { type: 'deadline_passed', call_id } });
  }
  updateCounters(session, { job_count: position });
  giveJobTool(session);
  session.jobs.set(job.row.id, job);
  updateJob(session, job, {});
  emit(session, turn_id, { type: 'job.started', job: jobView(job.row) }, reply);
  return job;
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
export function endJob(session: SessionState, job: Job, status: JobRow['status'], result: InputBlock[]): void {
  const { call_id, reply } = job.row;
  const text = textOf(result, '\n');
  addOutput(job, /^[^\n]/.test(text) && /[^\n]$/.test(job.output.text) ? `\n${text}` : text);
  const unread = [textBlock(job.unread.text.toWellFormed()), ...result.filter(({ type }) => type === 'image')];
  updateJob(session, job, { status, deadline: null, ended_at: now(), output: job.output.text.toWellFormed(), unread });
  session.outputs.effects.set(`call:${call_id}`, null);
  emit(session, activeTurnId(session, job), { type: 'job.ended', job: jobView(job.row) }, reply);
}

/** Ends those of the jobs that are running. Only a client's goes on, out of the server's reach. */
export function killJobs(session: SessionState, jobs: Iterable<Job>, status: 'killed' | 'lost' = 'killed'): void {
  for (const job of [...jobs].filter(isRunning)) {
    const why = status === 'lost' ? LOST : job.row.deadline && CLIENT_UNKNOWN;
    endJob(session, job, status, why ? [textBlock(why)] : []);
  }
}

/** Gives each job that has ended its notice, after the last message. */
export function placeNotices(session: SessionState, window: Window): void {
  const told_at = session.counters.history.length;
  for (const job of [...session.jobs.values()].filter((job) => !isRunning(job))) {
    updateJob(session, job, { told_at, has_notice: true });
    const { id, name, status } = job.row;
    window.notices.push({ id, name, status, told_at });
  }
}

export function updateJob(session: SessionState, job: Job, fields: Partial<JobRow>): void {
  job.row = { ...job.row, ...fields };
  session.outputs.changes.push({ type: 'job', row: job.row });
  if (job.row.told_at !== null) session.jobs.delete(job.row.id);
}
