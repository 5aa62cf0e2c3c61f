// Follows one workdir, and decides whose each change is: that of the calls that were running, or else the user's.
import { randomUUID } from 'node:crypto';
import type { Step, Target, WorkerSettings } from '../messages.ts';
import { Rules } from './rules.ts';
import { Scan } from './scan.ts';
import type { State } from './state.ts';
import type { Store } from './store.ts';
import { OpenFolder } from './tree.ts';
import { Watch } from './watch.ts';

const WORKER = randomUUID();

/** An upload is only being renamed into place, so one that takes this long was a dead server's. */
const UPLOAD_MS = 60_000;

interface CallRow extends Step {
  id: string;
  session: string;
  worker: string;
  is_detached: number;
}

interface Capture {
  /** A session that runs on this node, so that any other worker's calls for it are over. */
  own?: string | undefined;
  /** Reads the ignore rules again, and looks at every file. */
  isFirstOfTurn?: boolean;
  /** Paths whose changes are no call's. */
  except?: string[];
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
    this.store.transaction(() => {
      this.store.run(
        'update sessions set turn = ?, step = ?, position = ? where id = ?',
        turn,
        step,
        position,
        session,
      );
      this.store.run('insert into calls values (?, ?, ?, ?)', call, session, WORKER, Number(isDetached));
    });
    this.#running.add(call);
  }

  /** If the capture fails the call's row stays, so what the next one finds is uncertain. */
  async end(call: string): Promise<void> {
    await this.capture().finally(() => this.#running.delete(call));
    this.store.run('delete from calls where id = ?', call);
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
    await this.update({ except: [path] });
    this.store.run('delete from uploads where path = ? or until < ?', path, Date.now());
  }

  async capture({ own, isFirstOfTurn = false, except = [] }: Capture = {}): Promise<void> {
    const { store } = this;
    const { workdir, isManaged } = this.#target;
    const calls = store.all<CallRow>(
      'select calls.*, turn, step, position from calls join sessions on sessions.id = session',
    );
    const lost = calls.filter((call) => this.#isLost(call, own));
    // The rules of a repository around the server's data folder are not those of a workspace in it.
    const rules = !isFirstOfTurn ? this.#savedRules() : isManaged ? new Rules(undefined) : Rules.above(workdir);
    const onChange = this.#recorder(calls, lost, except);
    const scan = new Scan({
      store,
      watch: this.#watch,
      rules,
      readsRules: isFirstOfTurn,
      settings: this.#settings,
      onChange,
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
    if (isFirstOfTurn) store.run('insert or replace into rules values (1, ?)', String(rules));
    for (const { id } of lost) store.run('delete from calls where id = ?', id);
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
    if (!this.#rules || this.#rules.text !== text) this.#rules = { text, rules: new Rules(text) };
    return this.#rules.rules;
  }

  /**
   * Returns the function that records a change. It is certain only if the calls of one session were running in the
   * foreground, and it belongs to the step that the session is at.
   */
  #recorder(calls: CallRow[], lost: CallRow[], except: string[]) {
    const { store } = this;
    const foreground = calls.filter((call) => !call.is_detached && !lost.includes(call));
    const authors = new Map(
      (foreground.length > 0 ? [...foreground, ...lost] : calls).map((call) => [call.session, call]),
    );
    const isUncertain = Number(foreground.length === 0 || lost.length > 0 || authors.size > 1);
    const excepted = new Set(except);
    const isUsers = (path: string) =>
      excepted.has(path) || store.get('select 1 from uploads where path = ? and until > ?', path, Date.now());
    return (path: string, before: State, after: State): void => {
      if (authors.size === 0 || isUsers(path)) return;
      for (const { session, turn, step, position } of authors.values()) {
        const values = [session, turn, step, position, path, before, after, isUncertain];
        store.run('insert into changes values (null, ?, ?, ?, ?, ?, ?, ?, ?, 0)', ...values);
        store.retain(before);
        store.retain(after);
      }
    };
  }
}
