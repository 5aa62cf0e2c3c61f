import fs from 'node:fs';
import type { RemovalRow } from '../db/schema.ts';
import { SLICED_TABLES, slicesOf } from '../db/slices.ts';
import { isChildId } from '../ids.ts';
import { Refusal } from '../protocol/errors.ts';
import { messageOf } from '../protocol/text.ts';
import { sharedRun } from '../shared-run.ts';
import { homeOf, removeWorkspace } from '../workspace/workspace.ts';
import { workspaceFailure } from './admission/new-session.ts';
import type { Runtime } from './runtime.ts';

/**
 * Removes the rows and folders of ids that no session has. Both a delete and a fork take many commits, and each is made
 * whole by one: a delete's first, which takes the session away and lists its id for removal, and a fork's last, which
 * makes the session and takes its id off that list. What a crash leaves on the list, a sweep removes. Nothing is ever
 * removed merely because the database does not know it.
 */
export class Removals {
  readonly #runtime: Runtime;
  /** The forks and the removals that this server is working on. */
  readonly #forks = new Map<string, Promise<unknown>>();
  readonly #runs = new Map<string, Promise<void>>();
  /** The ids whose folders could not be removed, which each sweep tries again. */
  readonly #stuck = new Set<string>();
  #nextSweep: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Erases what is left of a session and its children, once their deletion has been committed. */
  async finishDelete(id: string): Promise<void> {
    const removeAll = async () => {
      await this.#remove(id, 'deleted');
      for (const { session_id } of await this.#runtime.store.read.removalsOfChildren(id))
        await this.#remove(session_id, 'deleted');
    };
    const left = await removeAll().then(
      () => this.#stuck.has(id) && 'files',
      () => 'rows',
    );
    if (!left) return;
    const later = 'The server will finish that by itself, so there is no need to ask again.';
    throw new Refusal('unavailable', `The session is deleted, but its ${left} could not all be erased yet. ${later}`);
  }

  /** Runs the making of a fork, which must end with a commit of `finish_fork`. If it fails, nothing is left of it. */
  guardFork<Result>(id: string, make: () => Promise<Result>): Promise<Result> {
    const making = this.#guardFork(id, make).finally(() => this.#forks.delete(id));
    this.#forks.set(id, making);
    return making;
  }

  /** Removes what a crash or a failure has left: now, and again whenever a node could have died since. */
  async sweep(): Promise<void> {
    const { store, settings } = this.#runtime;
    try {
      for (const entry of await store.read.removals())
        if (await this.#isAbandoned(entry)) await store.commit([{ type: 'abandon_fork', id: entry.session_id }]);
      // The list is read again, because a fork may have been finished in between.
      for (const { session_id: id, status } of await store.read.removals())
        if (status !== 'forking' && !this.#isClosed) await this.#remove(id, status).catch(() => undefined);
    } catch {
      // The store has logged it, or has closed.
    }
    if (!this.#isClosed) this.#nextSweep = setTimeout(() => void this.sweep(), settings.leaseMs).unref();
  }

  /** Lets the work in hand go on until `grace` aborts. */
  async close(grace: AbortSignal): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#nextSweep);
    const aborted = new Promise((resolve) => grace.addEventListener('abort', resolve));
    if (!grace.aborted)
      await Promise.race([Promise.allSettled([...this.#forks.values(), ...this.#runs.values()]), aborted]);
  }

  async #guardFork<Result>(id: string, make: () => Promise<Result>): Promise<Result> {
    const { store, cluster } = this.#runtime;
    await store.commit([{ type: 'removal', row: { session_id: id, status: 'forking', node: cluster?.node ?? null } }]);
    try {
      await fs.promises.writeFile(this.#markerOf(id), '').catch((error) => {
        throw workspaceFailure(error);
      });
      const result = await make();
      await this.#unmark(id);
      return result;
    } catch (error) {
      await this.#discardFork(id).catch(() => undefined);
      throw error;
    }
  }

  /** A fork's last commit may have taken effect though it seemed to fail. Once the fork is abandoned, that cannot happen later. */
  async #discardFork(id: string): Promise<void> {
    const { store } = this.#runtime;
    await store.commit([{ type: 'abandon_fork', id }]);
    // The fork's folders go with or without the marker, which another node may have swept while this one was frozen.
    await ((await store.read.session(id)) ? this.#unmark(id) : this.#remove(id, 'deleted'));
  }

  async #isAbandoned({ session_id: id, status, node }: RemovalRow): Promise<boolean> {
    const { cluster } = this.#runtime;
    if (status !== 'forking' || this.#forks.has(id)) return false;
    return !cluster || !node || node === cluster.node || !(await cluster.isAlive(node));
  }

  #remove(id: string, status: 'deleted' | 'abandoned'): Promise<void> {
    return sharedRun(this.#runs, id, () => this.#removeAll(id, status));
  }

  /** The folders go first, since they may be what has filled the disk. */
  async #removeAll(id: string, status: 'deleted' | 'abandoned'): Promise<void> {
    const { store } = this.#runtime;
    if (!isChildId(id) && (status === 'deleted' || fs.existsSync(this.#markerOf(id)))) await this.#removeFolders(id);
    for (const table of SLICED_TABLES)
      for await (const slice of slicesOf(store.read, table, id))
        await store.commitSlice([{ type: 'delete_slice', slice }]);
    await store.scrub(id);
    if (!this.#stuck.has(id)) await store.commit([{ type: 'finish_removal', id }]);
  }

  /** A caller's folder is never among the server's own, so it need not be known whether the session had one. */
  async #removeFolders(id: string): Promise<void> {
    const { settings, checkpoints, log } = this.#runtime;
    try {
      await checkpoints.forget(id);
      await removeWorkspace({ id, workdir: null }, settings);
      await this.#unmark(id);
      this.#stuck.delete(id);
    } catch (error) {
      if (!this.#stuck.has(id)) log.warn({ session_id: id, error: messageOf(error) }, 'could not remove a workspace');
      this.#stuck.add(id);
    }
  }

  /**
   * A file that exists while a fork's folders are unfinished. The list cannot say that by itself: in a backup that was
   * taken during a fork, it has the id of a session that went on to be used.
   */
  #markerOf(id: string): string {
    return `${homeOf({ id, workdir: null }, this.#runtime.settings)}.unfinished`;
  }

  #unmark(id: string): Promise<void> {
    return fs.promises.rm(this.#markerOf(id), { force: true });
  }
}
