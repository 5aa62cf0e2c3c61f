// A rewind puts files back. It is stored before it starts, and no turn does anything until it has ended.
import type { RewindRequest, Scope } from '../checkpoints/messages.ts';
import type { RewindRow, SessionRows, TurnRow } from '../db/schema.ts';
import type { Report } from '../effects/effect.ts';
import { newId } from '../ids.ts';
import { rewindNotice } from '../prompt/additions.ts';
import { invalid, Refusal } from '../protocol/errors.ts';
import { checkpointTarget } from '../workspace/workspace.ts';
import { killJobs } from './calls/jobs.ts';
import { skipCall } from './calls/runners/run-skipped.ts';
import { emit, updateCounters } from './outputs.ts';
import { lastPlacedSteer, openRewind } from './selectors.ts';
import type { SessionState, TurnState } from './state.ts';

/** A session has this many of its last rewinds in memory, for their notices. */
export const KEPT_REWINDS = 100;
const MAX_OPEN = 10;

/** A turn's steps from this one on, and all that came later. */
export function scopeFrom({ id, prompt, history }: TurnRow, step?: number): Scope {
  if (!history) throw invalid('turn_id: that turn never started. Name one that ran.');
  return { after: prompt ?? history.length, turn: id, step };
}

/** Whether checkpoints were on for all of a scope. */
export const isRecorded = ({ settings, counters: { history } }: SessionRows, { after }: Scope): boolean =>
  settings.checkpoints && after >= (history.checkpoints_after ?? history.length);

export function refuseUnlessRecorded(session: SessionRows, scope: Scope): void {
  if (isRecorded(session, scope)) return;
  const cause = session.settings.checkpoints
    ? 'That turn is older than checkpoints'
    : 'This session has checkpoints off';
  throw new Refusal('no_checkpoint', `${cause}, so its changes cannot be taken back.`);
}

/** Checks a steer's `undo_from_step`. The reply that is being written is a step too. */
export function undoScope(session: SessionState, { row, activity }: TurnState, step: number): Scope {
  if (step > row.steps + 1)
    throw invalid(`undo_from_step: the turn is at step ${row.steps + 1} at most. Name an earlier one.`);
  if (activity?.type === 'writing' && activity.isLast)
    throw new Refusal('turn_not_steerable', 'The turn is stopping. Wait for its end, and then rewind.');
  if (session.rewinds.filter(({ request }) => request).length >= MAX_OPEN)
    throw new Refusal('too_many_pending', `${MAX_OPEN} rewinds are waiting. Wait for one.`);
  const scope = scopeFrom(row, step);
  refuseUnlessRecorded(session, scope);
  return scope;
}

/** Returns the rewind's id. The jobs that its steps started are killed, unless it is only for some paths. */
export function startRewind(session: SessionState, request: RewindRequest, id = newId('rewind')): string {
  const { turn, jobs, counters } = session;
  if ('scope' in request && !request.paths) {
    const { after, turn: first, step: firstStep = 1 } = request.scope;
    const started = [...jobs.values()].filter(({ row, step = 0 }) =>
      row.turn_id === first ? step >= firstStep : row.reply > after,
    );
    killJobs(session, started);
  }
  // The notice has to follow the results, even if the steer is retracted.
  if (turn) for (const call of turn.calls.filter(({ row }) => !row.outcome)) skipCall(session, turn, call);
  const position = counters.rewind_count + 1;
  const isNext = !openRewind(session);
  updateCounters(session, { rewind_count: position });
  const untold = { error: null, notice: null, told_at: null, after_steer: null };
  save(session, { session_id: session.settings.id, position, id, request, ...untold });
  if (isNext) runNextRewind(session);
  return id;
}

export function runNextRewind(session: SessionState): void {
  const { id, request } = openRewind(session) ?? {};
  const target = checkpointTarget(session.settings, session.server.settings);
  if (id && request) session.outputs.effects.set('rewind', { type: 'rewind', id, request, target });
}

export function finishRewind(session: SessionState, { result, error }: Report & { type: 'rewound' }): void {
  const row = openRewind(session);
  if (!row?.request) throw new Error('A session with no rewind was told that one has ended.');
  const { turn, counters } = session;
  // A person who undoes with a steer takes it that the model knows, even if nothing went back.
  const hasNews = !!turn || result.restored.length > 0 || error?.code === 'unavailable';
  const notice = hasNews ? rewindNotice(result, { isUndo: 'undo' in row.request, hasFailed: !!error }) : null;
  save(session, {
    ...row,
    request: null,
    error,
    notice,
    told_at: counters.history.length,
    after_steer: lastPlacedSteer(session),
  });
  const counts = { restored: result.restored.length, conflicts: result.conflicts.length };
  emit(session, turn?.row.id ?? null, {
    type: 'files.rewound',
    rewind_id: row.id,
    ...counts,
    error: error?.message ?? null,
  });
  runNextRewind(session);
}

function save(session: SessionState, row: RewindRow): void {
  const all = [...session.rewinds.filter(({ id }) => id !== row.id), row];
  session.rewinds = all.sort((a, b) => a.position - b.position).slice(-KEPT_REWINDS);
  session.outputs.changes.push({ type: 'rewind', row });
}
