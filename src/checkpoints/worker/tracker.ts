// Follows one workdir, and decides whose each change is: that of the calls that were running, or else the user's.
import { randomUUID } from 'node:crypto';
import type { Step, Target, WorkerSettings } from '../messages.ts';
import { Rules } from './rules.ts';
import { type Found, Scan } from './scan.ts';
import { Space } from './space.ts';
import { uncovered } from './state.ts';
import type { Store } from './store.ts';
import { OpenFolder } from './tree.ts';
import { Watch } from './watch.ts';

const WORKER = randomUUID();

/** An upload is only being renamed into place, so one that takes this long was a dead server's. */
const UPLOAD_MS = 60_000;

const CALLS = 'select calls.*, turn, step, position from calls join sessions on sessions.id = session';

/** A change that an upload or a rewind is making is no call's. */
const IS_USERS = `
  select 1 from uploads where path = :path and until > :now union all
  select 1 from rewinds cross join rewind_paths on rewind = id
  where status = 'planned' and path = :path and ifnull(outcome, 'restored') = 'restored'`;

interface CallRow extends Step {
  id: string;
  session: string;
  worker: string;
  is_detached: number;
  began_at: number;
}

interface Capture {
  /** A session that runs on this node, so that any other worker's calls for it are over. */
  own?: string | undefined;
  /** Reads the ignore rules again, and looks at every file. */
  isFirstOfTurn?: boolean;
}

export class Tracker {
  readonly store: Store;
  readonly #target: Target;
  readonly #settings: WorkerSettings;
  readonly #watch = new Watch();
  /** The calls that this worker has begun and not ended. */
  readonly #running = new Set<string>();
  #rules: { text: string | undefined; rules: Rules } | undefined;

  /** Only the workdir of `target` matters. */
  constructor(store: Store, target: Target, settings: WorkerSettings) {
    this.store = store;
    this.#target = target;
    this.#settings = settings;
  }

  get isIdle(): boolean {
    return this.#running.size === 0;
  }

  async prepare(session: string, turn: string): Promise<void> {
    if (this.store.value('select prepared_turn from sessions where id = ?', session) === turn) return;
    await this.capture({ own: session, isFirstOfTurn: true });
    this.store.run('update sessions set prepared_turn = ? where id = ?', turn, session);
  }

  async begin(session: string, call: string, { turn, step, position }: Step, isDetached: boolean): Promise<void> {
    await this.prepare(session, turn);
    await this.capture({ own: session });
    const { store } = this;
    store.transaction(() => {
      // A session makes no call during its rewind, so one that is under way has been given up.
      store.run(`update rewinds set status = 'ended' where status = 'planned' and session = ?`, session);
      store.run('update sessions set turn = ?, step = ?, position = ? where id = ?', turn, step, position, session);
      store.run('insert into calls values (?, ?, ?, ?, ?)', call, session, WORKER, Number(isDetached), Date.now());
    });
    this.#running.add(call);
  }

  /** If the capture fails the call's row stays, so what the next one finds is uncertain. */
  async end(session: string, call: string, step: Step): Promise<void> {
    const { store } = this;
    const isOpen = store.get('select 1 from calls where id = ?', call);
    try {
      if (isOpen) await this.capture({ own: session });
      else if (store.get('select 1 from sessions where id = ?', session))
        this.#insert({ session, ...step }, { path: '.', before: null, after: uncovered('not_recorded') }, false);
    } finally {
      this.#running.delete(call);
    }
    store.run('delete from calls where id = ?', call);
  }

  /** With no call running there is nothing to record, and the next capture will do. */
  async update(capture: Capture = {}): Promise<void> {
    if (this.store.get('select 1 from calls')) await this.capture(capture);
  }

  async beginUpload(path: string): Promise<void> {
    await this.update();
    this.store.run('insert or replace into uploads values (?, ?)', path, Date.now() + UPLOAD_MS);
  }

  async endUpload(path: string): Promise<void> {
    await this.update();
    this.store.run('delete from uploads where path = ? or until < ?', path, Date.now());
  }

  async capture({ own, isFirstOfTurn = false }: Capture = {}): Promise<void> {
    const { store } = this;
    const { workdir, isManaged } = this.#target;
    const calls = store.all<CallRow>(CALLS);
    // The rules of a repository around the server's data folder are not those of a workspace in it.
    const rules = !isFirstOfTurn ? this.#savedRules() : isManaged ? new Rules(undefined) : Rules.above(workdir);
    const scan = new Scan({
      store,
      watch: this.#watch,
      space: new Space(store, this.#settings, calls.length > 0),
      rules,
      readsRules: isFirstOfTurn,
      settings: this.#settings,
      onChange: (found) => this.#record(found, own),
    });
    const root = OpenFolder.root(workdir);
    try {
      const changed = isFirstOfTurn ? undefined : await this.#watch.take(root);
      if (changed?.size) await store.inSlices(scan.visit(root, changed));
      if (!changed || scan.foundHardLink) {
        this.#watch.restart(root);
        await store.inSlices(scan.walk(root));
      }
    } catch (error) {
      this.#watch.lose();
      throw error;
    } finally {
      root.close();
    }
    if (isFirstOfTurn) {
      this.#rules = { text: String(rules), rules };
      store.run('insert or replace into rules values (1, ?)', this.#rules.text);
    }
    for (const call of calls) if (this.#isLost(call, own)) store.run('delete from calls where id = ?', call.id);
  }

  close(): void {
    this.#watch.close();
    this.store.close();
  }

  /** Whether a call ended with no capture, as when its server died. */
  #isLost({ id, session, worker }: CallRow, own: string | undefined): boolean {
    return !this.#running.has(id) && (!this.#settings.isShared || worker === WORKER || session === own);
  }

  #savedRules(): Rules {
    const text = this.store.value<string>('select text from rules');
    if (this.#rules && this.#rules.text === text) return this.#rules.rules;
    // Another node's rules may cover folders that are not watched here.
    this.#watch.lose();
    this.#rules = { text, rules: new Rules(text) };
    return this.#rules.rules;
  }

  /**
   * A change is certain only if the calls of one session were running in the foreground. It belongs to the step that the
   * session is at. The calls are read for each change, because another node's may begin or end during a capture.
   */
  #record(found: Found, own: string | undefined): void {
    const { path, existedAt = Number.POSITIVE_INFINITY } = found;
    const calls = this.store.all<CallRow>(CALLS);
    if (calls.length === 0 || this.store.get(IS_USERS, { path, now: Date.now() })) return;
    const lost = calls.filter((call) => this.#isLost(call, own));
    const foreground = calls.filter((call) => !call.is_detached && !lost.includes(call));
    const suspects = foreground.length > 0 ? [...foreground, ...lost] : calls;
    const authors = new Map(suspects.map((call) => [call.session, call]));
    // A file that is older than the calls was moved here from where nothing is covered, so this may be its only copy.
    const wasMovedIn = suspects.every(({ began_at }) => existedAt < began_at);
    const isUncertain = foreground.length === 0 || lost.length > 0 || authors.size > 1 || wasMovedIn;
    for (const author of authors.values()) this.#insert(author, found, isUncertain);
  }

  #insert(author: Step & { session: string }, { path, before, after }: Found, isUncertain: boolean): void {
    const values = [author.session, author.turn, author.step, author.position, path, before, after];
    this.store.run('insert into changes values (null, ?, ?, ?, ?, ?, ?, ?, ?, 0)', ...values, Number(isUncertain));
    this.store.retain(before);
    this.store.retain(after);
  }
}
