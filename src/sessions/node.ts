import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Changed, Command, RequestKey } from '../agent/inputs/command-types.ts';
import { allBytes, sizeOfAll } from '../content/size.ts';
import { countFitting } from '../db/paging.ts';
import type { SteerRow, TurnRow } from '../db/schema.ts';
import { callView, jobView, networkKeyOf, readResult, steerView, turnView } from '../db/views.ts';
import { isUnavailable, notFound, Refusal } from '../protocol/errors.ts';
import type { SessionFeed } from '../protocol/frame.ts';
import type { JobWithOutput } from '../protocol/jobs.ts';
import type { ListQuery, Page } from '../protocol/queries.ts';
import type { Relay, Steer } from '../protocol/steers.ts';
import { textOf } from '../protocol/text.ts';
import type { ToolCallWithOutput } from '../protocol/tools.ts';
import { admitCommand } from './admission/commands.ts';
import { Cursor } from './events/cursor.ts';
import type { Idempotency } from './idempotency.ts';
import type { LiveSession } from './live.ts';
import { Elsewhere } from './membership.ts';
import type { Owners } from './owners.ts';
import type { Queries } from './queries.ts';
import type { Registry } from './registry.ts';
import type { Removals } from './removals.ts';
import type { Runtime } from './runtime.ts';

const RETRY_MS = 500;

/** Which events to follow: a session's or one turn's, after an id, after `now`, or by default from their start. */
export interface Following {
  turnId?: string | undefined;
  after?: string | undefined;
  /** Without `after`, the session's events start where this turn was made. */
  sinceTurnId?: string | undefined;
}

type NewRows = { steer?: SteerRow | undefined; relays?: Relay[] | undefined; turn?: TurnRow };

/** These rows are in the command's own commit, so its answer needs no read, and waits for no later commit. */
function newRows(session: LiveSession, { type }: Command, id: string): NewRows {
  if (type === 'steer') return { steer: session.steers?.get(id), relays: session.relaysOf(id) };
  const turn = session.openTurn(id);
  return type === 'start_turn' && turn?.status === 'queued' ? { turn } : {};
}

/** The node that runs a session: this server's `LocalNode`, or a forwarder that finds the right one. */
export type SessionNode = Pick<LocalNode, keyof LocalNode>;

/** The requests that need a session's memory. Each throws `Elsewhere`, having done nothing, if another node has that. */
export class LocalNode {
  readonly #runtime: Runtime;
  readonly #registry: Registry;
  readonly #queries: Queries;
  readonly #keys: Idempotency;
  readonly #removals: Removals;
  readonly #owners: Owners;

  constructor(
    runtime: Runtime,
    registry: Registry,
    queries: Queries,
    keys: Idempotency,
    removals: Removals,
    owners: Owners,
  ) {
    this.#runtime = runtime;
    this.#registry = registry;
    this.#queries = queries;
    this.#keys = keys;
    this.#removals = removals;
    this.#owners = owners;
  }

