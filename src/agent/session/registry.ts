import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import type { SessionRows, SteerRow } from '../../db/schema.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { missing, notFound, Refusal } from '../../protocol/errors.ts';
import type { Runtime } from '../runtime.ts';
import type { TurnEnd } from '../turn/state.ts';
import { sessionView } from '../views.ts';
import { LiveSession } from './live.ts';
import { RESTARTED, readOpenWork } from './recovery.ts';
import { Unstored } from './unstored.ts';

/** At most this many idle or waiting sessions keep their place in memory, however recently they were used. */
const MAX_IDLE = 500;

/** What is left of a session that has open work and is not in memory: it waits, or its memory could not be trusted. */
interface Parked {
  unstored?: Unstored;
  /** How its active turn ends unless it resumes. There is none if nothing has happened to it. */
  end?: TurnEnd;
  /** Resolves when its last commit is over. */
  settled?: Promise<unknown>;
  timer?: NodeJS.Timeout;
}

/** The sessions in memory: there is never more than one live object for an id. */
export class Registry {
  readonly #runtime: Runtime;
  /** In the order of their last use. */
  readonly #live = new Map<string, { session: LiveSession; usedAt: number }>();
  readonly #reading = new Map<string, Promise<void>>();
  readonly #parked = new Map<string, Parked>();
  readonly #deleting = new Set<string>();
  readonly #sweepMs: number;
  readonly #sweeper: NodeJS.Timeout;
  closed = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#sweepMs = Math.min(1000, runtime.settings.idleEvictMs);
    this.#sweeper = setInterval(() => this.#sweep(), this.#sweepMs).unref();
  }

  get sessions(): LiveSession[] {
    return [...this.#live.values()].map(({ session }) => session);
  }

  peek(id: string): LiveSession | undefined {
    return this.#live.get(id)?.session;
  }

  wordsOf(steer: SteerRow): InputBlock[] | undefined {
    return (this.peek(steer.session_id) ?? this.#parked.get(steer.session_id)?.unstored)?.wordsOf(steer);
  }

  /** Gives a session to be read. Its turns are left as they are. Use it at once: an idle one leaves memory. */
  load(id: string): Promise<LiveSession> {
    return this.#open(id, false);
  }

  /** Gives a session that takes commands. Taking ownership recovers the turn that its last owner left active. */
  own(id: string): Promise<LiveSession> {
    return this.#open(id, true);
  }

  /** Owns sessions one after another. One that is asked for meanwhile goes first. */
  async ownInTurn(ids: string[]): Promise<void> {
    for (const id of ids)
      if (!this.peek(id)?.isOwned && !this.#parked.has(id)) this.#parked.set(id, { end: RESTARTED });
    for (const id of ids) {
      if (this.#runtime.draining) return;
      if (!this.#parked.get(id)?.end) continue;
      await this.#wake(id);
      const session = this.peek(id);
      await session?.journal.tryCommitted();
      // As in a sweep, no request is now between getting the session and using it.
      await nextTurnOfLoop();
      if (session && this.peek(id) === session && session.isResting) this.#evict(session);
    }
  }

  add(rows: SessionRows, unstored = new Unstored()): LiveSession {
    const session: LiveSession = new LiveSession(this.#runtime, rows, unstored, (end) => {
      this.#park(session.id, { unstored, end, settled: session.journal.tryCommitted() }, this.#sweepMs);
      this.#runtime.hub.watchers.wake();
    });
    return this.#touch(session);
  }

  async delete(id: string): Promise<SessionRows> {
    const session = await this.own(id);
    session.delete(missing('session', id));
    this.#deleting.add(id);
    await session.journal.committed().finally(() => this.#deleting.delete(id));
    this.#live.delete(id);
    session.events.announce({ type: 'session.deleted', session: sessionView(session.rows, this.#runtime) });
    session.events.close();
    return session.rows;
  }

  /** Lets turns work on until they end or `grace` aborts. Then it stops the rest, all jobs and all streams. */
  async close(grace: AbortSignal): Promise<void> {
    const { hub } = this.#runtime;
    this.#runtime.draining = true;
    for (const session of this.sessions) session.drain();
    await hub.watchers.until(() => !this.sessions.some(({ isAtWork }) => isAtWork), grace);
    this.closed = true;
    clearInterval(this.#sweeper);
    for (const { timer } of this.#parked.values()) clearTimeout(timer);
    const { sessions } = this;
    for (const session of sessions) session.shutDown();
    await Promise.all(sessions.map(({ journal }) => journal.tryCommitted()));
    for (const session of sessions) session.close();
    hub.close();
  }

  async #open(id: string, toOwn: boolean): Promise<LiveSession> {
    for (;;) {
      if (this.closed) throw new Refusal('unavailable', 'The server has shut down. Try again shortly.');
      if (this.#deleting.has(id)) notFound('session', id);
      const session = this.peek(id);
      if (session && (session.isOwned || !(toOwn || this.#parked.has(id)))) return this.#touch(session);
      const reading = this.#reading.get(id) ?? this.#read(id, toOwn).finally(() => this.#reading.delete(id));
      this.#reading.set(id, reading);
      await reading;
    }
  }

  /** A parked session is still this server's, so even a reader brings about its recovery. */
  async #read(id: string, toOwn: boolean): Promise<void> {
    const { read } = this.#runtime.store;
    const parked = this.#parked.get(id);
    await parked?.settled;
    const rows = this.peek(id)?.rows ?? (await read.session(id));
    const work = rows && (toOwn || parked) && (await readOpenWork(read, rows.counters));
    if (work || !rows) {
      clearTimeout(this.#parked.get(id)?.timer);
      this.#parked.delete(id);
    }
    if (!rows) notFound('session', id);
    if (this.closed) return;
    const session = this.peek(id) ?? this.add(rows, parked?.unstored);
    if (work) session.recover(work, parked ? parked.end : RESTARTED);
  }

  #touch(session: LiveSession): LiveSession {
    this.#live.delete(session.id);
    this.#live.set(session.id, { session, usedAt: Date.now() });
    return session;
  }

  #park(id: string, parked: Parked, ms: number): void {
    this.#live.delete(id);
    this.#parked.set(id, parked);
    clearTimeout(parked.timer);
    if (Number.isFinite(ms) && !this.closed)
      parked.timer = setTimeout(() => void this.#wake(id), Math.max(0, ms)).unref();
  }

  /** While the store is away this fails, and is tried again. */
  async #wake(id: string): Promise<void> {
    await this.own(id).catch(() => {
      const parked = this.#parked.get(id);
      if (parked) this.#park(id, parked, this.#sweepMs);
    });
  }

  #sweep(): void {
    const time = Date.now();
    const resting = [...this.#live.values()].filter((entry) => {
      if (entry.session.isResting) return true;
      if (entry.session.isAtWork) entry.usedAt = time;
      return false;
    });
    for (const [index, { session, usedAt }] of resting.entries()) {
      if (time - usedAt >= this.#runtime.settings.idleEvictMs || index < resting.length - MAX_IDLE)
        this.#evict(session);
    }
  }

  /** A session with a viewer, or with a job and no turn, gives up only its history. */
  #evict(session: LiveSession): void {
    const { id, wakeTime, unstored } = session;
    session.unloadHistory();
    if (session.events.watchers.any || (wakeTime === undefined && session.runningJobs.length > 0)) return;
    if (wakeTime === undefined) this.#live.delete(id);
    else this.#park(id, unstored.turns.size > 0 ? { unstored } : {}, wakeTime - Date.now());
    session.close();
  }
}
