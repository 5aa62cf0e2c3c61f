import { setTimeout as sleep } from 'node:timers/promises';
import type { Reads } from '../db/reads.ts';
import type { SessionRow } from '../db/schema.ts';
import type { Message } from '../protocol/content.ts';
import { notFound } from '../protocol/errors.ts';
import type { ListQuery, MessagePage, Page } from '../protocol/queries.ts';
import type { Session, SessionStatus } from '../protocol/sessions.ts';
import type { Steer } from '../protocol/steers.ts';
import type { ToolCall } from '../protocol/tools.ts';
import type { Turn } from '../protocol/turns.ts';
import type { LiveSession } from './session.ts';
import type { Sessions } from './sessions.ts';
import { callView, messageView, sessionView, steerView, turnView } from './views.ts';

const RETRY_MS = 500;

const mapPage = <Row, View>({ data, next_cursor }: Page<Row>, view: (row: Row) => View): Page<View> => ({
  data: data.map(view),
  next_cursor,
});

/** Resources as they stand in the store. No answer shows what is not committed, and reads work while writes fail. */
export class Records {
  readonly #sessions: Sessions;
  readonly #read: Reads;

  constructor(sessions: Sessions) {
    this.#sessions = sessions;
    this.#read = sessions.runtime.store.read;
  }

  /** For settings that are fixed at creation. */
  async settings(id: string): Promise<SessionRow> {
    return this.#sessions.peek(id)?.row ?? this.#row(id);
  }

  async session(id: string): Promise<Session> {
    return sessionView(await this.#row(id), this.#sessions.runtime);
  }

  async sessions(list: ListQuery, status: SessionStatus | undefined): Promise<Page<Session>> {
    const page = await this.#read.sessions({ ...list, order: list.order ?? 'desc' }, status);
    return mapPage(page, (row) => sessionView(row, this.#sessions.runtime));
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
    const live = this.#sessions.peek(id);
    const landed = await live?.journal.landed();
    // With nothing more to commit, a live session holds just what the store would give.
    const held = landed && live?.journal.isClean ? live.queue.active?.slot.all.get(steerId) : undefined;
    const row = held ?? (await this.#read.steer(id, steerId)) ?? (await this.#missing(id, 'steer', steerId));
    return steerView(row, live?.unstored.steerWords.get(steerId));
  }

  async steers(id: string, list: ListQuery): Promise<Page<Steer>> {
    await this.settings(id);
    const live = this.#sessions.peek(id);
    await live?.journal.landed();
    return mapPage(await this.#read.steers(id, list), (row) => steerView(row, live?.unstored.steerWords.get(row.id)));
  }

  async call(id: string, callId: string): Promise<ToolCall> {
    return callView((await this.#read.call(id, callId)) ?? (await this.#missing(id, 'tool call', callId)));
  }

  /** Waits until the turn has ended or is waiting, or `signal` aborts. */
  turnSettled(id: string, turnId: string, signal: AbortSignal): Promise<void> {
    return this.#until(id, signal, ({ queue }) => (queue.find(turnId)?.row.status ?? 'waiting') === 'waiting');
  }

  steerSettled(id: string, steerId: string, signal: AbortSignal): Promise<void> {
    return this.#until(id, signal, ({ queue }) => queue.active?.slot.all.get(steerId)?.settled_at !== null);
  }

  /** The work has been accepted, so neither a failed commit nor a shutdown may turn the wait into a "try again". */
  async #until(id: string, signal: AbortSignal, isMet: (session: LiveSession) => boolean): Promise<void> {
    while (!this.#sessions.closed) {
      const session = await this.#sessions.open(id);
      const { events, journal } = session;
      await events.watchers.until(() => isMet(session) || events.closed, signal);
      const isStored = await journal.landed();
      if (signal.aborted || (isStored && isMet(session))) return;
      if (!isStored) await sleep(RETRY_MS);
    }
  }

  async #row(id: string): Promise<SessionRow> {
    return (await this.#read.session(id)) ?? notFound('session', id);
  }

  async #missing(id: string, what: string, innerId: string): Promise<never> {
    await this.#row(id);
    return notFound(what, innerId);
  }
}
