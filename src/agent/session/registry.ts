import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import type { SessionRows, SteerRow } from '../../db/schema.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { missing, notFound, Refusal } from '../../protocol/errors.ts';
import type { Event } from '../../protocol/events.ts';
import { Elsewhere, type Membership, type Parcel } from '../membership.ts';
import { type Runtime, successorOf } from '../runtime.ts';
import type { TurnEnd } from '../turn/state.ts';
import { Unstored } from '../turn/unstored.ts';
import { sessionView } from '../views.ts';
import { LiveSession } from './live.ts';
import { RESTARTED, readOpenWork } from './recovery.ts';
import { drain } from './shutdown.ts';

/** At most this many idle or waiting sessions keep their place in memory, however recently they were used. */
const MAX_IDLE = 500;

/** What is left of a session that has open work and is not in memory: it waits, or its memory could not be trusted. */
interface Parked {
  /** All this holds only if no other node has claimed the session since this epoch. */
  epoch: number;
  unstored?: Unstored | undefined;
  /** How its active turn ends unless it resumes. There is none if nothing has happened to it. */
  end?: TurnEnd | undefined;
  /** Resolves when its last commit is over. */
  settled?: Promise<unknown>;
  timer?: NodeJS.Timeout;
}

interface Use {
  /** Gives the session, ready for commands. Taking ownership recovers the turn that its last owner left active. */
  own(): Promise<LiveSession>;
  /** Ends the use early, so that the session can give up its node in the command's own commit. */
  done(): void;
}

/** The sessions in memory: there is never more than one live object for an id. */
export class Registry {
  readonly #runtime: Runtime;
  /** In the order of their last use. */
  readonly #live = new Map<string, { session: LiveSession; usedAt: number }>();
  /** Those that are on their way into memory or out of it. */
  readonly #moving = new Map<string, Promise<void>>();
  readonly #uses = new Map<string, number>();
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

  get parkedIds(): Iterable<string> {
    return this.#parked.keys();
  }

  get moving(): ReadonlyMap<string, unknown> {
    return this.#moving;
  }

