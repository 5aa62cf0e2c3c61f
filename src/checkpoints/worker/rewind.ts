// A rewind is planned and stored before any file is touched, so the next start can finish one that a crash cuts short.
import { Refusal } from '../../protocol/errors.ts';
import type { RewindRequest, RewindResult, Scope, Target } from '../messages.ts';
import { hasExpired, netChanges, withUncoveredFolders } from './net-changes.ts';
import { type Move, Restorer } from './restore.ts';
import { dropRewind } from './space.ts';
import { hashIn, isFolder, isUncoveredFolder, type Reason, reasonIn, stateOf } from './state.ts';
import type { Store, Work } from './store.ts';
import type { Tracker } from './tracker.ts';
import { foldersAbove, OpenFolder } from './tree.ts';

interface Planned extends Move {
  /** The changes that the move takes back or brings back, as JSON. */
  seqs: string;
  /** Null until the move has been tried. */
  outcome: 'restored' | 'conflict' | Reason | null;
}

const PATHS_OF = 'select * from rewind_paths where rewind = ? order by rowid';

const expired = () =>
  new Refusal(
    'no_checkpoint',
    'That checkpoint has given way to newer ones (MIDTURN_MAX_CHECKPOINT_BYTES). Choose a later one.',
  );

async function restoring<Result>(workdir: string, store: Store, act: (files: Restorer) => Promise<Result>) {
  const root = OpenFolder.root(workdir);
  return act(new Restorer(root, store)).finally(() => root.close());
}

export async function rewind(tracker: Tracker, target: Target, request: RewindRequest, id: string | null) {
  const { store } = tracker;
  const { session, workdir } = target;
  const status = id && store.value('select status from rewinds where id = ?', id);
  await tracker.update({ own: id ? session : undefined });
  return restoring(workdir, store, async (files): Promise<RewindResult> => {
    if (!id) return resultOf(store, await store.inSlices(plan(store, files, session, request)));
    if (status !== 'planned' && status !== 'ended') {
      await store.inSlices(save(store, files, session, request, id));
      store.flush();
    }
    const moves = store.all<Planned>(PATHS_OF, id);
    await store.inSlices(carryOut(store, files, id, moves));
    // A call may be running. While the rewind is under way, a capture knows that these changes are not that call's.
    await tracker.update();
    store.run(`update rewinds set status = 'ended' where id = ?`, id);
    return resultOf(store, moves);
  });
}

/** Takes a session's changes back in a copy of its workdir. A call may have been changing a file as it was copied. */
export async function rewindCopy(store: Store, { session, workdir }: Target, scope: Scope, copy: string) {
  const plan = (files: Restorer) => store.inSlices(planRewind(store, files, session, scope, 'all'));
  const moves = (await restoring(workdir, store, plan)).filter(({ outcome }) => !outcome);
  const always = () => true;
  await restoring(copy, store, (files) => store.inSlices(files.apply(moves, always)));
}

export function storedResult(store: Store, session: string, id: string): RewindResult | undefined {
  const isThere = store.get('select 1 from rewinds where id = ? and session = ?', id, session);
  return isThere ? resultOf(store, store.all(PATHS_OF, id)) : undefined;
}

function* plan(store: Store, files: Restorer, session: string, request: RewindRequest): Work<Planned[]> {
  const isKept =
    'undo' in request ? storedResult(store, session, request.undo) : !hasExpired(store, session, request.scope);
  if (!isKept) throw expired();
  const moves = yield* 'undo' in request
    ? planUndo(store, files, request.undo)
    : planRewind(store, files, session, request.scope, request.paths);
  const moving = new Map(moves.filter(({ outcome }) => !outcome).map((move) => [move.path, move]));
  // What is inside a folder comes first, since one path that stays keeps all the folders around it.
  for (const move of moves.toReversed()) {
    yield;
    if (move.outcome) continue;
    if (files.isBlocked(move, moving)) {
      move.outcome = 'conflict';
      moving.delete(move.path);
    } else if (move.after) {
      // A file of the user's can come back into a folder that the agent made.
      for (const above of foldersAbove(move.path).flatMap((path) => moving.get(path) ?? []))
        above.after ??= isFolder(above.before) ? above.before : stateOf('folder', 0o755);
    }
  }
  return moves;
}

