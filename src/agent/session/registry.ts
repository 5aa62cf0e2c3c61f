import type { SessionRows } from '../../db/schema.ts';
import { missing, notFound, Refusal } from '../../protocol/errors.ts';
import type { Runtime } from '../runtime.ts';
import type { TurnEnd } from '../turn/state.ts';
import { sessionView } from '../views.ts';
import { LiveSession } from './live.ts';
import { RESTARTED, readOpenWork } from './recovery.ts';
import { Unstored } from './unstored.ts';

/** At most this many idle sessions keep their place in memory, however recently they were used. */
const MAX_IDLE = 500;

/** What is left of a session whose memory could not be trusted. `settled` resolves when its last commit is over. */
type Broken = { unstored: Unstored; end: TurnEnd; settled: Promise<unknown> };

/** The sessions in memory: there is never more than one live object for an id. */
export class Registry {
  readonly #runtime: Runtime;
  /** In the order of their last use. */
  readonly #live = new Map<string, { session: LiveSession; usedAt: number }>();
  readonly #reading = new Map<string, Promise<void>>();
  readonly #broken = new Map<string, Broken>();
  readonly #deleting = new Set<string>();
  readonly #sweeper: NodeJS.Timeout;
  closed = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#sweeper = setInterval(() => this.#sweep(), Math.min(1000, runtime.settings.idleEvictMs)).unref();
  }

  get size(): number {
    return this.#live.size;
  }

  get runningJobs(): number {
    return [...this.#live.values()].reduce((sum, { session }) => sum + session.runningJobs.length, 0);
  }

  peek(id: string): LiveSession | undefined {
    return this.#live.get(id)?.session;
  }

  /** Gives a session to be read. Its turns are left as they are. Use it at once: an idle one leaves memory. */
  load(id: string): Promise<LiveSession> {
    return this.#open(id, false);
  }

  /** Gives a session that takes commands. Taking ownership ends the turn that its last owner left active. */
  own(id: string): Promise<LiveSession> {
    return this.#open(id, true);
  }

  add(rows: SessionRows, unstored = new Unstored()): LiveSession {
    const session: LiveSession = new LiveSession(this.#runtime, rows, unstored, (end) => {
      this.#live.delete(session.id);
      this.#broken.set(session.id, { unstored, end, settled: session.journal.tryCommitted() });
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

  /** Lets running turns go on until they end or `grace` aborts, and then ends the rest, all jobs and all streams. */
  async close(grace: AbortSignal): Promise<void> {
    const { hub } = this.#runtime;
    const live = () => [...this.#live.values()].map(({ session }) => session);
    this.#runtime.draining = true;
    await hub.watchers.until(() => !live().some(({ isActive }) => isActive), grace);
    this.closed = true;
    clearInterval(this.#sweeper);
    const sessions = live();
    for (const session of sessions) if (session.isActive || session.runningJobs.length > 0) session.shutDown();
    await Promise.all(sessions.map(({ journal }) => journal.tryCommitted()));
    for (const { events } of sessions) events.close();
    hub.close();
  }

  async #open(id: string, toOwn: boolean): Promise<LiveSession> {
    for (;;) {
      if (this.closed) throw new Refusal('unavailable', 'The server has shut down. Try again shortly.');
      if (this.#deleting.has(id)) notFound('session', id);
      const session = this.peek(id);
      if (session && (session.isOwned || !toOwn)) return this.#touch(session);
      const reading = this.#reading.get(id) ?? this.#read(id, toOwn).finally(() => this.#reading.delete(id));
      this.#reading.set(id, reading);
      await reading;
    }
  }

  /** A broken session is still this server's, so even a reader brings about its recovery. */
  async #read(id: string, toOwn: boolean): Promise<void> {
    const { read } = this.#runtime.store;
    const broken = this.#broken.get(id);
    await broken?.settled;
    const rows = this.peek(id)?.rows ?? (await read.session(id));
    const work = rows && (toOwn || broken) && (await readOpenWork(read, rows.counters));
    this.#broken.delete(id);
    if (!rows) notFound('session', id);
    if (this.closed) return;
    const session = this.peek(id) ?? this.add(rows, broken?.unstored);
    if (work) session.recover(work, broken?.end ?? RESTARTED);
  }

  #touch(session: LiveSession): LiveSession {
    this.#live.delete(session.id);
    this.#live.set(session.id, { session, usedAt: Date.now() });
    return session;
  }

  #sweep(): void {
    // While the disk is still full this fails again, and the next sweep tries once more.
    for (const id of this.#broken.keys()) this.own(id).catch(() => undefined);

    const time = Date.now();
    for (const entry of this.#live.values()) if (entry.session.isActive) entry.usedAt = time;
    const idle = [...this.#live.values()].filter(({ session }) => session.isIdle);
    for (const [index, { session, usedAt }] of idle.entries()) {
      if (time - usedAt < this.#runtime.settings.idleEvictMs && index >= idle.length - MAX_IDLE) continue;
      if (session.events.watchers.any || session.runningJobs.length > 0) session.dropCache();
      else if (this.#live.delete(session.id)) session.events.close();
    }
  }
}
