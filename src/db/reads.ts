import {
  and,
  between,
  desc,
  eq,
  exists,
  getTableColumns,
  gt,
  gte,
  inArray,
  isNotNull,
  isNull,
  lte,
  ne,
  notLike,
  or,
  type SQL,
  sql,
} from 'drizzle-orm';
import type { SQLiteTable } from 'drizzle-orm/sqlite-core';
import { HEAVY_BYTES, yieldToEventLoop } from '../event-loop.ts';
import { inOrderMade } from '../ids.ts';
import type { Block } from '../protocol/content.ts';
import type { CallsQuery, ListQuery, ServerTokensQuery } from '../protocol/queries.ts';
import type { Relay } from '../protocol/steers.ts';
import { textOf } from '../protocol/text.ts';
import { Slots } from '../slots.ts';
import { type Dialect, placeholder } from './dialect.ts';
import { isChildOf, isInFamily } from './family.ts';
import { listSessions, type SessionFilter, selectSessions } from './listings.ts';
import { createOwnerReads } from './owners.ts';
import { bytesIn, columnsOf, readPage } from './paging.ts';
import { SMALL_PROMPT_BYTES, withoutLargePrompt } from './prompts.ts';
import { createRecallReads } from './recall-index.ts';
import type { MessageRow, RemovalRow, SessionRows, SteerRow, Tables, TurnRow } from './schema.ts';
import { createSliceReader, isInSlice, type Slice } from './slices.ts';
import { createWebhookReads } from './webhooks.ts';

/** A history is read in slices, and other sessions go on between them. */
const SLICE = { bytes: HEAVY_BYTES, rows: 500 };

const isReplyOf = ({ session_id, reply }: Tables['turns' | 'calls'], { messages }: Tables) =>
  and(eq(messages.session_id, session_id), eq(messages.position, reply));

type PromptColumns = { [Name in 'input' | 'output_schema']: SQL<TurnRow[Name]> | Tables['turns'][Name] };

const selectTurns = ({ db, tables }: Dialect, { input, output_schema }: PromptColumns = tables.turns) =>
  db
    .select({ turn: { ...getTableColumns(tables.turns), input, output_schema }, reply: tables.messages.content })
    .from(tables.turns)
    .leftJoin(tables.messages, isReplyOf(tables.turns, tables));

function withOutput({ turn, reply }: { turn: Omit<TurnRow, 'output'>; reply: Block[] | null }): TurnRow {
  return { ...turn, output: turn.steps > 0 ? textOf(reply ?? []) : null };
}

/** Writing a query's SQL takes about a millisecond, which start-up can do without. */
function onFirstUse<Rows>(query: { prepare(): { execute(values: Record<string, unknown>): Rows } }) {
  let prepared: ReturnType<typeof query.prepare> | undefined;
  return (values: Record<string, unknown>): Rows => {
    prepared ??= query.prepare();
    return prepared.execute(values);
  };
}

/** The reads on the path of a request or a turn. With no names, PostgreSQL keeps nothing on the connection. */
function prepareReads(dialect: Dialect) {
  const { db, tables } = dialect;
  const { calls, counters, events, idempotencyKeys, messages, steers, tokens, turns } = tables;
  const [id, session] = [placeholder('id', turns.id), placeholder('session', turns.id)];
  const byId = (table: typeof turns | typeof steers) => and(eq(table.id, id), eq(table.session_id, session));
  const inRange = ({ session_id, position }: typeof messages | typeof events) =>
    and(eq(session_id, session), between(position, sql.placeholder('from'), sql.placeholder('to')));
  const isOpen = and(eq(turns.session_id, session), isNull(turns.ended_at));
  const isSmall = sql`octet_length(${turns.input}) <= ${SMALL_PROMPT_BYTES} and ${turns.output_schema} is null`;
  const ifSmall = {
    input: sql`case when ${isSmall} then ${turns.input} end`.mapWith(turns.input),
    output_schema: sql<null>`null`,
  };
  const ofReply = and(eq(calls.session_id, session), eq(calls.reply, sql.placeholder('reply')));
  // Without a query of their own, with a limit, SQLite would read the contents in order to sum their sizes.
  const endOfSlice = sql`(
    select max(position) from (
      select position, sum(bytes) over (order by position) - bytes as bytes_before from (
        select position, octet_length(content) as bytes from ${messages} where ${inRange(messages)}
        order by position limit ${SLICE.rows}) sizes) running
    where bytes_before < ${SLICE.bytes})`;
  const inSlice = and(
    eq(messages.session_id, session),
    between(messages.position, sql.placeholder('from'), endOfSlice),
  );
  return {
    session: onFirstUse(selectSessions(dialect).where(eq(counters.session_id, id))),
    counters: onFirstUse(db.select().from(counters).where(eq(counters.session_id, id))),
    turn: onFirstUse(selectTurns(dialect).where(byId(turns))),
    openTurns: onFirstUse(selectTurns(dialect, ifSmall).where(isOpen)),
    steer: onFirstUse(db.select().from(steers).where(byId(steers))),
    message: onFirstUse(db.select().from(messages).where(inRange(messages))),
    slice: onFirstUse(db.select().from(messages).where(inSlice).orderBy(messages.position)),
    events: onFirstUse(db.select().from(events).where(inRange(events)).orderBy(events.position)),
    callsOfReply: onFirstUse(db.select().from(calls).where(ofReply).orderBy(calls.place)),
    token: onFirstUse(db.select().from(tokens).where(eq(tokens.hash, id))),
    idempotencyKey: onFirstUse(db.select().from(idempotencyKeys).where(eq(idempotencyKeys.key, id))),
  };
}

