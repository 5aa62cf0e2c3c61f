import { setTimeout as sleep } from 'node:timers/promises';
import type { Reads } from '../db/reads.ts';
import type { SessionRows, SettingsRow } from '../db/schema.ts';
import type { Message } from '../protocol/content.ts';
import { notFound, Refusal } from '../protocol/errors.ts';
import type { Feed } from '../protocol/frame.ts';
import type { Job, JobWithOutput } from '../protocol/jobs.ts';
import type { ListQuery, MessagePage, Page } from '../protocol/queries.ts';
import type { Session, SessionStatus } from '../protocol/sessions.ts';
import type { Steer } from '../protocol/steers.ts';
import type { ToolCall } from '../protocol/tools.ts';
import type { Turn } from '../protocol/turns.ts';
import { Cursor } from './events/cursor.ts';
import type { Runtime } from './runtime.ts';
import type { LiveSession } from './session/live.ts';
import type { Registry } from './session/registry.ts';
import { callView, jobView, messageView, sessionView, steerView, turnView } from './views.ts';

const RETRY_MS = 500;

const mapPage = <Row, View>({ data, next_cursor }: Page<Row>, view: (row: Row) => View): Page<View> => ({
  data: data.map(view),
  next_cursor,
});

/** Resources as they are in the store. No answer shows what is not committed, and reads work while writes fail. */
export class Queries {
  readonly #runtime: Runtime;
  readonly #registry: Registry;
  readonly #read: Reads;

  constructor(runtime: Runtime, registry: Registry) {
    this.#runtime = runtime;
    this.#registry = registry;
    this.#read = runtime.store.read;
  }

  async settings(id: string): Promise<SettingsRow> {
    return (this.#registry.peek(id)?.rows ?? (await this.#rows(id))).settings;
  }

  async session(id: string): Promise<Session> {
    return sessionView(await this.#rows(id), this.#runtime);
  }

  async sessions(list: ListQuery, status: SessionStatus | undefined): Promise<Page<Session>> {
    const page = await this.#read.sessions({ ...list, order: list.order ?? 'desc' }, status);
    return mapPage(page, (row) => sessionView(row, this.#runtime));
  }

  async message(id: string, position: number): Promise<Message> {
    return messageView((await this.#read.message(id, position)) ?? notFound('session', id));
  }

  async messages(id: string, list: ListQuery): Promise<MessagePage> {
    const page = (await this.#read.messages(id, list)) ?? notFound('session', id);
    return { ...mapPage(page, messageView), last_event_id: String(page.quiet_event) };
  }

  async turn(id: string, turnId: string): Promise<Turn> {
    return turnView((await this.#read.turn(id, turnId)) ?? (await this.#missing(id, 'turn', turnId)));
  }

  async turns(id: string, list: ListQuery): Promise<Page<Turn>> {
    await this.settings(id);
    return mapPage(await this.#read.turns(id, list), turnView);
  }

  async steer(id: string, steerId: string): Promise<Steer> {
    // Unpersisted words come from memory, so the store is first given time to catch up with it.
    const live = this.#registry.peek(id);
    const isStored = await live?.journal.tryCommitted();
    // With nothing more to commit, a live session has just what the store would give.
    const inMemory = isStored && live?.journal.isClean ? live.steers?.get(steerId) : undefined;
    const row = inMemory ?? (await this.#read.steer(id, steerId)) ?? (await this.#missing(id, 'steer', steerId));
    return steerView(row, this.#registry.wordsOf(row));
  }

  async steers(id: string, list: ListQuery): Promise<Page<Steer>> {
    await this.settings(id);
    await this.#registry.peek(id)?.journal.tryCommitted();
    return mapPage(await this.#read.steers(id, list), (row) => steerView(row, this.#registry.wordsOf(row)));
  }

  async call(id: string, callId: string): Promise<ToolCall> {
    return callView((await this.#read.call(id, callId)) ?? (await this.#missing(id, 'tool call', callId)));
  }

  async job(id: string, jobId: string): Promise<JobWithOutput> {
    // Taken first, because a job that ends meanwhile leaves memory. A running job's output is only there.
    const live = this.#registry.peek(id)?.runningJobs.find(({ row }) => row.id === jobId);
    const row = (await this.#read.job(id, jobId)) ?? (await this.#missing(id, 'job', jobId));
    return { ...jobView(row), output: row.ended_at || !live ? row.output : live.output.text.toWellFormed() };
  }

  async jobs(id: string, list: ListQuery): Promise<Page<Job>> {
    await this.settings(id);
    return mapPage(await this.#read.jobs(id, list), jobView);
  }

  /** A session's events after the one with this id, or after `now`. */
  async events(id: string, after: string): Promise<Feed> {
    return Cursor.after(await this.#registry.load(id), this.#read, after);
  }

  /** One turn's events up to its end: all of them, or those after an id. */
  async turnEvents(id: string, turnId: string, after: string | undefined): Promise<Feed> {
    const turn = this.#registry.peek(id)?.openTurn(turnId) ?? (await this.#read.turn(id, turnId));
    const session = await this.#registry.load(id);
    const start = turn?.after_event ?? notFound('turn', turnId);
    const cursor = after ? await Cursor.after(session, this.#read, after) : new Cursor(session, this.#read, start);
    cursor.turnId = turnId;
    return cursor;
  }

  serverEvents(): Feed {
    return this.#runtime.hub.follow();
  }

  /** Waits until the turn has ended or is waiting, or `signal` aborts. */
  turnEndedOrWaiting(id: string, turnId: string, signal: AbortSignal): Promise<void> {
    return this.#until(id, signal, (session) => (session.openTurn(turnId)?.status ?? 'waiting') === 'waiting');
  }

  steerSettled(id: string, steerId: string, signal: AbortSignal): Promise<void> {
    return this.#until(id, signal, ({ steers }) => steers?.get(steerId)?.settled_at !== null);
  }

  /** The work has been accepted, so neither a failed commit nor a shutdown may turn the wait into a "try again". */
  async #until(id: string, signal: AbortSignal, isMet: (session: LiveSession) => boolean): Promise<void> {
    while (!this.#registry.closed) {
      const session = await this.#registry.load(id).catch((error) => {
        if (error instanceof Refusal && error.code === 'not_found') throw error;
      });
      await session?.events.watchers.until(() => isMet(session) || session.events.closed, signal);
      const isStored = await session?.journal.tryCommitted();
      if (signal.aborted || (session && isStored && !session.isBroken && isMet(session))) return;
      if (!isStored) await sleep(RETRY_MS);
    }
  }

  async #rows(id: string): Promise<SessionRows> {
    return (await this.#read.session(id)) ?? notFound('session', id);
  }

  async #missing(id: string, what: string, innerId: string): Promise<never> {
    await this.#rows(id);
    return notFound(what, innerId);
  }
}
