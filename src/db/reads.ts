import { and, asc, between, desc, eq, gt, inArray, isNotNull, isNull, lt, type SQL, sql } from 'drizzle-orm';
import type { SQLiteColumn, SQLiteSelect } from 'drizzle-orm/sqlite-core';
import type { Block } from '../protocol/content.ts';
import type { ListQuery, Page } from '../protocol/queries.ts';
import type { SessionStatus } from '../protocol/sessions.ts';
import { textOf } from '../protocol/text.ts';
import type { Database } from './open.ts';
import * as schema from './schema.ts';

const { calls, counters, events, idempotencyKeys, messages, sessions, steers, summaries, tokens, turns } = schema;

const [id, session] = [sql.placeholder('id'), sql.placeholder('session')];

const byId = (table: typeof turns | typeof steers) => and(eq(table.id, id), eq(table.session_id, session));
const isOpen = and(eq(turns.session_id, session), isNull(turns.ended_at));
const inRange = ({ session_id, position }: typeof messages | typeof events) =>
  and(eq(session_id, session), between(position, sql.placeholder('from'), sql.placeholder('to')));

const selectSessions = (db: Database) =>
  db.select({ settings: sessions, counters }).from(counters).innerJoin(sessions, eq(sessions.id, counters.session_id));

const selectTurns = (db: Database) =>
  db
    .select({ turn: turns, reply: messages.content })
    .from(turns)
    .leftJoin(messages, and(eq(messages.session_id, turns.session_id), eq(messages.position, turns.reply)));

function withOutput({ turn, reply }: { turn: typeof turns.$inferSelect; reply: Block[] | null }): schema.TurnRow {
  return { ...turn, output: turn.steps > 0 ? textOf(reply ?? []) : null };
}

/** The reads on the path of a request or a turn. */
const prepareReads = (db: Database) => ({
  session: selectSessions(db).where(eq(counters.session_id, id)).prepare(),
  counters: db.select().from(counters).where(eq(counters.session_id, id)).prepare(),
  turn: selectTurns(db).where(byId(turns)).prepare(),
  openTurns: selectTurns(db).where(isOpen).prepare(),
  steer: db.select().from(steers).where(byId(steers)).prepare(),
  messages: db.select().from(messages).where(inRange(messages)).orderBy(messages.position).prepare(),
  events: db.select().from(events).where(inRange(events)).orderBy(events.position).prepare(),
  token: db.select().from(tokens).where(eq(tokens.hash, id)).prepare(),
  idempotencyKey: db.select().from(idempotencyKeys).where(eq(idempotencyKeys.key, id)).prepare(),
});

/** Narrows a query to one page and one row more, which tells whether there is a next. */
function paged<Query extends SQLiteSelect>(query: Query, key: SQLiteColumn, filter: SQL | undefined, list: ListQuery) {
  const [order, beyond] = list.order === 'desc' ? [desc, lt] : [asc, gt];
  const rest = list.cursor === undefined ? undefined : beyond(key, Number(list.cursor));
  return query
    .where(and(filter, rest))
    .orderBy(order(key))
    .limit(list.limit + 1);
}

function pageOf<Row>(rows: Row[], { limit }: ListQuery, keyOf: (row: Row) => number): Page<Row> {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return { data: rows.slice(0, limit), next_cursor: last ? String(keyOf(last)) : null };
}

const positionOf = (row: { position: number }) => row.position;
const byPosition = (a: { position: number }, b: { position: number }) => a.position - b.position;

type MessageRows = Page<schema.MessageRow> & { quiet_event: number };

/** Reads of committed rows. */
export class Reads {
  readonly #db: Database;
  readonly #prepared: ReturnType<typeof prepareReads>;

  constructor(db: Database) {
    this.#db = db;
    this.#prepared = prepareReads(db);
  }

  async session(id: string): Promise<schema.SessionRows | undefined> {
    return this.#prepared.session.get({ id });
  }

