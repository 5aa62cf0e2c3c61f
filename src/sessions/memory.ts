import { newSessionState, type TurnEnd } from '../agent/state.ts';
import { EphemeralText } from '../agent/turns/ephemeral.ts';
import type { SessionRows, SteerRow } from '../db/schema.ts';
import { isChildId, rootIdOf } from '../ids.ts';
import type { InputBlock } from '../protocol/content.ts';
import type { Holder } from './budget.ts';
import { LiveSession } from './live.ts';
import type { Runtime } from './runtime.ts';

/** At most this many idle or waiting sessions keep their place in memory, however recently they were used. */
const MAX_IDLE = 500;

/** What is left of a session that has open work and is not in memory: it waits, or its memory could not be trusted. */
interface Parked {
  /** The other fields hold only if no other node has claimed the session since this epoch. */
  epoch: number;
  ephemeral?: EphemeralText | undefined;
  /** Whose share of the budget that text takes. */
  tenant?: string;
  /** How the active turn ends unless it resumes. Undefined if nothing has happened to the turn. */
  end?: TurnEnd | undefined;
  /** Resolves when the session's last commit is over. */
  settled?: Promise<unknown>;
  timer?: NodeJS.Timeout;
}

const holderOf = ([id, { ephemeral, tenant = id }]: [string, Parked]): Holder[] =>
  ephemeral ? [{ tenant, footprint: { loaded: 0, held: ephemeral.bytes } }] : [];

/** The sessions in memory, live or parked, and when they leave it. There is never more than one live object for an id. */
export class Memory {
  readonly #runtime: Runtime;
  readonly #wake: (id: string) => void;
  /** The live sessions, in the order of their last use. */
  readonly #live = new Map<string, { session: LiveSession; usedAt: number }>();
  readonly #parked = new Map<string, Parked>();
  readonly #uses = new Map<string, number>();
  readonly #sweepMs: number;
  readonly #sweeper: NodeJS.Timeout;
  closed = false;

  /** `wake` is called when a parked session is due to be live again. */
  constructor(runtime: Runtime, wake: (id: string) => void) {
    this.#runtime = runtime;
    this.#wake = wake;
    runtime.budget.holders = () => [...this.sessions, ...[...this.#parked].flatMap(holderOf)];
    this.#sweepMs = Math.min(1000, runtime.settings.idleEvictMs);
    this.#sweeper = setInterval(() => this.#sweep(), this.#sweepMs).unref();
  }

  get sessions(): LiveSession[] {
    return [...this.#live.values()].map(({ session }) => session);
  }

  get parkedIds(): Iterable<string> {
    return this.#parked.keys();
  }

  /** Whether this node knows that the session is its own. */
  keeps(id: string): boolean {
    return this.peek(id)?.isClaimed || this.#parked.has(id);
  }

  peek(id: string): LiveSession | undefined {
    return this.#live.get(id)?.session ?? this.#live.get(rootIdOf(id))?.session.children.get(id);
  }

  wordsOf(steer: SteerRow): InputBlock[] | undefined {
    return (this.peek(steer.session_id) ?? this.#parked.get(rootIdOf(steer.session_id))?.ephemeral)?.wordsOf(steer);
  }

  parked(id: string): Parked | undefined {
    return this.#parked.get(id);
  }

  add(rows: SessionRows, ephemeral = new EphemeralText()): LiveSession {
    const { id } = rows.settings;
    const session: LiveSession = new LiveSession(this.#runtime, newSessionState(this.#runtime, rows, ephemeral), rows, {
      isInUse: () => this.#uses.has(id),
      onGone: (end) => {
        const [{ epoch }, settled] = [session.rows.counters, session.journal.tryCommitted()];
        this.park(id, { epoch, ephemeral, tenant: session.tenant, end, settled });
        this.#runtime.hub.watchers.wake();
      },
    });
    return this.touch(session);
  }

  /** Keeps a session here, and this node's, until the returned function is called, which says if that was the last use. */
  pin(id: string): () => boolean {
    this.#uses.set(id, (this.#uses.get(id) ?? 0) + 1);
    return () => {
      const others = (this.#uses.get(id) ?? 1) - 1;
      if (others > 0) this.#uses.set(id, others);
      else this.#uses.delete(id);
      return others === 0;
    };
  }

  forget(id: string): void {
    this.#live.get(id)?.session.close();
    this.#live.delete(id);
    this.unpark(id);
  }

  /** Forgets the ended children of a session that has been deleted. */
  forgetChildren(rootId: string): void {
    for (const id of this.#live.keys()) if (isChildId(id) && rootIdOf(id) === rootId) this.forget(id);
  }

  unpark(id: string): void {
    clearTimeout(this.#parked.get(id)?.timer);
    this.#parked.delete(id);
  }

  /** A child at work is in memory as part of its root. */
  touch(session: LiveSession): LiveSession {
    const root = this.#live.get(rootIdOf(session.id))?.session;
    const kept = root?.children.get(session.id) === session ? root : session;
    this.#live.delete(kept.id);
    this.#live.set(kept.id, { session: kept, usedAt: Date.now() });
    return session;
  }

  /** Keeps only `parked` of a session, and wakes the session after `ms`: by default, soon. */
  park(id: string, parked: Parked, ms = this.#sweepMs): void {
    this.#live.delete(id);
    this.#parked.set(id, parked);
    clearTimeout(parked.timer);
    if (Number.isFinite(ms) && !this.closed) parked.timer = setTimeout(() => this.#wake(id), Math.max(0, ms)).unref();
  }

  /** Stops all timers. */
  close(): void {
    this.closed = true;
    clearInterval(this.#sweeper);
    for (const { timer } of this.#parked.values()) clearTimeout(timer);
  }

  #sweep(): void {
    const time = Date.now();
    const evictable = [...this.#live.values()].filter((entry) => {
      if (entry.session.isEvictable) return !this.#uses.has(entry.session.id);
      if (entry.session.isBusy) entry.usedAt = time;
      return false;
    });
    for (const [index, { session, usedAt }] of evictable.entries()) {
      if (time - usedAt >= this.#runtime.settings.idleEvictMs || index < evictable.length - MAX_IDLE)
        this.evict(session);
    }
    this.#runtime.budget.makeRoom();
  }

  /** A session with a viewer, or with a job and no turn, gives up only its history. */
  evict(session: LiveSession): void {
    const { id, wakeTime, ephemeral } = session;
    const { epoch } = session.rows.counters;
    session.unloadHistory();
    if (session.hasViewers || (wakeTime === undefined && session.runningJobs.length > 0)) return;
    if (wakeTime === undefined) this.#live.delete(id);
    else
      this.park(
        id,
        { epoch, ...(ephemeral.turns.size > 0 && { ephemeral, tenant: session.tenant }) },
        wakeTime - Date.now(),
      );
    session.close();
  }
}
