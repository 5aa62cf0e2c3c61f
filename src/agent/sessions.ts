import type { SessionRow } from '../db/schema.ts';
import { notFound, Refusal } from '../protocol/errors.ts';
import { messageOf } from '../protocol/text.ts';
import { removeWorkspace } from '../tools/workspace.ts';
import { type Ending, endTurn } from './ending.ts';
import { readOpenWork, recover } from './recovery.ts';
import type { Runtime } from './runtime.ts';
import { LiveSession, Unstored } from './session.ts';
import { sessionView } from './views.ts';

/** At most this many idle sessions keep their place in memory, however recently they were used. */
const MAX_IDLE = 500;

const RESTARTED: Ending = { status: 'interrupted', reason: 'server_restart' };
const UNSTORABLE: Ending = {
  status: 'failed',
  reason: 'internal_error',
  error: { code: 'storage_failed', message: "The turn's progress could not be stored. The disk may have been full." },
};

/** The sessions in memory: there is never more than one live object for an id. */
export class Sessions {
  readonly runtime: Runtime;
  /** In the order of their last use. */
  readonly #live = new Map<string, { session: LiveSession; usedAt: number }>();
  readonly #loading = new Map<string, Promise<LiveSession>>();
  /** Sessions to load again after a failed commit, with the text that only memory has. */
  readonly #broken = new Map<string, Unstored>();
  readonly #deleting = new Set<string>();
  readonly #sweeper: NodeJS.Timeout;
  closed = false;

  constructor(runtime: Runtime) {
    this.runtime = runtime;
    this.#sweeper = setInterval(() => this.#sweep(), Math.min(1000, runtime.settings.idleEvictMs)).unref();
  }

  get size(): number {
    return this.#live.size;
  }

  peek(id: string): LiveSession | undefined {
    return this.#live.get(id)?.session;
  }

  /** Gives the live session. Act on it at once: after a wait for anything but its own commit, it may have left. */
  async open(id: string): Promise<LiveSession> {
    if (this.closed) throw new Refusal('unavailable', 'The server has shut down. Try again shortly.');
    if (this.#deleting.has(id)) notFound('session', id);
    const session = this.peek(id);
    if (session) return this.#touch(session);
    const loading = this.#loading.get(id) ?? this.#load(id).finally(() => this.#loading.delete(id));
    this.#loading.set(id, loading);
    return loading;
  }

  /** Takes in a session that has just been made. */
  add(row: SessionRow): LiveSession {
    const session = this.#admit(row, new Unstored());
    session.announce('session.created');
    return session;
  }

  async delete(id: string): Promise<void> {
    const session = await this.open(id);
    const { queue, journal, events, row } = session;
    const { store, settings, log } = this.runtime;
    queue.clear();
    if (queue.active) endTurn(queue.active, { status: 'interrupted', reason: 'user' });
    journal.perform({ type: 'delete_session', id });
    this.#deleting.add(id);
    await journal.committed().finally(() => this.#deleting.delete(id));
    this.#live.delete(id);
    events.announce({ type: 'session.deleted', session: sessionView(row, this.runtime) });
    events.close();
    await store.scrub();
    await removeWorkspace(row, settings.dataDir).catch((error) => {
      log.warn({ session_id: id, error: messageOf(error) }, 'could not remove a workspace');
    });
  }

  /** Takes up the work that the last server left. */
  async recoverAll(): Promise<void> {
    const ids = await this.runtime.store.read.sessionsWithOpenTurns();
    const sessions = await Promise.all(ids.map((id) => this.open(id)));
    await Promise.all(sessions.map(({ journal }) => journal.landed()));
  }

  /** Lets running turns go on until they end or `grace` aborts, and then interrupts the rest and ends all streams. */
  async close(grace: AbortSignal): Promise<void> {
    const { runtime } = this;
    const live = () => [...this.#live.values()].map(({ session }) => session);
    runtime.draining = true;
    await runtime.hub.watchers.until(() => live().every(({ queue }) => !queue.active), grace);
    this.closed = true;
    clearInterval(this.#sweeper);
    const sessions = live();
    for (const { queue } of sessions)
      if (queue.active) endTurn(queue.active, { status: 'interrupted', reason: 'shutdown' });
    await Promise.all(sessions.map(({ journal }) => journal.landed()));
    for (const { events } of sessions) events.close();
    runtime.hub.close();
  }

  async #load(id: string): Promise<LiveSession> {
    const { store } = this.runtime;
    const row = await store.read.session(id);
    const work = row && (await readOpenWork(store, row));
    const kept = this.#broken.get(id);
    this.#broken.delete(id);
    if (!row || !work) return notFound('session', id);
    const session = this.#admit(row, kept ?? new Unstored());
    recover(session, work, kept ? UNSTORABLE : RESTARTED);
    return session;
  }

  #admit(row: SessionRow, unstored: Unstored): LiveSession {
    const session: LiveSession = new LiveSession(this.runtime, row, unstored, () => this.#discard(session));
    return this.#touch(session);
  }

  #touch(session: LiveSession): LiveSession {
    this.#live.delete(session.row.id);
    this.#live.set(session.row.id, { session, usedAt: Date.now() });
    return session;
  }

  /** After a failed commit, memory is ahead of the store. Only the store can be trusted, so the session starts over. */
  #discard({ row, queue, events, unstored }: LiveSession): void {
    queue.active?.abort();
    events.close();
    this.#live.delete(row.id);
    this.#broken.set(row.id, unstored);
    this.runtime.hub.watchers.wake();
  }

  #sweep(): void {
    // While the disk is still full this fails again, and the next sweep tries once more.
    for (const id of this.#broken.keys()) this.open(id).catch(() => undefined);

    const time = Date.now();
    for (const entry of this.#live.values()) if (entry.session.queue.active) entry.usedAt = time;
    const idle = [...this.#live.values()].filter(({ session }) => session.isAtRest);
    for (const [index, { session, usedAt }] of idle.entries()) {
      if (time - usedAt < this.runtime.settings.idleEvictMs && index >= idle.length - MAX_IDLE) continue;
      if (session.events.watchers.any) session.history.unload();
      else this.#live.delete(session.row.id);
    }
  }
}
