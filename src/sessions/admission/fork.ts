import { withChoice } from '../../agent/inputs/commands.ts';
import { budgetLeft } from '../../agent/turns/budget.ts';
import { newCounters } from '../../db/new-rows.ts';
import type { Reads } from '../../db/reads.ts';
import type { CountersRow, HistoryState, JobRow, SessionRows, SettingsRow } from '../../db/schema.ts';
import { type Slice, slicesOf } from '../../db/slices.ts';
import type { Store } from '../../db/store.ts';
import type { Change } from '../../db/writes.ts';
import { newId } from '../../ids.ts';
import { notFound, onlyForRoot, Refusal } from '../../protocol/errors.ts';
import type { ForkSession } from '../../protocol/sessions.ts';
import { textBlock } from '../../protocol/text.ts';
import { now } from '../../time.ts';
import { checkpointTarget, copyWorkspace, homeOf, workdirOf } from '../../workspace/workspace.ts';
import type { Runtime } from '../runtime.ts';
import { checkNewModel, makeWorkspace, workspaceFailure } from './new-session.ts';

/** Each is a link in the sandbox of every command. */
const MAX_FORMER_WORKDIRS = 50;

/** A session that has yet to be given its source's history and files, and to be stored. */
export interface Fork {
  rows: SessionRows;
  source: SettingsRow;
}

/** A fork keeps its source's key and settings, so that its first request extends the source's and shares its cache. */
export async function admitFork(runtime: Runtime, from: string, fields: ForkSession): Promise<Fork> {
  const { read } = runtime.store;
  const source = (await read.session(from)) ?? notFound('session', from);
  if (source.settings.parent) throw onlyForRoot('be forked', source.settings.parent.session_id);
  // A fork has none of its source's turns, so all of its own are covered.
  const state = { ...(await historyToFork(read, source.counters, fields.turn_id)), checkpoints_after: 0 };
  const former = [workdirOf(source.settings, runtime.settings), ...(source.settings.former_workdirs ?? [])];
  const settings = {
    ...withChoice(source.settings, fields, runtime.settings),
    id: newId('ses'),
    created_at: now(),
    title: fields.title ?? source.settings.title,
    forked_from: from,
    token_budget: budgetLeft(source),
    may_run_unsandboxed: false,
    former_workdirs: source.settings.workdir === null ? former.slice(0, MAX_FORMER_WORKDIRS) : null,
  };
  await checkNewModel(runtime, source.settings, settings);
  return { rows: { settings, counters: newCounters(settings, state, source.counters) }, source: source.settings };
}

export async function copyIntoFork(runtime: Runtime, { rows, source }: Fork): Promise<void> {
  try {
    await copyHistory(runtime.store, source.id, rows.settings.id, rows.counters.history);
    await copyFolders(runtime, source, rows);
  } finally {
    // Nothing of a session is removed before its own row, so if that is still there, the copy is whole.
    if (!(await runtime.store.read.session(source.id))) notFound('session', source.id);
  }
}

async function copyHistory(store: Store, from: string, to: string, state: HistoryState): Promise<void> {
  const { read } = store;
  const commit = (changes: Change[]) => store.commitSlice([{ type: 'continue_fork', id: to }, ...changes]);
  const copy = (slice: Slice) => commit([{ type: 'copy_slice', slice, to, length: state.length }]);
  for await (const slice of slicesOf(read, 'jobs', from)) {
    const jobs = await read.jobsToFork(slice, state.length);
    await commit(jobs.map((job) => ({ type: 'job', row: { ...jobInFork(job, state), session_id: to } })));
  }
  for await (const slice of slicesOf(read, 'steers', from)) {
    const steers = await read.steersToFork(slice, state.length);
    await commit(steers.map((steer) => ({ type: 'steer', row: { ...steer, id: newId('steer'), session_id: to } })));
  }
  for await (const slice of slicesOf(read, 'rewinds', from)) {
    const rewinds = await read.rewindsToFork(slice, state.length);
    await commit(rewinds.map((rewind) => ({ type: 'rewind', row: { ...rewind, session_id: to } })));
  }
  const summary = await read.summary(from, state.summarised);
  if (summary) await commit([{ type: 'summary', row: { ...summary, session_id: to } }]);
  for await (const slice of slicesOf(read, 'calls', from)) await copy(slice);
  for await (const slice of slicesOf(read, 'messages', from)) {
    await copy(slice);
    if (Number(slice.through) >= state.length) break;
  }
}

async function copyFolders({ settings, checkpoints }: Runtime, source: SettingsRow, rows: SessionRows): Promise<void> {
  const [fork, later] = [rows.settings, { after: rows.counters.history.length }];
  makeWorkspace(fork, settings);
  try {
    if (source.workdir === null) {
      await copyWorkspace(workdirOf(source, settings), workdirOf(fork, settings), settings);
      await checkpoints.rewindCopy(checkpointTarget(source, settings), later, workdirOf(fork, settings));
    }
    await copyWorkspace(homeOf(source, settings), homeOf(fork, settings), settings);
  } catch (error) {
    throw workspaceFailure(error);
  }
}

/** A job's process stays with its own session, so to a fork a running job is lost. What was read later is unread again. */
function jobInFork(job: JobRow, { length }: HistoryState): JobRow {
  const lost = job.status === 'running' && ({ status: 'lost', is_unknown: true, ended_at: now() } as const);
  const untold = (job.told_at ?? 0) > length && { told_at: null, after_steer: null, unread: [textBlock(job.output)] };
  return { ...job, deadline: null, ...lost, ...untold };
}

async function historyToFork(read: Reads, source: CountersRow, turnId: string | undefined): Promise<HistoryState> {
  if (turnId === undefined) {
    const turn =
      (await read.lastEndedTurn(source.session_id)) ??
      (await read.openTurns(source.session_id)).find(({ history }) => history);
    return turn?.history ?? source.history;
  }
  const turn = (await read.turn(source.session_id, turnId)) ?? notFound('turn', turnId);
  if (!turn.ended_at)
    throw new Refusal('session_busy', 'That turn has not ended. Wait for it, or fork from an earlier one.');
  if (!turn.history) throw new Refusal('invalid_request', 'turn_id: that turn never started. Name one that ran.');
  return turn.history;
}
