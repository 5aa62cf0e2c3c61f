import { type Column, type SQL, sql } from 'drizzle-orm';
import type { BaseSQLiteDatabase } from 'drizzle-orm/sqlite-core';
import type { Tables } from './schema.ts';

/** What the queries that both stores share are built with. They are typed as SQLite's, and keep to SQL that both know. */
export interface Dialect {
  db: Pick<BaseSQLiteDatabase<'sync' | 'async', unknown>, 'select' | 'insert' | 'update' | 'delete'>;
  tables: Tables;
  /** The column that follows `session_id` in the key of `calls`. */
  callKey: 'call_id' | 'reply';
  /** On PostgreSQL, the clause that keeps selected rows from being deleted until the commit. */
  forKeyShare?: SQL;
}

/** A value of a prepared query. It may be any text from a URL, so it is encoded as the column's own are. */
export const placeholder = (name: string, column: Column): SQL => sql`${sql.param(sql.placeholder(name), column)}`;
