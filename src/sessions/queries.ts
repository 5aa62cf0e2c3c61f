import { originOf } from '../agent/selectors.ts';
import type { SessionFilter } from '../db/listings.ts';
import type { Reads } from '../db/reads.ts';
import type { SessionRows, SettingsRow } from '../db/schema.ts';
import { callView, jobView, messageView, turnView } from '../db/views.ts';
import type { CallFacts } from '../plugins/hooks.ts';
import type { Message } from '../protocol/content.ts';
import { notFound } from '../protocol/errors.ts';
import type { Feed } from '../protocol/frame.ts';
import type { Job } from '../protocol/jobs.ts';
import type { CallsQuery, ListQuery, MessagePage, Page } from '../protocol/queries.ts';
import type { Session } from '../protocol/sessions.ts';
import type { ToolCall } from '../protocol/tools.ts';
import type { Turn } from '../protocol/turns.ts';
import type { Registry } from './registry.ts';
import { type Runtime, sessionView } from './runtime.ts';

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

  /** Rows outlive their session for a moment, so every read of them asks for this first. */
  async settings(id: string): Promise<SettingsRow> {
    const live = this.#registry.memory.peek(id);
    return (live?.isClaimed ? live.rows : await this.#rows(id)).settings;
  }

  async session(id: string): Promise<Session> {
    return sessionView(await this.#rows(id), this.#runtime);
  }

  async exists(id: string): Promise<boolean> {
    return (await this.#read.session(id)) !== undefined;
  }

  /** The id of what was made under an idempotency key. */
  async madeWith(key: string): Promise<string | undefined> {
    return (await this.#read.idempotencyKey(key))?.resource_id;
  }

  async sessions(list: ListQuery, filter: SessionFilter): Promise<Page<Session>> {
    const page = await this.#read.sessions({ ...list, order: list.order ?? 'desc' }, filter);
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
    await this.settings(id);
    return turnView((await this.#read.turn(id, turnId)) ?? notFound('turn', turnId));
  }

  async turns(id: string, list: ListQuery): Promise<Page<Turn>> {
    await this.settings(id);
    return mapPage(await this.#read.turns(id, list), (row) => turnView(row));
  }

  async call(id: string, callId: string): Promise<ToolCall> {
    await this.settings(id);
    const row = (await this.#read.call(id, callId)) ?? notFound('tool call', callId);
    return callView(row, await this.#read.message(row.session_id, row.reply));
  }

  async callFacts(asked: string, call_id: string): Promise<CallFacts> {
    const { turn_id, name, input, child_id: id = asked } = await this.call(asked, call_id);
    // A fork has its source's calls, and not its turns.
    const turn = (await this.#read.turn(id, turn_id)) ?? { id: turn_id, sender_id: null };
    return { ...originOf(await this.settings(id), turn), call_id, name, input };
  }

  async calls(id: string, query: CallsQuery): Promise<Page<ToolCall>> {
    await this.settings(id);
    const page = await this.#read.calls(id, query);
    const found = await this.#read.messagesAt(id, [...new Set(page.data.map(({ reply }) => reply))]);
    const replies = new Map(found.map((reply) => [reply.position, reply]));
    return mapPage(page, (row) => callView(row, replies.get(row.reply)));
  }

  async jobs(id: string, list: ListQuery): Promise<Page<Job>> {
    // The model is told of a moved call's job before that is committed, so the store is first given time to catch up.
    await this.#registry.memory.peek(id)?.journal.tryCommitted();
    await this.settings(id);
    return mapPage(await this.#read.jobs(id, list), jobView);
  }

  /** Follows the sessions of one owner, or with null all sessions. */
  serverEvents(owner: string | null): Feed {
    return this.#runtime.hub.follow(owner === null ? 'all' : `owner ${owner}`);
  }

  async #rows(id: string): Promise<SessionRows> {
    return (await this.#read.session(id)) ?? notFound('session', id);
  }
}
