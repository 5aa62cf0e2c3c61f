import { and, asc, desc, gt, lt, type SQL, type SQLWrapper, sql } from 'drizzle-orm';
import type { SQLiteSelect } from 'drizzle-orm/sqlite-core';
import type { ListQuery, Page } from '../protocol/queries.ts';

/** What a list is sorted by, and the values that its cursor stands for. By default that is one number. */
export interface Order {
  keys: SQLWrapper[];
  valuesOf?(cursor: string): unknown[];
}

const tuple = (values: unknown[]) =>
  sql`(${sql.join(
    values.map((value) => sql`${value}`),
    sql`, `,
  )})`;

/** Narrows a query to one page and one row more, which tells whether there is a next. */
export function paged<Query extends SQLiteSelect>(
  query: Query,
  by: SQLWrapper | Order,
  filter: SQL | undefined,
  list: ListQuery,
) {
  const { keys, valuesOf = (cursor: string) => [Number(cursor)] }: Order = 'keys' in by ? by : { keys: [by] };
  const [order, beyond] = list.order === 'desc' ? [desc, lt] : [asc, gt];
  const rest = list.cursor === undefined ? undefined : beyond(tuple(keys), tuple(valuesOf(list.cursor)));
  return query
    .where(and(filter, rest))
    .orderBy(...keys.map(order))
    .limit(list.limit + 1);
}

export function pageOf<Row>(rows: Row[], { limit }: ListQuery, cursorOf: (row: Row) => number | string): Page<Row> {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return { data: rows.slice(0, limit), next_cursor: last ? String(cursorOf(last)) : null };
}
