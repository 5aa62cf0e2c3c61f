import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import { RESTARTED, readOpenWork } from '../agent/session/recovery.ts';
import { Unstored } from '../agent/turn/unstored.ts';
import { sessionView } from '../agent/views.ts';
import { missing, notFound, Refusal } from '../protocol/errors.ts';
import type { Event } from '../protocol/events.ts';
import { claim } from './claim.ts';
import type { LiveSession } from './live.ts';
import { Elsewhere, type Membership, type Parcel } from './membership.ts';
import { Memory } from './memory.ts';
import { type Runtime, successorOf } from './runtime.ts';
import { drain } from './shutdown.ts';

interface Use {
  /** Gives the session, ready for commands. Taking ownership recovers the turn that its last owner left active. */
  own(): Promise<LiveSession>;
  /** Ends the use early, so that the session can give up its node in the command's own commit. */
  done(): void;
}

/** Brings sessions into memory, from the store or from another node, and sends them on. */
export class Registry {
  readonly memory: Memory;
  readonly #runtime: Runtime;
  /** Those that are on their way into memory or out of it. */
  readonly #moving = new Map<string, Promise<void>>();
  readonly #deleting = new Set<string>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.memory = new Memory(runtime, (id) => void this.#wake(id));
  }

  get moving(): ReadonlyMap<string, unknown> {
    return this.#moving;
  }

  /** Gives a session to be read. Its turns are left as they are. Use it at once: an idle one leaves memory. */
  load(id: string): Promise<LiveSession> {
    return this.#open(id, false);
  }

  /** Like `peek`, but throws `Elsewhere` if it is another node's memory that would have to be asked. */
  find(id: string): Promise<LiveSession> | LiveSession | undefined {
    return this.#runtime.cluster ? this.load(id) : this.memory.peek(id);
  }

  /** Does some work, during which a session that has been claimed stays this node's, even if it is idle. */
  async use<Result>(id: string, work: (use: Use) => Promise<Result>): Promise<Result> {
    const unpin = this.memory.pin(id);
    let isDone = false;
    const done = () => {
      if (!isDone && unpin() && this.#runtime.cluster) this.memory.peek(id)?.review();
      isDone = true;
    };
    try {
      return await work({ own: () => this.#open(id, true), done });
    } finally {
      // Even a refusal waits until the session has been given up, so that the caller's next read shows no owner.
      const mayGiveUp = !isDone && this.#runtime.cluster;
      done();
      if (mayGiveUp) await this.memory.peek(id)?.journal.tryCommitted();
    }
  }

  /** Owns sessions one after another. One that is asked for meanwhile goes first. */
  async ownInTurn(ids: string[]): Promise<void> {
    for (const id of ids)
      if (!this.memory.keeps(id)) this.memory.park(id, { epoch: 0, end: RESTARTED }, Number.POSITIVE_INFINITY);
    for (const id of ids) {
      if (this.#runtime.draining) return;
      if (!this.memory.parked(id)?.end) continue;
      await this.#wake(id);
      const session = this.memory.peek(id);
      await session?.journal.tryCommitted();
      // As in a sweep, no request is now between getting the session and using it.
      await nextTurnOfLoop();
      if (session && this.memory.peek(id) === session && session.isResting) this.memory.evict(session);
    }
  }

  delete(id: string): Promise<void> {
    return this.use(id, async ({ own }) => {
      const session = await own();
      session.delete(missing('session', id));
      this.#deleting.add(id);
      await session.journal.committed().finally(() => this.#deleting.delete(id));
      session.events.announce({ type: 'session.deleted', session: sessionView(session.rows, this.#runtime) });
      this.memory.forget(id);
    });
  }

  /** Another node has changed the session, or may have. Viewers of a copy here are sent to look for it again. */
  async outdate(id: string, deletion?: Event): Promise<void> {
    if (this.memory.parked(id)) return this.#wake(id);
    if (!this.#moving.has(id) && this.memory.peek(id)?.isOwned !== false) return;
    await this.#move(id, async () => {
      await this.memory.peek(id)?.journal.tryCommitted();
      if (this.memory.keeps(id)) return;
      if (deletion) this.memory.peek(id)?.events.tell(deletion);
      this.memory.forget(id);
    });
  }

  /** If the other node does not take the session, it goes on here. */
  handOver(id: string, cluster: Membership, to: string): Promise<void> {
    return this.#move(id, async () => {
      await this.memory.peek(id)?.leave();
      const parked = this.memory.parked(id);
      if (!parked) return;
      await parked.settled;
      await cluster.handOver(to, { id, epoch: parked.epoch, end: parked.end, unstored: parked.unstored?.pack() }).then(
        () => this.memory.forget(id),
        () => this.#read(id, false).catch(() => undefined),
      );
    });
  }

  /** Goes on with a session that another node has handed over. */
  takeOver({ id, epoch, end, unstored }: Parcel): Promise<void> {
    return this.#move(id, async () => {
      await this.memory.peek(id)?.journal.tryCommitted();
      if (this.memory.peek(id)?.isOwned || (this.memory.parked(id)?.epoch ?? 0) > epoch) return;
      if (this.#runtime.draining) throw new Refusal('unavailable', 'This node is shutting down too.');
      this.memory.forget(id);
      this.memory.park(id, { epoch, end, unstored: unstored && Unstored.unpack(unstored) });
      await this.#read(id, false);
    });
  }

  /** Lets turns work on until they end, are handed over or `grace` aborts. Then it stops the rest, all jobs and all streams. */
  async close(grace: AbortSignal): Promise<void> {
    this.#runtime.draining = true;
    await drain(this, this.#runtime, grace);
    this.memory.close();
    const { sessions } = this.memory;
    for (const session of sessions) session.shutDown();
    await Promise.all(sessions.map(({ journal }) => journal.tryCommitted()));
    for (const session of sessions) session.close();
    this.#runtime.hub.close();
  }

  async #open(id: string, toOwn: boolean): Promise<LiveSession> {
    // Another node may have changed a session that has no owner. Only a read that starts from now on can tell.
    let readsDue = this.#runtime.cluster ? Number(this.#moving.has(id)) + 1 : 0;
    for (; ; readsDue--) {
      if (this.memory.closed) {
        const successor = successorOf(this.#runtime);
        throw successor
          ? new Elsewhere(successor)
          : new Refusal('unavailable', 'The server has shut down. Try again shortly.');
      }
      if (this.#deleting.has(id)) notFound('session', id);
      const session = this.memory.peek(id);
      if (session && (session.isOwned || (!toOwn && !this.memory.parked(id) && readsDue <= 0)))
        return this.memory.touch(session);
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
    const [{ store, cluster }, { memory }] = [this.#runtime, this];
    await memory.peek(id)?.journal.tryCommitted();
    await memory.parked(id)?.settled;
    const rows = cluster
      ? await claim(this.#runtime, cluster, memory, id, toOwn)
      : (memory.peek(id)?.rows ?? (await store.read.session(id)));
    if (!rows) {
      memory.forget(id);
      notFound('session', id);
    }
    const parked = memory.parked(id);
    const isMine = cluster ? rows.counters.node !== null : toOwn || !!parked;
    const work = isMine && !memory.peek(id)?.isRecovered && (await readOpenWork(store.read, rows.counters));
    if (memory.closed) return;
    if (isMine) memory.unpark(id);
    const session = memory.peek(id) ?? memory.add(rows, parked?.unstored);
    if (cluster && isMine) session.takeClaim(rows.counters);
    if (work) session.recover(work, parked ? parked.end : RESTARTED);
  }

  /** While the store is away this fails, and is tried again. */
  async #wake(id: string): Promise<void> {
    await this.load(id).catch(() => {
      const parked = this.memory.parked(id);
      if (parked) this.memory.park(id, parked);
    });
  }
}
