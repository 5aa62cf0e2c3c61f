import type { SQL } from 'drizzle-orm';
import {
  and,
  asc,
  between,
  desc,
  eq,
  getTableColumns,
  gt,
  gte,
  inArray,
  isNotNull,
  isNull,
  lt,
  ne,
  sql,
} from 'drizzle-orm';
import type { SQLiteColumn, SQLiteSelect, SQLiteTable } from 'drizzle-orm/sqlite-core';
import type { Block } from '../protocol/content.ts';
import type { ListQuery, Page } from '../protocol/queries.ts';
import type { SessionStatus } from '../protocol/sessions.ts';
import { textOf } from '../protocol/text.ts';
import type { Database } from './open.ts';
import * as schema from './schema.ts';

const { calls, counters, events, idempotencyKeys, jobs, messages, sessions, steers, summaries, tokens, turns } = schema;

const [id, session] = [sql.placeholder('id'), sql.placeholder('session')];

const byId = (table: typeof turns | typeof steers) => and(eq(table.id, id), eq(table.session_id, session));
const isOpen = and(eq(turns.session_id, session), isNull(turns.ended_at));
const isUntold = isNull(jobs.told_at);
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
  callsOfReply: db
    .select()
    .from(calls)
    .where(and(eq(calls.session_id, session), eq(calls.reply, id)))
    .orderBy(calls.place)
    .prepare(),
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

export type Reads = ReturnType<typeof createReads>;