  /** Whether this node knows that the session is its own. */
  keeps(id: string): boolean {
    return this.peek(id)?.isOwned || this.#parked.has(id);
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

  /** Like `peek`, but throws `Elsewhere` if it is another node's memory that would have to be asked. */
  find(id: string): Promise<LiveSession> | LiveSession | undefined {
    return this.#runtime.cluster ? this.load(id) : this.peek(id);
  }

  /** Does some work, during which a session that has been claimed stays this node's, even if it is idle. */
  async use<Result>(id: string, work: (use: Use) => Promise<Result>): Promise<Result> {
    let isDone = false;
    const done = () => {
      if (isDone) return;
      isDone = true;
      const others = (this.#uses.get(id) ?? 1) - 1;
      if (others > 0) return void this.#uses.set(id, others);
      this.#uses.delete(id);
      if (this.#runtime.cluster) this.peek(id)?.review();
    };
    this.#uses.set(id, (this.#uses.get(id) ?? 0) + 1);
    try {
      return await work({ own: () => this.#open(id, true), done });
    } finally {
      // Even a refusal waits until the session has been given up, so that the caller's next read shows no owner.
      const mayGiveUp = !isDone && this.#runtime.cluster;
      done();
      if (mayGiveUp) await this.peek(id)?.journal.tryCommitted();
    }
  }

  /** Owns sessions one after another. One that is asked for meanwhile goes first. */
  async ownInTurn(ids: string[]): Promise<void> {
    for (const id of ids) if (!this.keeps(id)) this.#parked.set(id, { epoch: 0, end: RESTARTED });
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
    const { id } = rows.settings;
    const session: LiveSession = new LiveSession(this.#runtime, rows, unstored, {
      isInUse: () => this.#uses.has(id),
      onGone: (end) => {
        const [{ epoch }, settled] = [session.rows.counters, session.journal.tryCommitted()];
        this.#park(id, { epoch, unstored, end, settled }, this.#sweepMs);
        this.#runtime.hub.watchers.wake();
      },
    });
    return this.#touch(session);
  }

  delete(id: string): Promise<SessionRows> {
    return this.use(id, async ({ own }) => {
      const session = await own();
      session.delete(missing('session', id));
      this.#deleting.add(id);
      await session.journal.committed().finally(() => this.#deleting.delete(id));
      this.#live.delete(id);
      session.events.announce({ type: 'session.deleted', session: sessionView(session.rows, this.#runtime) });
      session.events.close();
      return session.rows;
    });
  }

  /** Another node has changed the session, or may have. Viewers of a copy here are sent to look for it again. */
  async outdate(id: string, deletion?: Event): Promise<void> {
    if (this.#parked.has(id)) return this.#wake(id);
    if (!this.#moving.has(id) && this.peek(id)?.isOwned !== false) return;
    await this.#move(id, async () => {
      await this.peek(id)?.journal.tryCommitted();
      if (this.keeps(id)) return;
      if (deletion) this.peek(id)?.events.tell(deletion);
      this.#forget(id);
    });
  }

  /** If the other node does not take the session, it goes on here. */
  handOver(id: string, cluster: Membership, to: string): Promise<void> {
    return this.#move(id, async () => {
      await this.peek(id)?.leave();
      const parked = this.#parked.get(id);
      if (!parked) return;
      await parked.settled;
      await cluster.handOver(to, { id, epoch: parked.epoch, end: parked.end, unstored: parked.unstored?.pack() }).then(
        () => this.#forget(id),
        () => this.#read(id, false).catch(() => undefined),
      );
    });
  }

  /** Goes on with a session that another node has handed over. */
  takeOver({ id, epoch, end, unstored }: Parcel): Promise<void> {
    return this.#move(id, async () => {
      await this.peek(id)?.journal.tryCommitted();
      if (this.peek(id)?.isOwned) return;
      if (this.#runtime.draining) throw new Refusal('unavailable', 'This node is shutting down too.');
      this.#forget(id);
      this.#park(id, { epoch, end, unstored: unstored && Unstored.unpack(unstored) }, this.#sweepMs);
      await this.#read(id, false);
    });
  }

  /** Lets turns work on until they end, are handed over or `grace` aborts. Then it stops the rest, all jobs and all streams. */
  async close(grace: AbortSignal): Promise<void> {
    this.#runtime.draining = true;
    await drain(this, this.#runtime, grace);
    this.closed = true;
    clearInterval(this.#sweeper);
    for (const { timer } of this.#parked.values()) clearTimeout(timer);
    const { sessions } = this;
    for (const session of sessions) session.shutDown();
    await Promise.all(sessions.map(({ journal }) => journal.tryCommitted()));
    for (const session of sessions) session.close();
    this.#runtime.hub.close();
  }

  async #open(id: string, toOwn: boolean): Promise<LiveSession> {
    // Another node may have changed a session that has no owner. Only a read that starts from now on can tell.
    let readsDue = this.#runtime.cluster ? Number(this.#moving.has(id)) + 1 : 0;
    for (; ; readsDue--) {
      if (this.closed) {
        const successor = successorOf(this.#runtime);
        throw successor
          ? new Elsewhere(successor)
          : new Refusal('unavailable', 'The server has shut down. Try again shortly.');
      }
      if (this.#deleting.has(id)) notFound('session', id);
      const session = this.peek(id);
      if (session && (session.isOwned || (!toOwn && !this.#parked.has(id) && readsDue <= 0)))
        return this.#touch(session);
      await (this.#moving.get(id) ?? this.#move(id, () => this.#read(id, toOwn)));
    }
  }

  /** One move of a session follows another. */
  async #move(id: string, work: () => Promise<void>): Promise<void> {
    while (this.#moving.has(id)) await this.#moving.get(id)?.catch(() => undefined);
    const moving = work().finally(() => {
      this.#moving.delete(id);
      if (this.#runtime.draining) this.#runtime.hub.watchers.wake();
    });
    this.#moving.set(id, moving);
    return moving;
  }

  /** A parked session is still this server's, so even a reader brings about its recovery. */
  async #read(id: string, toOwn: boolean): Promise<void> {
    const { store, cluster } = this.#runtime;
    await this.peek(id)?.journal.tryCommitted();
    await this.#parked.get(id)?.settled;
    const rows = cluster
      ? await this.#claim(cluster, id, toOwn)
      : (this.peek(id)?.rows ?? (await store.read.session(id)));
    if (!rows) this.#forget(id);
    if (!rows) notFound('session', id);
    const parked = this.#parked.get(id);
    const isMine = cluster ? rows.counters.node !== null : toOwn || !!parked;
    const work = isMine && !this.peek(id)?.isRecovered && (await readOpenWork(store.read, rows.counters));
    if (this.closed) return;
    if (isMine) this.#unpark(id);
    const session = this.peek(id) ?? this.add(rows, parked?.unstored);
    if (cluster && isMine) session.takeClaim(rows.counters);
    if (work) session.recover(work, parked ? parked.end : RESTARTED);
  }

  /** Claims a session, unless it has no owner and is only to be read. Memory is kept only if it is still true. */
  async #claim(cluster: Membership, id: string, toOwn: boolean): Promise<SessionRows | undefined> {
    const parked = this.#parked.get(id);
    const forgetUnlessAt = (epoch: number | undefined) => {
      if (epoch !== (parked ?? this.peek(id)?.rows.counters)?.epoch) this.#forget(id);
    };
    if (!toOwn && !parked) {
      const rows = await this.#runtime.store.read.session(id);
      forgetUnlessAt(rows?.counters.epoch);
      if (!rows?.counters.node) return rows;
    }
    const successor = !parked && successorOf(this.#runtime);
    if (successor) throw new Elsewhere(successor);
    const rows = await cluster.claim(id, parked?.epoch).catch((error) => {
      if (error instanceof Elsewhere) this.#forget(id);
      throw error;
    });
    forgetUnlessAt(rows && rows.counters.epoch - 1);
    if (parked && rows) parked.epoch = rows.counters.epoch;
    return rows;
  }

  #forget(id: string): void {
    this.peek(id)?.close();
    this.#live.delete(id);
    this.#unpark(id);
  }

  #unpark(id: string): void {
    clearTimeout(this.#parked.get(id)?.timer);
    this.#parked.delete(id);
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
    await this.load(id).catch(() => {
      const parked = this.#parked.get(id);
      if (parked) this.#park(id, parked, this.#sweepMs);
    });
  }

  #sweep(): void {
    const time = Date.now();
    const resting = [...this.#live.values()].filter((entry) => {
      if (entry.session.isResting) return !this.#uses.has(entry.session.id);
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
    else
      this.#park(
        id,
        { epoch: session.rows.counters.epoch, ...(unstored.turns.size > 0 && { unstored }) },
        wakeTime - Date.now(),
      );
    session.close();
  }
}
