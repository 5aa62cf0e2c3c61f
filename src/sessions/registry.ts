import { setImmediate } from 'node:timers/promises';
import { RESTARTED } from '../agent/restart/recover.ts';
import { successorOf } from '../agent/selectors.ts';
import { EphemeralText } from '../agent/turns/ephemeral.ts';
import type { SessionRows } from '../db/schema.ts';
import { isChildId, rootIdOf } from '../ids.ts';
import { missing, notFound, onlyForRoot, Refusal } from '../protocol/errors.ts';
import type { Event } from '../protocol/events.ts';
import { messageOf } from '../protocol/text.ts';
import type { LiveSession } from './live.ts';
import { claimRows, readOpenWork } from './load.ts';
import { Elsewhere, type HandOver, type Membership } from './membership.ts';
import { Memory } from './memory.ts';
import { type Runtime, sessionView } from './runtime.ts';
import { waitForTurns } from './shutdown.ts';

/** How long a parked session that could not be recovered is left before the next attempt. */
const UNRECOVERABLE_RETRY_MS = 60_000;

interface Use {
  /** Returns the session, ready for commands. Claiming it recovers the turn that its last node left active. */
  claim(): Promise<LiveSession>;
  /** Ends the use early, so that the session can give up its node in the command's own commit. */
  done(): void;
}

