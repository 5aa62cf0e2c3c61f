import fs from 'node:fs';
import Sqlite from 'better-sqlite3';
import { messageOf } from '../../protocol/text.ts';
import { findDatabase } from './open.ts';

/** The server's commits wait behind any sync on their disk, so the copy is synced in steps of this many pages. */
const STEP_PAGES = 128;

/** Copies one consistent state of the database, whether or not a server is writing to it. */
export async function backUp(dataDir: string, target: string): Promise<void> {
  const file = findDatabase(dataDir);
  if (fs.existsSync(target)) throw new Error(`${target} exists already. Name a new file.`);
  // A copy that fails halfway must not be mistaken for a backup.
  const partial = `${target}.${process.pid}.partial`;
  const sqlite = new Sqlite(file, { readonly: true });
  try {
    await writeCopy(sqlite, partial);
    fs.renameSync(partial, target);
  } catch (error) {
    fs.rmSync(partial, { force: true });
    throw new Error(`Cannot write ${target}: ${messageOf(error)}`, { cause: error });
  } finally {
    sqlite.close();
  }
}

async function writeCopy(sqlite: Sqlite.Database, file: string): Promise<void> {
  // Outside a transaction, each of the server's commits would make the copy start again.
  sqlite.exec('begin; select 1 from sqlite_master');
  const fd = fs.openSync(file, 'w', 0o600);
  const progress = () => {
    fs.fdatasyncSync(fd);
    return STEP_PAGES;
  };
  await sqlite.backup(file, { progress }).finally(() => fs.closeSync(fd));
  // Otherwise even reading the copy would make two files beside it.
  new Sqlite(file).exec('pragma journal_mode = DELETE').close();
}