  async sessions(list: ListQuery, status?: SessionStatus): Promise<Page<schema.SessionRows>> {
    const filter = status && eq(counters.status, status);
    const rows = paged(selectSessions(this.#db).$dynamic(), counters.seq, filter, list).all();
    return pageOf(rows, list, (row) => row.counters.seq);
  }

  async sessionsWithOpenTurns(): Promise<string[]> {
    const rows = this.#db.selectDistinct({ id: turns.session_id }).from(turns).where(isNull(turns.ended_at)).all();
    return rows.map((row) => row.id);
  }

  async turn(session: string, id: string): Promise<schema.TurnRow | undefined> {
    const found = this.#prepared.turn.get({ session, id });
    return found && withOutput(found);
  }

  async turns(session: string, list: ListQuery): Promise<Page<schema.TurnRow>> {
    const rows = paged(selectTurns(this.#db).$dynamic(), turns.position, eq(turns.session_id, session), list).all();
    return pageOf(rows.map(withOutput), list, positionOf);
  }

  async openTurns(session: string): Promise<schema.TurnRow[]> {
    return this.#prepared.openTurns.all({ session }).map(withOutput).sort(byPosition);
  }

  /** The turn that ran and ended last. Promoted turns jump the queue, so that may not be the newest. */
  async lastEndedTurn(session: string): Promise<schema.TurnRow | undefined> {
    const found = selectTurns(this.#db)
      .where(and(eq(turns.session_id, session), isNotNull(turns.ended_at), isNotNull(turns.history)))
      .orderBy(sql`${turns.history} ->> 'length' desc`, desc(turns.ended_at))
      .limit(1)
      .get();
    return found && withOutput(found);
  }

  async steer(session: string, id: string): Promise<schema.SteerRow | undefined> {
    return this.#prepared.steer.get({ session, id });
  }

  async steers(session: string, list: ListQuery): Promise<Page<schema.SteerRow>> {
    const query = this.#db.select().from(steers).$dynamic();
    return pageOf(paged(query, steers.position, eq(steers.session_id, session), list).all(), list, positionOf);
  }

  async openSteers(session: string): Promise<schema.SteerRow[]> {
    const open = and(eq(steers.session_id, session), isNull(steers.settled_at));
    return this.#db.select().from(steers).where(open).all().sort(byPosition);
  }

  /** Persisted steers that reached the history. A promoted one is anchored at the prompt that it became. */
  async persistedSteers(session: string): Promise<schema.SteerRow[]> {
    const reached = inArray(steers.status, ['delivered', 'promoted']);
    return this.#db
      .select({ steer: steers, prompt: turns.prompt })
      .from(steers)
      .leftJoin(turns, eq(turns.id, steers.promoted_turn_id))
      .where(and(eq(steers.session_id, session), isNotNull(steers.content), reached))
      .orderBy(steers.position)
      .all()
      .map(({ steer, prompt }) => ({ ...steer, anchor: steer.anchor ?? prompt }))
      .filter((steer) => steer.anchor !== null);
  }

  async messagesBetween(session: string, from: number, to: number): Promise<schema.MessageRow[]> {
    return this.#prepared.messages.all({ session, from, to });
  }

  async message(session: string, position: number): Promise<schema.MessageRow | undefined> {
    return this.#prepared.messages.get({ session, from: position, to: position });
  }

  /** A page of messages with the event to follow on from, both of one commit. */
  async messages(id: string, list: ListQuery): Promise<MessageRows | undefined> {
    const owner = this.#prepared.counters.get({ id });
    if (!owner) return undefined;
    const query = this.#db.select().from(messages).$dynamic();
    const rows = paged(query, messages.position, eq(messages.session_id, id), list).all();
    return { ...pageOf(rows, list, positionOf), quiet_event: owner.quiet_event };
  }

  async summary(session: string, through: number): Promise<schema.SummaryRow | undefined> {
    const wanted = and(eq(summaries.session_id, session), eq(summaries.through, through));
    return this.#db.select().from(summaries).where(wanted).get();
  }

  async call(session: string, id: string): Promise<schema.CallRow | undefined> {
    const wanted = and(eq(calls.session_id, session), eq(calls.call_id, id));
    return this.#db.select().from(calls).where(wanted).get();
  }

  async callsOfReply(session: string, reply: number): Promise<schema.CallRow[]> {
    const wanted = and(eq(calls.session_id, session), eq(calls.reply, reply));
    return this.#db.select().from(calls).where(wanted).orderBy(calls.place).all();
  }

  async eventsBetween(session: string, from: number, to: number): Promise<schema.EventRow[]> {
    return this.#prepared.events.all({ session, from, to });
  }

  async token(hash: string): Promise<schema.TokenRow | undefined> {
    return this.#prepared.token.get({ id: hash });
  }

  async tokenById(id: string): Promise<schema.TokenRow | undefined> {
    return this.#db.select().from(tokens).where(eq(tokens.id, id)).get();
  }

  async idempotencyKey(key: string): Promise<schema.IdempotencyRow | undefined> {
    return this.#prepared.idempotencyKey.get({ id: key });
  }
}
