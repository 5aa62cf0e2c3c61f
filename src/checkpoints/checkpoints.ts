// Checkpoints record what tools change in a workdir. All the work is done in two other processes: one captures and
// rewinds, and one makes diffs. So no steer waits for a capture, and no capture for a diff.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../config.ts';
import { messageOf } from '../protocol/text.ts';
import { checkpointsIn } from '../workspace/layout.ts';
import { linkOf, storeOf } from './layout.ts';
import {
  NOTHING_REWOUND,
  type RewindRequest,
  type RewindResult,
  type Scope,
  type Step,
  type Target,
} from './messages.ts';
import { WorkerProcess } from './worker-process.ts';

/** A call that can write to the workdir. */
export interface Writer {
  target: Target;
  step: Step;
  isDetached: boolean;
  /** How long the call may take to end once it has been killed. What it changes later is not seen as its doing. */
  dyingMs: number;
}

export class Checkpoints {
  readonly #root: string;
  readonly #captures: WorkerProcess;
  readonly #reads: WorkerProcess;
  /** The last captures of calls that have ended or been killed, each with its session. */
  readonly #ending = new Map<Promise<unknown>, string>();

  constructor(settings: Settings) {
    const { maxCheckpointFileBytes, maxCheckpointFiles, maxCheckpointBytes, minFreeBytes, databaseUrl } = settings;
    const limits = { maxCheckpointFileBytes, maxCheckpointFiles, maxCheckpointBytes, minFreeBytes };
    this.#root = checkpointsIn(settings);
    const own = { ...limits, root: this.#root, isShared: !!databaseUrl };
    [this.#captures, this.#reads] = [new WorkerProcess(own), new WorkerProcess(own)];
  }

  /** Begins a turn's first capture, so that it is made while the model writes. Its first call would make it otherwise. */
  prepare(target: Target, turn: string, signal: AbortSignal): void {
    const prepare = async () => {
      const isEmpty = target.isManaged && (await fs.promises.readdir(target.workdir)).length === 0;
      if (!isEmpty && !signal.aborted) await this.#captures.ask('prepare', target, turn);
    };
    prepare().catch(() => undefined);
  }

  /** Runs a call between two captures. It runs even if they fail, and `onFailure` is told why. */
  async around<Result>(
    { target, step, isDetached, dyingMs }: Writer,
    signal: AbortSignal,
    run: () => Promise<Result>,
    onFailure: (message: string) => void,
  ): Promise<Result> {
    const call = randomUUID();
    const fail = (error: unknown) => void onFailure(messageOf(error));
    signal.throwIfAborted();
    await this.#captures.ask('begin', target, call, step, isDetached).catch(fail);
    const running = run();
    const capture = () => this.#captures.ask('end', target, call, step);
    let ending: Promise<unknown> | undefined;
    const end = () => {
      signal.removeEventListener('abort', end);
      if (ending) return ending;
      const over = Promise.allSettled([running]);
      const stored = Promise.race([over, ...(signal.aborted ? [sleep(dyingMs, 0, { ref: false })] : [])])
        .then(capture)
        // If the worker has died, the call would stay open until the next capture, and take in the user's changes.
        .catch(capture)
        .catch(fail)
        .finally(() => this.#ending.delete(stored));
      this.#ending.set(stored, target.session);
      ending = stored;
      return stored;
    };
    if (signal.aborted) void end();
    else signal.addEventListener('abort', end);
    return running.finally(end);
  }

  /** Resolves once the session's killed calls have died, and their changes are stored. Undefined if there are none. */
  whenStored(session: string): Promise<unknown> | undefined {
    const captures = [...this.#ending].flatMap(([capture, id]) => (id === session ? capture : []));
    return captures.length > 0 ? Promise.all(captures) : undefined;
  }

  /** Stores what the calls of a dead server left, before much else can have changed. */
  recover(target: Target): void {
    if (this.#has(target)) this.#captures.ask('update', target, true).catch(() => undefined);
  }

  /** Changes a path for the user, so that a call that is running is not taken to have done it. */
  async asUpload<Result>(target: Target, path: string, change: () => Promise<Result>): Promise<Result> {
    const tell = async (name: 'beginUpload' | 'endUpload') => {
      if (this.#has(target)) await this.#captures.ask(name, target, path).catch(() => undefined);
    };
    await tell('beginUpload');
    return change().finally(() => tell('endUpload'));
  }

  async changes(target: Target, scope: Scope, page: { after: string; limit: number }) {
    if (!(await this.#update(target))) return { data: [], next_cursor: null, not_covered: [] };
    return this.#reads.ask('changes', target, scope, page);
  }

  async diff(target: Target, scope: Scope, path: string | undefined): Promise<Uint8Array> {
    return (await this.#update(target)) ? this.#reads.ask('diff', target, scope, path) : new Uint8Array();
  }

  /** With no id, it only says what would happen. */
  async rewind(target: Target, request: RewindRequest, id: string | null): Promise<RewindResult> {
    await this.whenStored(target.session);
    return id || this.#has(target) ? this.#captures.ask('rewind', target, request, id) : NOTHING_REWOUND;
  }

  /** What a rewind did, unless that is no longer kept. */
  async resultOf(target: Target, rewind: string): Promise<RewindResult | undefined> {
    return this.#has(target) ? this.#captures.ask('result', target, rewind) : undefined;
  }

  async rewindCopy(target: Target, scope: Scope, copy: string): Promise<void> {
    if (await this.#update(target)) await this.#captures.ask('rewindCopy', target, scope, copy);
  }

  /** Removes a deleted session's checkpoints, and its workdir's store if no other session has that. */
  async forget(session: string): Promise<void> {
    const hasLink = fs.lstatSync(linkOf(this.#root, session), { throwIfNoEntry: false });
    // A request that will make the link may be on its way.
    if (hasLink || this.#captures.isRunning) await this.#captures.ask('forget', { session });
  }

  async close(): Promise<void> {
    await Promise.all(this.#ending.keys());
    await Promise.all([this.#captures.close(), this.#reads.close()]);
  }

  #has(target: Target): boolean {
    return fs.existsSync(storeOf(this.#root, target));
  }

  /** Brings the store up to date for a reader. Returns false if there is none. What it has is still read if that fails. */
  async #update(target: Target): Promise<boolean> {
    await this.whenStored(target.session);
    if (!this.#has(target)) return false;
    await this.#captures.ask('update', target, false).catch(() => undefined);
    return true;
  }
}
