import fs from 'node:fs';
import path from 'node:path';
import Sqlite from 'better-sqlite3';
import { generateSQLiteDrizzleJson, generateSQLiteMigration } from 'drizzle-kit/api';
import { describe, expect, test } from 'vitest';
import * as schema from '../../src/db/schema.ts';
import { backUp } from '../../src/db/sqlite/backup.ts';
import { databaseIn, openDatabase } from '../../src/db/sqlite/open.ts';
import { prepare, start } from '../support/harness.ts';
import { resultsOf, textOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';
import { databaseOf, withDatabase } from './connect.ts';

/** A table's columns and indexes, in a form that does not depend on the order in which migrations added them. */
function shapeOf(sqlite: Sqlite.Database, table: string) {
  const columns = 'select name, type, "notnull", dflt_value, pk from pragma_table_info(?) order by name';
  const indexes =
    "select name, sql from sqlite_master where type = 'index' and tbl_name = ? and sql is not null order by name";
  return [columns, indexes].map((query) => sqlite.prepare(query).all(table));
}

describe('opening the database', () => {
  test('applies migrations that give exactly the tables of the schema', async () => {
    const wanted = await generateSQLiteDrizzleJson({ ...schema });
    const statements = await generateSQLiteMigration(await generateSQLiteDrizzleJson({}), wanted);
    const fresh = new Sqlite(':memory:').exec(statements.join('\n'));
    const tables = Object.keys(wanted.tables);
    expect(tables).toContain('sessions');
    withDatabase(await start(), (migrated) => {
      for (const table of tables) expect(shapeOf(migrated, table), table).toEqual(shapeOf(fresh, table));
    });
  });

  test('makes of the baseline what every migration makes of an empty database', async () => {
    const [fromBaseline, migrated] = [await prepare(), await prepare()];
    new Sqlite(databaseIn(migrated.dir)).exec('pragma user_version = 1').close();
    const [ours, theirs] = [fromBaseline, migrated].map(({ dir }) => {
      const sqlite = openDatabase(dir).$client;
      const all = (query: string) => sqlite.prepare(query).all();
      const schema = all('select type, name, sql from sqlite_master order by name');
      const filled = schema.filter(
        ({ type, name }) => type === 'table' && name !== 'sqlite_sequence' && all(`select 1 from ${name}`).length > 0,
      );
      const applied = all('select hash, created_at from __drizzle_migrations order by created_at desc');
      sqlite.close();
      return {
        schema: schema.map(({ sql }) => sql?.replace(/\s/g, '')),
        filled: filled.map(({ name }) => name),
        applied,
      };
    });
    expect(theirs.applied.length).toBeGreaterThan(ours.applied.length);
    expect(ours).toEqual({ ...theirs, applied: theirs.applied.slice(0, ours.applied.length) });
  });

  test('uses the write-ahead log, and asks macOS for a full sync', async () => {
    const sqlite = openDatabase((await prepare()).dir).$client;
    const pragmas = ['journal_mode', 'fullfsync'].map((name) => sqlite.pragma(name, { simple: true }));
    sqlite.close();
    expect(pragmas).toEqual(['wal', 1]);
  });

  test.for(['stop', 'kill'])("refuses a newer release's untouched, after a %s", async (end) => {
    const app = await start();
    await app.session();
    const newer = "insert into __drizzle_migrations (hash, created_at) values ('newer', 99999999999999)";
    withDatabase(app, (sqlite) => sqlite.exec(newer));
    await app[end]();
    const files = [databaseOf(app), `${databaseOf(app)}-wal`].filter(fs.existsSync);
    const contents = () => files.map((file) => fs.readFileSync(file, 'base64'));
    const before = contents();
    await expect(app.listen()).rejects.toThrow(/midturn\.db: it was written by a newer release/);
    expect(contents()).toEqual(before);
  });

  test('refuses a file that is no database, untouched', async () => {
    const app = await prepare();
    fs.mkdirSync(app.dataDir);
    fs.writeFileSync(databaseOf(app), 'not a database');
    await expect(app.listen()).rejects.toThrow(`Cannot open ${databaseOf(app)}`);
    expect(fs.readFileSync(databaseOf(app), 'utf8')).toBe('not a database');
  });
});

describe('a backup', () => {
  test('taken in mid-turn disturbs nothing, and restores elsewhere as a crash at that moment would', async () => {
    const [app, restored] = [await start(), await prepare()];
    const session = await app.session();
    await session.run('earlier');
    const { turn, finish } = await session.busy();
    const history = await session.list('/messages');
    fs.mkdirSync(restored.dataDir);
    await backUp(app.dataDir, databaseOf(restored));
    expect(fs.statSync(databaseOf(restored)).mode & 0o777).toBe(0o600);
    expect(await finish()).toMatchObject({ status: 'completed' });

    const copy = (await restored.listen()).wrap(session);
    expect(await copy.wait(turn)).toMatchObject({ status: 'interrupted', reason: 'server_restart' });
    expect((await copy.list('/messages')).slice(0, -1)).toEqual(history);
    // A backup holds no workspace, so the session gets an empty one.
    restored.model.script({ tools: [bash('echo works')] });
    await copy.run();
    expect(textOf(resultsOf(restored.model.last)).trim()).toBe('works');
  });

  test("has nothing of what lies in the pages' unused space", async () => {
    const app = await prepare();
    fs.mkdirSync(app.dataDir);
    const rows = "create table rows (text); insert into rows values ('kept words'), ('deleted words')";
    new Sqlite(databaseOf(app)).exec(`${rows}; delete from rows where rowid = 2`).close();
    const target = path.join(app.dir, 'copy.db');
    await backUp(app.dataDir, target);
    const wordsIn = (file) =>
      fs
        .readFileSync(file, 'latin1')
        .match(/(kept|deleted) words/g)
        .sort();
    expect([databaseOf(app), target].map(wordsIn)).toEqual([['deleted words', 'kept words'], ['kept words']]);
  });

  test('overwrites no file, and leaves none when it fails', async () => {
    const app = await start();
    const target = path.join(app.dir, 'copy.db');
    await expect(backUp(app.dir, target)).rejects.toThrow('There is no database');
    await expect(backUp(app.dataDir, databaseOf(app))).rejects.toThrow('exists already');
    await expect(backUp(app.dataDir, path.join(app.dir, 'missing', 'copy.db'))).rejects.toThrow(
      /Cannot write .*missing/,
    );
    expect(fs.readdirSync(app.dir)).toEqual(['data']);
  });
});