/**
 * What is `named` goes back even if its change is uncertain. A file that is not covered cannot be brought back, so it is
 * replaced only if it is named itself, and not for being in a named folder.
 */
function* planRewind(
  store: Store,
  files: Restorer,
  session: string,
  scope: Scope,
  named?: string[] | 'all',
): Work<Planned[]> {
  const moves: Planned[] = [];
  const paths = named === 'all' ? undefined : named;
  for (const { path, before, after, runs, seqs, isUncertain } of yield* netChanges(store, session, scope, paths)) {
    yield;
    const mayBeLost = reasonIn(after) && !isUncoveredFolder(after) && (named === 'all' || paths?.includes(path));
    const reason = reasonIn(before) ?? (mayBeLost ? undefined : reasonIn(after));
    const isOnlyAgents = runs.length <= 1 && (!isUncertain || !!named) && files.holds(path, after);
    const move = { path, before: after, after: before, seqs: JSON.stringify(seqs) };
    if (runs.length > 0 || isOnlyAgents) moves.push({ ...move, outcome: reason ?? (isOnlyAgents ? null : 'conflict') });
  }
  return moves;
}

function* planUndo(store: Store, files: Restorer, id: string): Work<Planned[]> {
  const moves: Planned[] = [];
  for (const { path, before, after, seqs, outcome } of store.all<Planned>(PATHS_OF, id)) {
    yield;
    if (outcome !== 'restored') continue;
    moves.push({
      path,
      before: after,
      after: before,
      seqs,
      outcome: reasonIn(before) ?? (files.holds(path, after) ? null : 'conflict'),
    });
  }
  return moves;
}

function* save(store: Store, files: Restorer, session: string, request: RewindRequest, id: string): Work {
  yield* dropRewind(store, id);
  const moves = yield* plan(store, files, session, request);
  const takesBack = !('undo' in request) || !store.value('select takes_back from rewinds where id = ?', request.undo);
  const last = store.value('select max(seq) from changes') ?? 0;
  store.run(`insert into rewinds values (?, ?, ?, ?, 'planning')`, id, session, last, Number(takesBack));
  for (const { path, before, after, seqs, outcome } of moves) {
    yield;
    store.run('insert into rewind_paths values (?, ?, ?, ?, ?, ?)', id, path, before, after, seqs, outcome);
    store.retain(before);
    store.retain(after);
  }
  store.run(`update rewinds set status = 'planned' where id = ?`, id);
}

function* carryOut(store: Store, files: Restorer, id: string, moves: Planned[]): Work {
  const takesBack = store.value('select takes_back from rewinds where id = ?', id);
  const onEnd = (move: Planned, isMade: boolean) => {
    move.outcome = isMade ? 'restored' : 'conflict';
    store.run('update rewind_paths set outcome = ? where rewind = ? and path = ?', move.outcome, id, move.path);
    if (isMade)
      store.run('update changes set is_undone = ? where seq in (select value from json_each(?))', takesBack, move.seqs);
  };
  const untried = moves.filter(({ outcome }) => !outcome);
  yield* files.apply(untried, ({ path, before, after }) => before !== after && files.holds(path, before), onEnd);
}

/** Folders are restored too, and like git's lists these leave them out. */
function resultOf(store: Store, moves: Planned[]): RewindResult {
  const isFile = ({ before, after }: Planned) => [before, after].some((state) => hashIn(state) || reasonIn(state));
  const listed = moves.filter((move) => move.before !== move.after || move.outcome === 'conflict').filter(isFile);
  const pathsWith = (wanted: Planned['outcome']) =>
    listed.flatMap(({ path, outcome }) => ((outcome ?? 'restored') === wanted ? path : []));
  const uncovered = listed.flatMap(({ path, outcome: reason }) =>
    !reason || reason === 'restored' || reason === 'conflict' ? [] : { path, reason },
  );
  return {
    restored: pathsWith('restored'),
    conflicts: pathsWith('conflict'),
    not_covered: withUncoveredFolders(store, uncovered),
  };
}
