// What a session's recorded changes add up to, path by path.
import type { NotCovered } from '../../protocol/changes.ts';
import type { Scope, Step } from '../messages.ts';
import { reasonIn, type State } from './state.ts';
import type { Store, Work } from './store.ts';
import { join } from './tree.ts';

const MAX_NOT_COVERED = 1000;

export interface Transition {
  before: State;
  after: State;
}

export interface NetChange extends Transition {
  path: string;
  /** Each run of changes with nobody else's in between. One that ended where it began is left out. */
  runs: Transition[];
  /** The rows that it is made of. */
  seqs: number[];
  isUncertain: boolean;
}

type Row = Transition & { seq: number; position: number; path: string; is_uncertain: number };

function includes({ turn, step: first = 1, only }: Scope, step: Step): boolean {
  if (step.turn !== turn) return !only;
  return only === 'step' ? step.step === first : step.step >= first;
}

/** Whether a path is one of these, or is inside one. */
function pathFilter(paths: string[] | undefined): (path: string) => boolean {
  const named = new Set(paths);
  const isNamed = (path: string): boolean =>
    named.has(path) || (path.includes('/') && isNamed(path.slice(0, path.lastIndexOf('/'))));
  return (path) => !paths || isNamed(path);
}

/** The changes in a scope that no rewind has taken back, in the order of their paths. */
export function* netChanges(store: Store, session: string, scope: Scope, paths?: string[]): Work<NetChange[]> {
  const sql =
    'select * from changes where session = ? and (position, seq) > (?, ?) and not is_undone order by position, seq limit 500';
  const [byPath, isWanted] = [new Map<string, NetChange>(), pathFilter(paths)];
  for (let last: Pick<Row, 'position' | 'seq'> | undefined = { position: scope.after + 1, seq: 0 }; last; yield) {
    const rows: (Row & Step)[] = store.all(sql, session, last.position, last.seq);
    for (const row of rows) if (includes(scope, row) && isWanted(row.path)) addTo(byPath, row);
    last = rows.at(-1);
  }
  return [...byPath.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
}

function addTo(byPath: Map<string, NetChange>, { path, before, after, seq, is_uncertain }: Row): void {
  const net = byPath.get(path) ?? { path, before, after, runs: [], seqs: [], isUncertain: false };
  byPath.set(path, net);
  const start = net.runs.at(-1)?.after === before ? net.runs.pop()?.before : before;
  if (start !== after) net.runs.push({ before: start ?? null, after });
  const [first = { before: after, after }] = net.runs;
  Object.assign(net, { before: first.before, after: (net.runs.at(-1) ?? first).after });
  net.seqs.push(seq);
  net.isUncertain ||= !!is_uncertain;
}

/** Whether any changes in a scope have given way to newer ones. Steps give way in order. */
export function hasExpired(store: Store, session: string, scope: Scope): boolean {
  const sql = 'select expired_turn turn, expired_step step, expired_position position from sessions where id = ?';
  const last = store.get<Step>(sql, session);
  if (!last?.turn) return false;
  return last.turn === scope.turn ? last.step >= (scope.step ?? 1) : last.position > scope.after;
}

export const whyUncovered = ({ before, after }: Transition) => reasonIn(after) ?? reasonIn(before);

/** Adds the folders in which nothing can be seen now, save for those that the rules leave out. */
export function withUncoveredFolders(store: Store, known: NotCovered[]): NotCovered[] {
  const folders = store
    .all<{ folder: string; name: string; state: string }>(
      `select folder, name, state from entries where state like '? % folder'`,
    )
    .map(({ folder, name, state }) => ({ path: join(folder, name) || '.', reason: reasonIn(state) ?? 'ignored' }))
    .filter(({ reason }) => reason !== 'ignored');
  return [...new Map([...folders, ...known].map((one) => [one.path, one])).values()].slice(0, MAX_NOT_COVERED);
}
