// What a session has changed in its workdir. Every node sees the same checkpoints, so only a rewind needs the session's own.
import { isRecorded, refuseUnlessRecorded, scopeFrom } from '../agent/rewinds.ts';
import type { RewindRequest, Scope } from '../checkpoints/messages.ts';
import { rootIdOf } from '../ids.ts';
import type { ChangePage, ChangesQuery, DiffQuery, ListedRewind, Rewind, StartRewind } from '../protocol/changes.ts';
import { invalid, notFound, onlyForRoot, Refusal } from '../protocol/errors.ts';
import type { ListQuery, Page } from '../protocol/queries.ts';
import { namesIn } from '../workspace/paths.ts';
import { checkpointTarget } from '../workspace/workspace.ts';
import type { Runtime } from './runtime.ts';

type Point = Pick<DiffQuery, 'turn_id' | 'step'>;

export class Changes {
  readonly #runtime: Runtime;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  async list(id: string, { cursor = '', limit, ...point }: ChangesQuery): Promise<ChangePage> {
    const { rows, target, scope } = await this.#find(id, point);
    const after = Buffer.from(cursor, 'base64url').toString();
    const page = await this.#runtime.checkpoints.changes(target, only(scope), { after, limit });
    return isRecorded(rows, scope)
      ? page
      : { ...page, not_covered: [{ path: '.', reason: 'not_recorded' }, ...page.not_covered] };
  }

  async diff(id: string, { path, ...point }: DiffQuery): Promise<Uint8Array> {
    const { target, scope } = await this.#find(id, point);
    return this.#runtime.checkpoints.diff(target, only(scope), path === undefined ? path : checked(path));
  }

  /** Checks a rewind, and returns what to ask the session for. */
  async admitRewind(id: string, { paths, ...point }: StartRewind): Promise<RewindRequest> {
    const { rows, scope } = await this.#find(id, point);
    refuseUnlessRecorded(rows, scope);
    return { scope, paths: paths?.map(checked) };
  }

  async admitUndo(id: string, rewindId: string): Promise<RewindRequest> {
    await this.#rewindRow(id, rewindId);
    return { undo: rewindId };
  }

  async preview(id: string, request: RewindRequest): Promise<Rewind> {
    return { id: null, ...(await this.#runtime.checkpoints.rewind((await this.#find(id)).target, request, null)) };
  }

  async rewinds(id: string, list: ListQuery): Promise<Page<ListedRewind>> {
    await this.#find(id);
    const { data, next_cursor } = await this.#runtime.store.read.rewinds(id, list);
    return {
      data: data.map(({ id, request, error }) => ({ id, status: request ? 'running' : error ? 'failed' : 'ended' })),
      next_cursor,
    };
  }

  /** What a rewind did. It throws the error of one that failed. */
  async rewind(id: string, rewindId: string): Promise<Rewind> {
    const { target, row } = await this.#rewindRow(id, rewindId);
    if (row.request)
      throw new Refusal(
        'unavailable',
        `The rewind ${row.id} has yet to end, and will be finished. Ask for it again shortly.`,
      );
    if (row.error) throw new Refusal(row.error.code, row.error.message);
    const result = await this.#runtime.checkpoints.resultOf(target, row.id);
    if (!result) throw new Refusal('no_checkpoint', "That rewind's checkpoint is no longer kept.");
    return { id: row.id, ...result };
  }

  /** Changes a path for the user, so that it is not counted as the agent's. */
  async asUpload<Result>(id: string, path: string, change: () => Promise<Result>): Promise<Result> {
    return this.#runtime.checkpoints.asUpload((await this.#find(rootIdOf(id))).target, path, change);
  }

  async #rewindRow(id: string, rewindId: string) {
    const { target } = await this.#find(id);
    return { target, row: (await this.#runtime.store.read.rewind(id, rewindId)) ?? notFound('rewind', rewindId) };
  }

  /** The scope goes on from the point to the newest step. */
  async #find(id: string, { turn_id, step }: Point = {}) {
    const { store, settings } = this.#runtime;
    const rows = (await store.read.session(id)) ?? notFound('session', id);
    if (rows.settings.parent) throw onlyForRoot('have changes of its own', rows.settings.parent.session_id);
    const turn =
      turn_id === undefined ? undefined : ((await store.read.turn(id, turn_id)) ?? notFound('turn', turn_id));
    if (step && !turn) throw invalid('step: give the turn_id too.');
    // The reply that is being written is a step too.
    if (step && turn && step > Math.max(1, turn.steps + Number(!turn.ended_at)))
      throw invalid(`step: that turn has ${turn.steps} steps. Name one of them.`);
    return {
      rows,
      target: checkpointTarget(rows.settings, settings),
      scope: turn ? scopeFrom(turn, step) : { after: 0 },
    };
  }
}

/** Narrows a scope to the turn or the step at which it starts. */
const only = (scope: Scope): Scope => (scope.turn ? { ...scope, only: scope.step ? 'step' : 'turn' } : scope);

/** A folder may be named with a slash at its end. */
const checked = (path: string): string => namesIn(path.replace(/(?<=.)\/$/s, '')).join('/');