/** Brings sessions into memory, from the store or from another node, and sends them on. */
export class Registry {
  readonly memory: Memory;
  /** The sessions whose stored work could not be loaded. Each is tried again by its next command, and can be deleted. */
  readonly unrecoverable = new Set<string>();
  readonly #runtime: Runtime;
  /** The sessions that are on their way into memory or out of it. */
  readonly #moving = new Map<string, Promise<void>>();
  readonly #deleting = new Map<string, Promise<unknown>>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.memory = new Memory(runtime, (id) => void this.#wake(id));
  }

  get moving(): ReadonlyMap<string, unknown> {
    return this.#moving;
  }

  /** Returns a session to be read, with its turns left as they are. Use it at once: an idle one leaves memory. */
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
      return await work({ claim: () => this.#open(id, true), done });
    } finally {
      // Even a refusal waits until the session has been given up, so that the caller's next read shows no node.
      const mayGiveUp = !isDone && this.#runtime.cluster;
      done();
      if (mayGiveUp) await this.memory.peek(id)?.journal.tryCommitted();
    }
  }

  /** Claims sessions one after another. One that is asked for meanwhile goes first. */
  async claimOneByOne(ids: string[]): Promise<void> {
    for (const id of ids)
      if (!this.memory.keeps(id)) this.memory.park(id, { epoch: 0, end: RESTARTED }, Number.POSITIVE_INFINITY);
    for (const id of ids) {
      if (this.#runtime.isShuttingDown) return;
      if (!this.memory.parked(id)?.end) continue;
      await this.#wake(id);
      const session = this.memory.peek(id);
      await session?.journal.tryCommitted();
      // As in a sweep, no request is now between getting the session and using it.
      await setImmediate();
      if (session && this.memory.peek(id) === session && session.isEvictable) this.memory.evict(session);
    }
  }

  /** Returns false if the session, as it is once it has been claimed, is not `isDue`. */
  delete(id: string, isDue = (_rows: SessionRows) => true): Promise<boolean> {
    return this.use(id, async ({ claim }) => {
      // A second delete must not hear that the session is gone while the store still has it. An erasure would ask again at once.
      await this.#deleting.get(id);
      const session = await claim().catch((error) => this.#withoutOpenWork(id, error));
      if (isChildId(id)) throw onlyForRoot('be deleted by itself', rootIdOf(id));
      if (!isDue(session.rows)) return false;
      session.delete(missing('session', id));
      this.#deleting.set(id, session.journal.tryCommitted());
      await session.journal.committed().finally(() => this.#deleting.delete(id));
      session.events.announce({ type: 'session.deleted', session: sessionView(session.rows, this.#runtime) });
      if (session.rows.counters.child_count > 0) this.memory.forgetChildren(id);
      this.memory.forget(id);
      this.unrecoverable.delete(id);
      return true;
    });
  }

  /** Another node has changed the session, or may have. Viewers of a copy here are sent to look for it again. */
  async outdate(id: string, deletion?: Event): Promise<void> {
    if (this.memory.parked(id)) return this.#wake(id);
    if (deletion) this.memory.forgetChildren(id);
    if (!this.#moving.has(id) && this.memory.peek(id)?.isClaimed !== false) return;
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
      await cluster.handOver(to, { id, epoch: parked.epoch, end: parked.end, unstored: parked.ephemeral?.pack() }).then(
        () => this.memory.forget(id),
        () => this.#read(id, false).catch(() => undefined),
      );
    });
  }

  /** Goes on with a session that another node has handed over. */
  takeOver({ id, epoch, end, unstored }: HandOver): Promise<void> {
    return this.#move(id, async () => {
      await this.memory.peek(id)?.journal.tryCommitted();
      if (this.memory.peek(id)?.isClaimed || (this.memory.parked(id)?.epoch ?? 0) > epoch) return;
      if (this.#runtime.isShuttingDown) throw new Refusal('unavailable', 'This node is shutting down too.');
      this.memory.forget(id);
      this.memory.park(id, { epoch, end, ephemeral: unstored && EphemeralText.unpack(unstored) });
      await this.#read(id, false);
    });
  }

  /** Lets turns work on until they end, are handed over or `grace` aborts. Then it stops the rest, all jobs and all streams. */
  async close(grace: AbortSignal): Promise<void> {
    this.#runtime.isShuttingDown = true;
    await waitForTurns(this, this.#runtime, grace);
    this.memory.close();
    const { sessions } = this.memory;
    for (const session of sessions) session.shutDown();
    await Promise.all(sessions.map(({ journal }) => journal.tryCommitted()));
    for (const session of sessions) session.close();
    this.#runtime.hub.close();
  }

  async #open(id: string, toClaim: boolean): Promise<LiveSession> {
    // Another node may have changed a session that has no node. Only a read that starts from now on can tell.
    let readsDue = this.#runtime.cluster ? Number(this.#moving.has(id)) + 1 : 0;
    for (; ; readsDue--) {
      if (this.memory.closed) {
        const successor = successorOf(this.#runtime);
        throw successor
          ? new Elsewhere(successor)
          : new Refusal('unavailable', 'The server has shut down. Try again shortly.');
      }
      if (this.#deleting.has(rootIdOf(id))) notFound('session', id);
      const session = this.memory.peek(id);
      if (session && (session.isClaimed || (!toClaim && !this.memory.parked(id) && readsDue <= 0)))
        return this.memory.touch(session);
      await (this.#moving.get(id) ?? this.#move(id, () => this.#read(id, toClaim)));
    }
  }

  /** One move of a session follows another. */
  async #move(id: string, work: () => Promise<void>): Promise<void> {
    while (this.#moving.has(id)) await this.#moving.get(id)?.catch(() => undefined);
    const moving = work().finally(() => {
      this.#moving.delete(id);
      if (this.#runtime.isShuttingDown) this.#runtime.hub.watchers.wake();
    });
    this.#moving.set(id, moving);
    return moving;
  }

  /** A fault in one session's rows sets that session apart, and stops no other. */
  async #read(id: string, toClaim: boolean): Promise<void> {
    if (isChildId(id) && (await this.#openWithRoot(id))) return;
    try {
      await this.#readAndRecover(id, toClaim);
      if (this.memory.peek(id)?.isRecovered) this.unrecoverable.delete(id);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      // The parser's own message would quote the row.
      const cause = error instanceof SyntaxError ? 'a row has invalid JSON' : messageOf(error);
      if (!this.unrecoverable.has(id))
        this.#runtime.log.error({ session_id: id, error: cause }, 'a session could not be recovered');
      this.unrecoverable.add(id);
      const advice = "The server's log says why. Its history can still be read, and it can be deleted.";
      throw new Refusal('internal_error', `The session's unfinished work could not be loaded. ${advice}`);
    }
  }

  /** A child at work comes into memory only with its root, on its root's node. Returns false if it has ended. */
  async #openWithRoot(id: string): Promise<boolean> {
    const { read } = this.#runtime.store;
    // A child that is stored just after this read must not be taken for one that has ended, and be claimed by itself.
    const isAtWork = async () => !!((await read.session(id)) ?? notFound('session', id)).counters.active_turn_id;
    if (!(await isAtWork())) return false;
    const root = await this.use(rootIdOf(id), ({ claim }) => claim());
    if (root.children.has(id)) return true;
    if (await isAtWork()) throw new Refusal('unavailable', 'The session is being loaded again. Try again shortly.');
    return false;
  }

  /** Returns a session that is only to be deleted, if `error` was its failure to recover. */
  async #withoutOpenWork(id: string, error: unknown): Promise<LiveSession> {
    if (error instanceof Elsewhere || !this.unrecoverable.has(id)) throw error;
    const rows = (await this.#runtime.store.read.session(id)) ?? notFound('session', id);
    this.memory.forget(id);
    return this.memory.add(rows);
  }

  /** A parked session is still this server's, so even a reader brings about its recovery. */
  async #readAndRecover(id: string, toClaim: boolean): Promise<void> {
    const [{ store, cluster }, { memory }] = [this.#runtime, this];
    await memory.peek(id)?.journal.tryCommitted();
    await memory.parked(id)?.settled;
    const rows = cluster
      ? await claimRows(this.#runtime, cluster, memory, id, toClaim)
      : (memory.peek(id)?.rows ?? (await store.read.session(id)));
    if (!rows) {
      memory.forget(id);
      notFound('session', id);
    }
    const parked = memory.parked(id);
    const isMine = cluster ? rows.counters.node !== null : toClaim || !!parked;
    const work = isMine && !memory.peek(id)?.isRecovered && (await readOpenWork(store.read, rows.counters));
    if (memory.closed) return;
    if (isMine) memory.unpark(id);
    const session = memory.peek(id) ?? memory.add(rows, parked?.ephemeral);
    if (cluster && isMine) session.takeClaim(rows.counters);
    if (work) session.recover(work, parked ? parked.end : RESTARTED);
  }

  /** Loading fails while the store is away, and is then tried again. */
  async #wake(id: string): Promise<void> {
    await this.load(id).catch(() => {
      const parked = this.memory.parked(id);
      if (parked) this.memory.park(id, parked, this.unrecoverable.has(id) ? UNRECOVERABLE_RETRY_MS : undefined);
    });
  }
}
