import path from 'node:path';
import Sqlite from 'better-sqlite3';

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