  /** Resolves once the change is committed. */
  send(id: string, command: Command, key: RequestKey | undefined): Promise<Changed> {
    return this.#registry.use(id, async ({ claim, done }) => {
      const { settings } = (await claim()).rows;
      let made: NewRows = {};
      const changed = await this.#keys.once(key, async () => {
        const lookups = {
          settings,
          steer: (steerId: string) => this.steer(id, steerId),
          callFacts: (callId: string) => this.#queries.callFacts(id, callId),
          persistedSteers: () => this.#persistedSteers(id),
        };
        const admitted = await admitCommand(this.#runtime, lookups, command);
        const resourceId = await this.#owners.addTurn(await claim(), admitted, async () => {
          const session = await claim();
          this.#runtime.budget.refuseIfNoRoom(session, admitted);
          const sent = session.send(admitted, key);
          if (sent) made = newRows(session, command, sent);
          done();
          await session.journal.committed();
          return sent;
        });
        if (resourceId === undefined) throw await this.#refusalFor(id, command);
        if (command.type === 'forget_steer') await this.#runtime.store.scrub();
        return resourceId;
      });
      const { steer, relays, turn } = changed.replayed ? {} : made;
      return { ...changed, steer: steer && this.#viewOf(steer, relays), turn: turn && turnView(turn) };
    });
  }

  async delete(id: string): Promise<void> {
    await this.#registry.delete(id);
    await this.#removals.finishDelete(id);
  }

  async steer(id: string, steerId: string): Promise<Steer> {
    // Unpersisted words come from memory, so the store is first given time to catch up with it.
    const live = await this.#registry.find(id);
    await live?.journal.tryCommitted();
    await this.#queries.settings(id);
    const { read } = this.#runtime.store;
    const kept = live?.storedSteer(steerId);
    if (kept) return this.#viewOf(kept, live?.relaysOf(steerId));
    const row = (await read.steer(id, steerId)) ?? notFound('steer', steerId);
    return this.#viewOf(row, (await read.relays(id, [steerId])).get(steerId));
  }

  async steers(id: string, list: ListQuery): Promise<Page<Steer>> {
    await (await this.#registry.find(id))?.journal.tryCommitted();
    await this.#queries.settings(id);
    const { data, next_cursor } = await this.#runtime.store.read.steers(id, list);
    // The store has not counted the words that are only in memory.
    const sizes = data.map((row) => allBytes(sizeOfAll([row.content ?? this.#registry.memory.wordsOf(row) ?? []])));
    const rows = data.slice(0, countFitting(sizes));
    const relays = await this.#runtime.store.read.relays(
      id,
      rows.map((row) => row.id),
    );
    return {
      data: rows.map((row) => this.#viewOf(row, relays.get(row.id))),
      next_cursor: rows.length < data.length ? String(rows.at(-1)?.position) : next_cursor,
    };
  }

  async job(id: string, jobId: string): Promise<JobWithOutput> {
    // Taken first, because a job that ends meanwhile leaves memory. A running job's output is only there.
    const live = (await this.#registry.find(id))?.runningJobs.find(({ row }) => row.id === jobId);
    await this.#queries.settings(id);
    const row = (await this.#runtime.store.read.job(id, jobId)) ?? notFound('job', jobId);
    return { ...jobView(row), output: row.ended_at || !live ? row.output : live.output.text };
  }

  async call(id: string, callId: string): Promise<ToolCallWithOutput> {
    // As with a job, a running call's output is only in memory.
    const session = await this.#registry.find(id);
    const calls = session ? [session, ...session.children.values()].flatMap((member) => member.calls) : [];
    const live = calls.find(({ row }) => row.call_id === callId);
    const { read } = this.#runtime.store;
    await this.#queries.settings(id);
    const row = (await read.call(id, callId)) ?? notFound('tool call', callId);
    const output = row.outcome ? textOf(await readResult(read, row), '\n') : (live?.output.text ?? '');
    return { ...callView(row, await read.message(row.session_id, row.reply)), output };
  }

  /** Connects to a port in the session's own network. Returns undefined if nothing listens there. */
  async connect(id: string, port: number): Promise<Duplex | undefined> {
    await this.#registry.find(id);
    const key = networkKeyOf(await this.#queries.settings(id), this.#runtime.settings);
    return key === null ? undefined : this.#runtime.toolbox.networks?.connect(key, port);
  }

  async follow(id: string, { turnId, after, sinceTurnId }: Following): Promise<SessionFeed> {
    const { read } = this.#runtime.store;
    const turn = turnId && (this.#registry.memory.peek(id)?.openTurn(turnId) ?? (await read.turn(id, turnId)));
    const since = sinceTurnId ? ((await read.turn(id, sinceTurnId)) ?? notFound('turn', sinceTurnId)).after_event : 0;
    const session = await this.#registry.load(id);
    if (!turnId) return Cursor.after(session, read, after || String(since));
    if (!turn) notFound('turn', turnId);
    const cursor = after ? await Cursor.after(session, read, after) : new Cursor(session, read, turn.after_event);
    cursor.turnId = turnId;
    return cursor;
  }

  /** Returns true once the turn has ended or is waiting, and false if `signal` aborts or the server shuts down first. */
  turnEndedOrWaiting(id: string, turnId: string, signal: AbortSignal): Promise<boolean> {
    return this.#until(id, signal, (session) => (session.openTurn(turnId)?.status ?? 'waiting') === 'waiting');
  }

  steerSettled(id: string, steerId: string, signal: AbortSignal): Promise<boolean> {
    return this.#until(id, signal, ({ steers }) => steers?.get(steerId)?.settled_at !== null);
  }

  rewindEnded(id: string, rewindId: string, signal: AbortSignal): Promise<boolean> {
    return this.#until(id, signal, (session) => !session.isRewindOpen(rewindId));
  }

  async #persistedSteers(id: string): Promise<SteerRow[]> {
    const live = () => this.#registry.memory.peek(id);
    const settled = live()?.persistedSteers ?? (await this.#runtime.store.read.persistedSteers(id));
    const active = live()?.steers ?? new Map<string, SteerRow>();
    const earlier = settled.filter(({ id, anchor }) => anchor !== null && !active.has(id));
    return [...earlier, ...active.values()].filter(({ content }) => content);
  }

  #viewOf(row: SteerRow, relays: Relay[] | undefined): Steer {
    return steerView(row, this.#registry.memory.wordsOf(row), relays);
  }

  /** The work has been accepted, so neither a failed commit nor a shutdown may turn the wait into a "try again". */
  async #until(id: string, signal: AbortSignal, isMet: (session: LiveSession) => boolean): Promise<boolean> {
    while (!this.#registry.memory.closed && !signal.aborted) {
      const session = await this.#registry.load(id).catch((error) => {
        if (error instanceof Elsewhere || (error instanceof Refusal && !isUnavailable(error))) throw error;
      });
      await session?.events.watchers.until(() => isMet(session) || session.events.closed, signal);
      const isStored = await session?.journal.tryCommitted();
      if (session && isStored && !session.isBroken && isMet(session)) return true;
      if (!isStored && !signal.aborted) await sleep(RETRY_MS);
    }
    return false;
  }

  /** A session knows only what can still change. The store says what became of the rest, or that it never existed. */
  async #refusalFor(id: string, command: Command): Promise<Refusal> {
    if ('steer_id' in command) {
      const steer = await this.steer(id, command.steer_id);
      const detail = `The steer is ${steer.status}, so it cannot change. Send another.`;
      return new Refusal('steer_not_pending', detail, { steer });
    }
    if ('job_id' in command) {
      const { status } = await this.job(id, command.job_id);
      return new Refusal('job_not_running', `The job has ended (${status}), so there is nothing to kill.`);
    }
    if ('call_id' in command) {
      const { outcome } = await this.#queries.call(id, command.call_id);
      const answer = command.type === 'approve' ? 'approval' : 'result';
      const state =
        outcome && outcome !== 'background' ? `has finished (${outcome})` : `is not waiting for its ${answer}`;
      const detail = `The call ${state}. The turn's waiting_for lists those that wait.`;
      return new Refusal('tool_call_not_waiting', detail, outcome ? { outcome } : {});
    }
    const { status } = await this.#queries.turn(id, 'turn_id' in command ? command.turn_id : '');
    const detail = `The turn is ${status}. Only a queued one can be cancelled; interrupt an active one.`;
    return new Refusal('turn_not_queued', detail);
  }
}
