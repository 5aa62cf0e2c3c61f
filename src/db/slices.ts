// A session's rows are copied and removed in slices, each small enough that no other session notices its commit.
import { and, eq, gt, lte, type SQL } from 'drizzle-orm';
import type { SQLiteColumn } from 'drizzle-orm/sqlite-core';
import { HEAVY_BYTES } from '../event-loop.ts';
import { type Dialect, placeholder } from './dialect.ts';
import { bytesIn, columnsOf } from './paging.ts';

const SLICE_ROWS = 200;

/**
 * The tables in which a session can have any number of rows. Messages are removed first, because a fork on a node of
 * the release before takes a whole history as proof that the rest of its source was whole.
 */
export const SLICED_TABLES = [
  'messages',
  'events',
  'turns',
  'steers',
  'calls',
  'jobs',
  'rewinds',
  'summaries',
] as const;

type SlicedTable = (typeof SLICED_TABLES)[number];
type Key = number | string;

/** A session's rows in one table whose keys lie after one key, if there is one, and up to another. */
export interface Slice {
  table: SlicedTable;
  session_id: string;
  after: Key | undefined;
  through: Key;
}

export type SliceStart = Omit<Slice, 'through'>;

/** The column that follows `session_id` in an index. */
function keyOf(table: SlicedTable, { tables, callKey }: Dialect): SQLiteColumn {
  if (table === 'calls') return tables.calls[callKey];
  return table === 'summaries' ? tables.summaries.through : tables[table].position;
}

function isAfter(table: SlicedTable, session: string | SQL, after: Key | SQL | undefined, dialect: Dialect) {
  const ofSession = eq(dialect.tables[table].session_id, session);
  return and(ofSession, after === undefined ? undefined : gt(keyOf(table, dialect), after));
}

export const isInSlice = ({ table, session_id, after, through }: Slice, dialect: Dialect): SQL | undefined =>
  and(isAfter(table, session_id, after, dialect), lte(keyOf(table, dialect), through));

function prepareSizes(name: SlicedTable, isFirst: boolean, dialect: Dialect) {
  const [table, key] = [dialect.tables[name], keyOf(name, dialect)];
  const after = isFirst ? undefined : placeholder('after', key);
  return dialect.db
    .select({ key, bytes: bytesIn(...columnsOf(table)).mapWith(Number) })
    .from(table)
    .where(isAfter(name, placeholder('session_id', table.session_id), after, dialect))
    .orderBy(key)
    .limit(SLICE_ROWS)
    .prepare();
}

/** Returns the function that reads the next few slices, or none at the end. */
export function createSliceReader(dialect: Dialect): (from: SliceStart) => Promise<Slice[]> {
  const prepared = new Map<string, ReturnType<typeof prepareSizes>>();
  return async (from) => {
    const isFirst = from.after === undefined;
    const name = `${from.table} ${isFirst}`;
    const sizes = prepared.get(name) ?? prepareSizes(from.table, isFirst, dialect);
    prepared.set(name, sizes);
    return cut(from, await sizes.execute(from));
  };
}

/** A row that is too large for a slice has one to itself. */
function cut(from: SliceStart, rows: { key: unknown; bytes: number }[]): Slice[] {
  const ends: Key[] = [];
  let bytes = 0;
  for (const [index, row] of rows.entries()) {
    const next = rows[index + 1];
    bytes += row.bytes;
    if (next && bytes + next.bytes <= HEAVY_BYTES) continue;
    ends.push(row.key as Key);
    bytes = 0;
  }
  return ends.map((through, index) => ({ ...from, after: ends[index - 1] ?? from.after, through }));
}

/** All of a session's rows in a table, in order. */
export async function* slicesOf(
  read: { slices(from: SliceStart): Promise<Slice[]> },
  table: SlicedTable,
  session_id: string,
): AsyncGenerator<Slice> {
  let after: Key | undefined;
  do {
    const slices = await read.slices({ table, session_id, after });
    yield* slices;
    after = slices.at(-1)?.through;
  } while (after !== undefined);
}
