// PostgreSQL's tables. Those that SQLite has too are made from its definitions, so that the two cannot drift apart.
import { type Column, type SQL, sql } from 'drizzle-orm';
import * as pg from 'drizzle-orm/pg-core';
import { getTableConfig, type SQLiteTable } from 'drizzle-orm/sqlite-core';
import * as sqlite from '../schema.ts';

export const SCHEMA = 'midturn';

const { table } = pg.pgSchema(SCHEMA);

const ESCAPE = '\x01';

/** PostgreSQL's text cannot have a NUL, so that is escaped. It is compared byte by byte, as SQLite's is. */
const text = pg.customType<{ data: string; driverData: string }>({
  dataType: () => 'text collate "C"',
  toDriver: (value) => value.toWellFormed().replaceAll(ESCAPE, `${ESCAPE}1`).replaceAll('\0', `${ESCAPE}0`),
  fromDriver: (value) => value.replaceAll(`${ESCAPE}0`, '\0').replaceAll(`${ESCAPE}1`, ESCAPE),
});

/** `jsonb` would refuse a NUL too, and would reorder keys, which the prompt cache does not survive. */
const json = pg.customType<{ data: unknown; driverData: string }>({
  dataType: () => 'text',
  toDriver: (value) => JSON.stringify(value),
  fromDriver: (value) => JSON.parse(value),
});

const integer = () => pg.bigint({ mode: 'number' });

const TYPES = { string: text, custom: json, boolean: pg.boolean, number: integer };

function columnLike(column: Column): pg.PgColumnBuilderBase {
  if (column.name === 'seq') return integer().primaryKey().generatedAlwaysAsIdentity();
  const type = column.columnType === 'SQLiteReal' ? pg.doublePrecision : TYPES[column.dataType as keyof typeof TYPES];
  const built = (type as () => pg.PgColumnBuilder)();
  if (column.notNull) built.notNull();
  if (column.primary) built.primaryKey();
  if (column.isUnique) built.unique();
  return column.default === undefined ? built : built.default(column.default);
}

/** How a table differs from SQLite's. `columns` replace SQLite's, and `indexed` ones get an index, of the rows that meet a condition. */
interface Differences {
  key?: string[];
  columns?: Record<string, pg.PgColumnBuilderBase>;
  indexed?: Record<string, SQL | undefined>;
}

type TableLike<Source extends SQLiteTable> = pg.PgTable & Record<keyof Source['$inferSelect'], pg.PgColumn>;

function tableLike<Source extends SQLiteTable>(
  source: Source,
  { key, columns: added, indexed = {} }: Differences = {},
) {
  const { name, columns, indexes, primaryKeys } = getTableConfig(source);
  const namesOf = (list: unknown[]) => list.map((column) => (column as Column).name);
  const keys = key ? [key] : primaryKeys.map((primary) => namesOf(primary.columns));
  const all = { ...Object.fromEntries(columns.map((column) => [column.name, columnLike(column)])), ...added };
  return table(name, all, (own) => {
    const pick = (names: string[]) => names.map((name) => own[name]) as [pg.ExtraConfigColumn];
    return [
      ...keys.map((names) => pg.primaryKey({ columns: pick(names) })),
      ...indexes.map(({ config: { name, columns, unique, where } }) => {
        const index = (unique ? pg.uniqueIndex : pg.index)(name).on(...pick(namesOf(columns)));
        return where ? index.where(where) : index;
      }),
      ...Object.entries(indexed).map(([column, where]) => {
        const index = pg.index(`${name}_by_${column}`).on(...pick([column]));
        return where ? index.where(where) : index;
      }),
    ];
  }) as unknown as TableLike<Source>;
}

/** A provider's id for a call can be too long for an index. */
export const CALL_KEY = ['session_id', 'reply', 'place'];

export const sessions = tableLike(sqlite.sessions);
export const listings = tableLike(sqlite.listings);
export const counters = tableLike(sqlite.counters, { indexed: { node: sql`node is not null` } });
export const turns = tableLike(sqlite.turns);
export const messages = tableLike(sqlite.messages);
export const summaries = tableLike(sqlite.summaries);
export const steers = tableLike(sqlite.steers);
export const calls = tableLike(sqlite.calls, { key: CALL_KEY });
export const jobs = tableLike(sqlite.jobs);
export const rewinds = tableLike(sqlite.rewinds);
export const events = tableLike(sqlite.events);
export const webhooks = tableLike(sqlite.webhooks);
export const tokens = tableLike(sqlite.tokens);
export const owners = tableLike(sqlite.owners);
export const previews = tableLike(sqlite.previews);
export const operatorToken = tableLike(sqlite.operatorToken);
export const idempotencyKeys = tableLike(sqlite.idempotencyKeys);
export const removals = tableLike(sqlite.removals);

const cascade = { onDelete: 'cascade' } as const;

/** Deleting a session deletes its passages and their terms, in the same commit. */
export const passages = tableLike(sqlite.passages, {
  columns: {
    id: integer().primaryKey().generatedAlwaysAsIdentity(),
    session_id: text()
      .notNull()
      .references(() => sessions.id, cascade),
  },
});
export const terms = tableLike(sqlite.terms, {
  columns: {
    passage: integer()
      .notNull()
      .references(() => passages.id, cascade),
    weight: pg.real().notNull(),
  },
  indexed: { passage: undefined },
});

export const tables = {
  sessions,
  listings,
  counters,
  turns,
  messages,
  summaries,
  steers,
  calls,
  jobs,
  rewinds,
  events,
  webhooks,
  tokens,
  owners,
  previews,
  operatorToken,
  idempotencyKeys,
  removals,
  passages,
  terms,
} satisfies Record<keyof sqlite.Tables, unknown>;

/** A node keeps its sessions for as long as it has a row. */
export const nodes = table('nodes', {
  id: text().primaryKey(),
  url: text().notNull(),
  /** With the operator's token, the salt gives the secret that this node asks of its callers. */
  salt: text().notNull(),
  /** False while the node starts and while it shuts down. */
  takes_work: pg.boolean().notNull(),
  expires_at: pg.timestamp({ withTimezone: true }).notNull(),
});

/** The last write that has landed in each lane. `receipts.ts` explains them. */
export const receipts = table('receipts', {
  lane: text().primaryKey(),
  serial: integer().notNull(),
  used_at: pg.timestamp({ withTimezone: true }).notNull(),
});
