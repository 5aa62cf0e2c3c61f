import { and, asc, type Column, desc, getTableColumns, gt, lt, type SQL, type SQLWrapper, sql } from 'drizzle-orm';
import type { SQLiteSelect, SQLiteTable } from 'drizzle-orm/sqlite-core';
import { HEAVY_BYTES, yieldToEventLoop } from '../event-loop.ts';
import type { ListQuery, Page } from '../protocol/queries.ts';

/** A page ends before the row that would take it past this size. Every session waits while one is read and sent. */
const PAGE_BYTES = 2 * 2 ** 20;

/** What a list is sorted by, and the values that its cursor stands for. By default that is one number. */
export interface Order {
  keys: SQLWrapper[];
  valuesOf?(cursor: string): unknown[];
}

interface Listed<Query extends SQLiteSelect> {
  rows: Query;
  /** The same rows, each as its `bytes` alone. */
  sizes: SQLiteSelect;
  by: SQLWrapper | Order;
  filter: SQL | undefined;
  cursorOf(row: Awaited<Query>[number]): number | string;
}

export const columnsOf = (table: SQLiteTable): Column[] => Object.values(getTableColumns(table));

/** The size of a row's texts. Both databases know it without reading them. */
export function bytesIn(...columns: Column[]): SQL<number> {
  const texts = columns.filter(({ dataType }) => dataType === 'string' || dataType === 'custom');
  const sizes = texts.map((column) => sql`coalesce(octet_length(${column}), 0)`);
  return sql<number>`${sql.join(sizes, sql` + `)}`;
}

/** How many items of these sizes a page takes. It takes the first whatever its size. */
export function countFitting(sizes: number[]): number {
  let total = 0;
  const over = sizes.findIndex((size, i) => {
    total += size;
    return i > 0 && total > PAGE_BYTES;
  });
  return over < 0 ? sizes.length : over;
}

const tuple = (values: unknown[]) =>
  sql`(${sql.join(
    values.map((value) => sql`${value}`),
    sql`, `,
  )})`;

export async function readPage<Query extends SQLiteSelect>(
  list: ListQuery,
  { rows, sizes, by, filter, cursorOf }: Listed<Query>,
): Promise<Page<Awaited<Query>[number]>> {
  const { keys, valuesOf = (cursor: string) => [Number(cursor)] }: Order = 'keys' in by ? by : { keys: [by] };
  const [order, beyond] = list.order === 'desc' ? [desc, lt] : [asc, gt];
  const rest = list.cursor === undefined ? undefined : beyond(tuple(keys), tuple(valuesOf(list.cursor)));
  const first = (query: SQLiteSelect, count: number) =>
    query
      .where(and(filter, rest))
      .orderBy(...keys.map(order))
      .limit(count);
  const measured = (await first(sizes, list.limit + 1)).map(({ bytes }) => Number(bytes));
  const fitting = countFitting(measured);
  if (measured.reduce((sum, bytes) => sum + bytes, 0) > HEAVY_BYTES) await yieldToEventLoop();
  const isFull = fitting < measured.length;
  // Rows may have come since they were measured, so it is one row too many that says whether there is a next page.
  const found = (await first(rows, isFull ? fitting : list.limit + 1)) as Awaited<Query>[number][];
  const data = found.slice(0, list.limit);
  const last = isFull || found.length > list.limit ? data.at(-1) : undefined;
  return { data, next_cursor: last ? String(cursorOf(last)) : null };
}