/** More than a reply can make, so that a reply's position and a call's place fit in one cursor. */
const MAX_CALLS = 1e6;

const first = async <Row>(rows: PromiseLike<Row[]>): Promise<Row | undefined> => (await rows)[0];
const positionOf = (row: { position: number }) => row.position;
const byPosition = (a: { position: number }, b: { position: number }) => a.position - b.position;

/** Persisted steers that were delivered or promoted. A promoted one is anchored at the prompt that it became, once that is stored. */
async function readPersistedSteers({ db, tables }: Dialect, filter: SQL | undefined): Promise<SteerRow[]> {
  const { steers, turns } = tables;
  const found = await db
    .select({ steer: steers, prompt: turns.prompt })
    .from(steers)
    .leftJoin(turns, eq(turns.id, steers.promoted_turn_id))
    .where(and(filter, isNotNull(steers.content), inArray(steers.status, ['delivered', 'promoted'])))
    .orderBy(steers.position);
  return found.map(({ steer, prompt }) => ({ ...steer, anchor: steer.anchor ?? prompt }));
}

export type Reads = ReturnType<typeof createReads>;

/** Reads of committed rows. */
export function createReads(dialect: Dialect) {
  const { db, tables } = dialect;
  const { calls, counters, events, jobs, messages, previews, rewinds, steers, summaries, tokens, turns } = tables;
  const prepared = prepareReads(dialect);
  const rows = <Table extends SQLiteTable>(table: Table, ...filters: (SQL | undefined)[]) =>
    db
      .select()
      .from(table)
      .where(and(...filters));
  const sizesOf = (table: SQLiteTable, bytes = bytesIn(...columnsOf(table))) =>
    db.select({ bytes }).from(table).$dynamic();
  const whole = <Table extends SQLiteTable>(table: Table) => ({
    rows: db.select().from(table).$dynamic(),
    sizes: sizesOf(table),
  });
  const turn = async (session: string, id: string) => (await prepared.turn({ session, id })).map(withOutput)[0];
  const largeReads = new Slots(1);
  async function withInput(row: TurnRow): Promise<TurnRow> {
    const release = await largeReads.take();
    await yieldToEventLoop();
    return withoutLargePrompt((await turn(row.session_id, row.id).finally(release)) ?? row);
  }
  // A preview ends with its token, which may have been revoked while the preview was being made.
  const hasToken = exists(rows(tokens, eq(tokens.id, previews.token_id)));
  const isOpenAt = (now: string) => and(gt(previews.expires_at, now), or(isNull(previews.token_id), hasToken));
  return {
    session: (id: string): Promise<SessionRows | undefined> => first(prepared.session({ id })),
    sessions: (list: ListQuery, filter: SessionFilter) => listSessions(dialect, list, filter),

    /** Idle roots whose own time has run out by `now`, and those with none that have not changed since `cutoff`. */
    async expiredSessions(now: string, cutoff: string | undefined, limit: number): Promise<string[]> {
      const isIdleRoot = and(isNull(counters.active_turn_id), notLike(counters.session_id, '%.%'));
      const find = (isDue: SQL | undefined) =>
        db.select({ id: counters.session_id }).from(counters).where(and(isDue, isIdleRoot)).limit(limit);
      const own = await find(lte(counters.expires_at, now));
      const others = cutoff ? await find(and(lte(counters.updated_at, cutoff), isNull(counters.expires_at))) : [];
      return [...own, ...others].map(({ id }) => id);
    },
    activeChildren: async (root: string): Promise<SessionRows[]> =>
      selectSessions(dialect)
        .where(and(isChildOf(counters.session_id, root), isNotNull(counters.active_turn_id)))
        .orderBy(counters.seq),

    turn,
    async turns(session: string, list: ListQuery) {
      const { data, next_cursor } = await readPage(list, {
        rows: selectTurns(dialect).$dynamic(),
        sizes: sizesOf(turns, bytesIn(...columnsOf(turns), messages.content)).leftJoin(
          messages,
          isReplyOf(turns, tables),
        ),
        by: turns.position,
        filter: eq(turns.session_id, session),
        cursorOf: ({ turn }) => turn.position,
      });
      return { data: data.map(withOutput), next_cursor };
    },
    /** Large prompts are read one at a time, for the rest of their input, and are not kept. */
    async openTurns(session: string) {
      const found: TurnRow[] = [];
      for (const row of (await prepared.openTurns({ session })).map(withOutput).sort(byPosition))
        found.push(row.input ? row : await withInput(row));
      return found;
    },
    /** The turn that ran and ended last. Promoted turns jump the queue, so that may not be the newest. */
    lastEndedTurn: (session: string) =>
      first(
        db
          .select({ history: turns.history })
          .from(events)
          .innerJoin(turns, eq(turns.id, events.turn_id))
          .where(and(eq(events.session_id, session), eq(events.type, 'turn.ended'), isNotNull(turns.history)))
          .orderBy(desc(events.position))
          .limit(1),
      ),

    steer: (session: string, id: string) => first(prepared.steer({ session, id })),
    steers: (session: string, list: ListQuery) =>
      readPage(list, {
        ...whole(steers),
        by: steers.position,
        filter: eq(steers.session_id, session),
        cursorOf: positionOf,
      }),
    steersOfTurn: async (session: string, turn: string) =>
      rows(steers, eq(steers.session_id, session), eq(steers.turn_id, turn), ne(steers.status, 'retracted')).orderBy(
        steers.position,
      ),
    /** The relays of a root's steers, by steer. */
    async relays(root: string, ids: string[]): Promise<Map<string, Relay[]>> {
      const { session_id, status, relay_of } = steers;
      const found = await db
        .select({ session_id, status, relay_of })
        .from(steers)
        .where(and(isChildOf(session_id, root), inArray(relay_of, ids)));
      const bySteer = new Map(ids.map((id): [string, Relay[]] => [id, []]));
      for (const { relay_of, ...relay } of found.sort((a, b) => inOrderMade(a.session_id, b.session_id)))
        bySteer.get(relay_of ?? '')?.push(relay);
      return bySteer;
    },
    persistedSteers: (session: string) => readPersistedSteers(dialect, eq(steers.session_id, session)),

    message: (session: string, at: number) => first(prepared.message({ session, from: at, to: at })),
    messagesAt: async (session: string, positions: number[]) =>
      rows(messages, eq(messages.session_id, session), inArray(messages.position, positions)),
    /** `keep` returns what to hold in memory of each. */
    async messagesBetween(session: string, first: number, last: number, keep = (row: MessageRow) => row) {
      const found: MessageRow[] = [];
      for (let from = first; from <= last; from = first + found.length) {
        if (from > first) await yieldToEventLoop();
        const slice = await prepared.slice({ session, from, to: last });
        if (slice.length === 0) break;
        found.push(...slice.map(keep));
      }
      return found;
    },
    /** A page of messages with the event to follow on from, both of one commit. */
    async messages(id: string, list: ListQuery) {
      const current = await first(prepared.counters({ id }));
      if (!current) return undefined;
      const counted = and(eq(messages.session_id, id), lte(messages.position, current.history.length));
      const page = await readPage(list, {
        ...whole(messages),
        by: messages.position,
        filter: counted,
        cursorOf: positionOf,
      });
      return { ...page, quiet_event: current.quiet_event };
    },
    summary: (session: string, through: number) =>
      first(rows(summaries, eq(summaries.session_id, session), eq(summaries.through, through))),

    /** A session's call, or one of its children's. */
    call: async (session: string, id: string) =>
      (await first(rows(calls, eq(calls.session_id, session), eq(calls.call_id, id)))) ??
      first(rows(calls, isChildOf(calls.session_id, session), eq(calls.call_id, id))),
    async calls(session: string, { turn_id, ...list }: CallsQuery) {
      const wanted = and(eq(calls.session_id, session), turn_id === undefined ? undefined : eq(calls.turn_id, turn_id));
      // The calls' inputs are in their reply, which counts once.
      const reply = and(isReplyOf(calls, tables), eq(calls.place, 0));
      return readPage(list, {
        rows: db.select().from(calls).$dynamic(),
        sizes: sizesOf(calls, bytesIn(...columnsOf(calls), messages.content, messages.reruns)).leftJoin(
          messages,
          reply,
        ),
        by: sql`${calls.reply} * ${MAX_CALLS} + ${calls.place}`,
        filter: wanted,
        cursorOf: ({ reply, place }) => reply * MAX_CALLS + place,
      });
    },
    /** The ids of the calls of a root and of all its children. */
    async callIds(root: string) {
      const found = await db.select({ id: calls.call_id }).from(calls).where(isInFamily(calls.session_id, root));
      return found.map(({ id }) => id);
    },
    callsOfReply: async (session: string, reply: number) => prepared.callsOfReply({ session, reply }),

    job: (session: string, id: string) => first(rows(jobs, eq(jobs.session_id, session), eq(jobs.id, id))),
    jobOfCall: (session: string, id: string) => first(rows(jobs, eq(jobs.session_id, session), eq(jobs.call_id, id))),
    async jobs(session: string, list: ListQuery) {
      const { output: _output, unread: _unread, ...rest } = getTableColumns(jobs);
      return readPage(list, {
        rows: db.select(rest).from(jobs).$dynamic(),
        sizes: sizesOf(jobs, bytesIn(...Object.values(rest))),
        by: jobs.position,
        filter: eq(jobs.session_id, session),
        cursorOf: positionOf,
      });
    },
    /** Jobs that are running, and jobs whose end the model has yet to hear of. */
    untoldJobs: async (session: string) =>
      (await rows(jobs, eq(jobs.session_id, session), isNull(jobs.told_at))).sort(byPosition),
    async notices(session: string, from: number) {
      const wanted = and(eq(jobs.session_id, session), isNotNull(jobs.after_steer), gte(jobs.told_at, from));
      const { id, status, is_unknown, told_at, after_steer } = jobs;
      const found = db.select({ id, status, is_unknown, told_at, after_steer }).from(jobs).where(wanted);
      return found.orderBy(jobs.ended_at, jobs.position);
    },

    rewind: (session: string, id: string) => first(rows(rewinds, eq(rewinds.session_id, session), eq(rewinds.id, id))),
    rewinds: (session: string, list: ListQuery) =>
      readPage(list, {
        ...whole(rewinds),
        by: rewinds.position,
        filter: eq(rewinds.session_id, session),
        cursorOf: positionOf,
      }),
    rewindsAfter: async (session: string, position: number) =>
      rows(rewinds, eq(rewinds.session_id, session), gt(rewinds.position, position)).orderBy(rewinds.position),

    eventsBetween: async (session: string, from: number, to: number) => prepared.events({ session, from, to }),

    token: (hash: string) => first(prepared.token({ id: hash })),
    /** The tokens of one session, or with null those of none. Their ids begin with the time at which they were made. */
    async tokens(session: string | null, { owner, ...list }: ServerTokensQuery, now: string) {
      const wanted = and(
        session === null ? isNull(tokens.session_id) : eq(tokens.session_id, session),
        owner === undefined ? undefined : eq(tokens.owner, owner),
        gt(tokens.expires_at, now),
      );
      const by = { keys: [tokens.id], valuesOf: (id: string) => [id] };
      return readPage(list, { ...whole(tokens), by, filter: wanted, cursorOf: ({ id }) => id });
    },
    tokensById: async (ids: string[]) => rows(tokens, inArray(tokens.id, ids)),
    preview: (session: string, id: string) =>
      first(rows(previews, eq(previews.session_id, session), eq(previews.id, id))),
    previews: (session: string, list: ListQuery, now: string) =>
      readPage(list, {
        ...whole(previews),
        by: { keys: [previews.id], valuesOf: (id: string) => [id] },
        filter: and(eq(previews.session_id, session), isOpenAt(now)),
        cursorOf: ({ id }) => id,
      }),
    previewsByLabel: async (labels: string[], now: string) =>
      rows(previews, inArray(previews.label, labels), isOpenAt(now)),
    operatorToken: () => first(rows(tables.operatorToken)),
    idempotencyKey: (key: string) => first(prepared.idempotencyKey({ id: key })),

    removals: async (): Promise<RemovalRow[]> => rows(tables.removals),
    removalsOfChildren: async (root: string): Promise<RemovalRow[]> =>
      rows(tables.removals, isChildOf(tables.removals.session_id, root)),
    slices: createSliceReader(dialect),
    /** Persisted steers that reached the history by a position. */
    async steersToFork(slice: Slice, position: number): Promise<SteerRow[]> {
      const found = await readPersistedSteers(dialect, isInSlice(slice, dialect));
      return found.filter(({ anchor }) => anchor !== null && anchor <= position);
    },
    rewindsToFork: async (slice: Slice, at: number) =>
      rows(rewinds, isInSlice(slice, dialect), lte(rewinds.told_at, at)),
    jobsToFork: async (slice: Slice, at: number) => rows(jobs, isInSlice(slice, dialect), lte(jobs.reply, at)),

    ...createOwnerReads(dialect),
    ...createRecallReads(dialect),
    ...createWebhookReads(dialect),
  };
}
