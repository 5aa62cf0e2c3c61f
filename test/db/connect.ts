import fs from 'node:fs';
import path from 'node:path';
import Sqlite from 'better-sqlite3';
import { dump, psql } from '../support/postgres.ts';

export const databaseOf = (app) => path.join(app.dataDir, 'midturn.db');

/** Uses an app's database through a connection of the test's own. */
export function withDatabase<Value>(app, use: (sqlite: Sqlite.Database) => Value): Value {
  const sqlite = new Sqlite(databaseOf(app));
  try {
    return use(sqlite);
  } finally {
    sqlite.close();
  }
}

/** The rows of a query that both databases know. */
export function select(app, query: string) {
  if (!app.databaseUrl) return withDatabase(app, (sqlite) => sqlite.prepare(query).all());
  return JSON.parse(psql(app.databaseUrl, `select coalesce(json_agg(found), '[]') from (${query}) found`));
}

/** Every byte of SQLite's files, or every row of PostgreSQL's tables. */
export const storedText = (app): string =>
  app.databaseUrl
    ? dump(app.databaseUrl)
    : ['', '-wal'].map((end) => fs.readFileSync(databaseOf(app) + end, 'latin1')).join();

/** The tables that have a row with this text in any column. */
export function tablesWith(app, text: string): string[] {
  const tables = app.databaseUrl
    ? select(app, "select tablename as name from pg_tables where schemaname = 'midturn' order by 1")
    : select(app, "select name from sqlite_schema where type = 'table' order by 1");
  return tables
    .map(({ name }) => name)
    .filter((name) => JSON.stringify(select(app, `select * from "${name}"`)).includes(text));
}