/** Reads of committed rows. */
export function createReads(db: Database) {
  const prepared = prepareReads(db);
  const rows = <Table extends SQLiteTable>(table: Table, ...filters: SQL[]) =>
    db
      .select()
      .from(table)
      .where(and(...filters));
  return {
    session: async (id: string): Promise<schema.SessionRows | undefined> => prepared.session.get({ id }),
    async sessions(list: ListQuery, status?: SessionStatus): Promise<Page<schema.SessionRows>> {
      const page = paged(selectSessions(db).$dynamic(), counters.seq, status && eq(counters.status, status), list);
      return pageOf(page.all(), list, (row) => row.counters.seq);
    },
    async sessionsWithOpenWork() {
      const withJobs = db
        .select({ id: jobs.session_id })
        .from(jobs)
        .where(and(isUntold, eq(jobs.status, 'running')));
      const withTurns = db.select({ id: turns.session_id }).from(turns).where(isNull(turns.ended_at));
      return [...new Set([...withTurns.all(), ...withJobs.all()].map((row) => row.id))];
    },
    /** Those whose turn waits or is paused, and will look just the same once it has been recovered. */
    async sessionsThatOnlyWait() {
      const found = db.all<{ id: string }>(sql`
        select s.id from session_counters c join sessions s on s.id = c.session_id
        where c.status in ('waiting', 'paused') and s.on_restart = 'resume'
          and not exists (select 1 from steers where session_id = s.id and turn_id = c.active_turn_id and not persist)
          and not exists (select 1 from jobs where session_id = s.id and told_at is null and deadline is null)
          and not exists (select 1 from turns where session_id = s.id and ended_at is null
            and (draft_id is not null or input ->> 'has_additions'))`);
      return found.map(({ id }) => id);
    },

    turn: async (session: string, id: string) => prepared.turn.all({ session, id }).map(withOutput)[0],
    async turns(session: string, list: ListQuery) {
      const page = paged(selectTurns(db).$dynamic(), turns.position, eq(turns.session_id, session), list);
      return pageOf(page.all().map(withOutput), list, positionOf);
    },
    openTurns: async (session: string) => prepared.openTurns.all({ session }).map(withOutput).sort(byPosition),
    /** The turn that ran and ended last. Promoted turns jump the queue, so that may not be the newest. */
    lastEndedTurn: async (session: string) =>
      rows(turns, eq(turns.session_id, session), isNotNull(turns.ended_at), isNotNull(turns.history))
        .orderBy(sql`${turns.history} ->> 'length' desc`, desc(turns.ended_at))
        .limit(1)
        .get(),

    steer: async (session: string, id: string) => prepared.steer.get({ session, id }),
    async steers(session: string, list: ListQuery) {
      const page = paged(db.select().from(steers).$dynamic(), steers.position, eq(steers.session_id, session), list);
      return pageOf(page.all(), list, positionOf);
    },
    steersOfTurn: async (session: string, turn: string) =>
      rows(steers, eq(steers.session_id, session), eq(steers.turn_id, turn), ne(steers.status, 'retracted'))
        .orderBy(steers.position)
        .all(),
    /** Persisted steers that reached the history. A promoted one is anchored at the prompt that it became. */
    async persistedSteers(session: string): Promise<schema.SteerRow[]> {
      const reached = inArray(steers.status, ['delivered', 'promoted']);
      return db
        .select({ steer: steers, prompt: turns.prompt })
        .from(steers)
        .leftJoin(turns, eq(turns.id, steers.promoted_turn_id))
        .where(and(eq(steers.session_id, session), isNotNull(steers.content), reached))
        .orderBy(steers.position)
        .all()
        .map(({ steer, prompt }) => ({ ...steer, anchor: steer.anchor ?? prompt }))
        .filter((steer) => steer.anchor !== null);
    },

    message: async (session: string, at: number) => prepared.messages.get({ session, from: at, to: at }),
    messagesBetween: async (session: string, from: number, to: number) => prepared.messages.all({ session, from, to }),
    /** A page of messages with the event to follow on from, both of one commit. */
    async messages(id: string, list: ListQuery) {
      const owner = prepared.counters.get({ id });
      const page = paged(db.select().from(messages).$dynamic(), messages.position, eq(messages.session_id, id), list);
      return owner && { ...pageOf(page.all(), list, positionOf), quiet_event: owner.quiet_event };
    },
    summary: async (session: string, through: number) =>
      rows(summaries, eq(summaries.session_id, session), eq(summaries.through, through)).get(),

    call: async (session: string, id: string) =>
      rows(calls, eq(calls.session_id, session), eq(calls.call_id, id)).get(),
    async callIds(session: string) {
      const found = db.select({ id: calls.call_id }).from(calls).where(eq(calls.session_id, session));
      return found.all().map(({ id }) => id);
    },
    callsOfReply: async (session: string, reply: number) => prepared.callsOfReply.all({ session, id: reply }),

    job: async (session: string, id: string) => rows(jobs, eq(jobs.session_id, session), eq(jobs.id, id)).get(),
    async jobs(session: string, list: ListQuery) {
      const { output: _output, unread: _unread, ...rest } = getTableColumns(jobs);
      const page = paged(db.select(rest).from(jobs).$dynamic(), jobs.position, eq(jobs.session_id, session), list);
      return pageOf(page.all(), list, positionOf);
    },
    /** Those that are running, and those whose end the model has yet to hear of. */
    untoldJobs: async (session: string) => rows(jobs, eq(jobs.session_id, session), isUntold).all().sort(byPosition),
    async notices(session: string, from: number) {
      const wanted = and(eq(jobs.session_id, session), isNotNull(jobs.after_steer), gte(jobs.told_at, from));
      const { id, status, is_unknown, told_at, after_steer } = jobs;
      const found = db.select({ id, status, is_unknown, told_at, after_steer }).from(jobs).where(wanted);
      return found.orderBy(jobs.ended_at, jobs.position).all();
    },

    eventsBetween: async (session: string, from: number, to: number) => prepared.events.all({ session, from, to }),

    token: async (hash: string) => prepared.token.get({ id: hash }),
    tokenById: async (id: string) => rows(tokens, eq(tokens.id, id)).get(),
    idempotencyKey: async (key: string) => prepared.idempotencyKey.get({ id: key }),
  };
}
