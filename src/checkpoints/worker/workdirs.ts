// The workdirs that a worker has open. Each takes its requests in order, and the least used are closed.
import fs from 'node:fs';
import path from 'node:path';
import { FairSlots } from '../../slots.ts';
import { attempt } from '../../workspace/best-effort.ts';
import { linkOf, storeOf } from '../layout.ts';
import type { Target, WorkerSettings } from '../messages.ts';
import { dropSession } from './space.ts';
import { Store } from './store.ts';
import { Tracker } from './tracker.ts';

/** An open workdir holds descriptors and watches. Opening it again costs a walk. */
const MAX_IDLE = 200;
const IDLE_MS = 600_000;

const isDamage = (error: unknown): boolean =>
  /^SQLITE_(CORRUPT|NOTADB)/.test(String((error as { code?: string }).code));

export class Workdirs {
  readonly #settings: WorkerSettings;
  readonly #queues = new FairSlots({ perKey: 1, total: Number.POSITIVE_INFINITY });
  /** By their stores' folders, in the order of their last use. One that is in use is taken out. */
  readonly #open = new Map<string, { tracker: Tracker; usedAt: number }>();

  constructor(settings: WorkerSettings) {
    this.#settings = settings;
    setInterval(() => this.#closeIdle(), IDLE_MS / 10).unref();
  }

  /** Makes the session one of those that keep its workdir's store, which is made if need be. */
  join<Result>(target: Target, act: (tracker: Tracker) => Promise<Result>): Promise<Result> {
    const { root } = this.#settings;
    const [folder, link] = [storeOf(root, target), linkOf(root, target.session)];
    // The link comes first, so that nothing is ever stored that a delete could not find.
    if (!fs.lstatSync(link, { throwIfNoEntry: false })) {
      fs.mkdirSync(root, { recursive: true, mode: 0o700 });
      fs.symlinkSync(path.basename(folder), link);
    }
    return this.#queues.run(folder, () =>
      this.#with(folder, target, (tracker) => {
        tracker.store.run('insert or ignore into sessions (id) values (?)', target.session);
        return act(tracker);
      }),
    );
  }

  /** Does nothing if the workdir has no store. */
  use<Result>(target: Target, act: (tracker: Tracker) => Promise<Result>): Promise<Result | undefined> {
    const folder = storeOf(this.#settings.root, target);
    return this.#queues.run(folder, async () => (fs.existsSync(folder) ? this.#with(folder, target, act) : undefined));
  }

  async forget(session: string): Promise<void> {
    const link = linkOf(this.#settings.root, session);
    const name = attempt(() => fs.readlinkSync(link));
    if (!name) return;
    const folder = path.join(this.#settings.root, name);
    await this.#queues.run(folder, async () => {
      const isKept = name !== `store-${session}` && fs.existsSync(folder) && (await this.#leave(folder, session));
      if (!isKept) this.#remove(folder);
      fs.rmSync(link, { force: true });
    });
  }

  closeAll(): void {
    for (const folder of this.#open.keys()) this.#close(folder);
  }

  /** Takes a session out of a store, and returns true, unless it is the last there. */
  async #leave(folder: string, session: string): Promise<boolean> {
    let store: Store | undefined;
    try {
      store = new Store(folder, this.#settings);
      if (!store.get('select 1 from sessions where id != ?', session)) return false;
      await store.inSlices(dropSession(store, session));
      store.flush();
      // Another node may have taken out the only other session meanwhile.
      return !!store.get('select 1 from sessions');
    } catch (error) {
      if (isDamage(error)) return false;
      throw error;
    } finally {
      store?.close();
    }
  }

  async #with<Result>(folder: string, target: Target, act: (tracker: Tracker) => Promise<Result>): Promise<Result> {
    if (this.#open.get(folder)?.tracker.store.isCurrent === false) this.#close(folder);
    let tracker = this.#open.get(folder)?.tracker;
    this.#open.delete(folder);
    try {
      tracker ??= new Tracker(new Store(folder, this.#settings), target, this.#settings);
      return await act(tracker);
    } catch (error) {
      // A store that a power cut has damaged would fail every later capture.
      if (isDamage(error)) this.#remove(folder);
      throw error;
    } finally {
      if (tracker) this.#open.set(folder, { tracker, usedAt: Date.now() });
      if (this.#open.size > MAX_IDLE) this.#closeIdle();
    }
  }

  #remove(folder: string): void {
    fs.rmSync(folder, { recursive: true, force: true });
    this.#close(folder);
  }

  #closeIdle(): void {
    for (const [folder, { tracker, usedAt }] of this.#open)
      if (tracker.isIdle && (this.#open.size > MAX_IDLE || Date.now() - usedAt > IDLE_MS)) this.#close(folder);
  }

  #close(folder: string): void {
    this.#open.get(folder)?.tracker.close();
    this.#open.delete(folder);
  }
}
