import { once } from 'node:events';
import fs from 'node:fs';
import { Worker } from 'node:worker_threads';
import Sqlite from 'better-sqlite3';
import { messageOf } from '../../protocol/text.ts';
import { findDatabase } from './open.ts';

/** One sync of the whole copy would hold up the server's commits, so a thread syncs it as it grows. */
const KEEP_SYNCING = `
  const { workerData: fd } = require('node:worker_threads');
  setInterval(() => require('node:fs').fdatasyncSync(fd), 1);`;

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
  const fd = fs.openSync(file, 'w', 0o600);
  const syncer = new Worker(KEEP_SYNCING, { eval: true, execArgv: [], workerData: fd });
  try {
    await once(syncer, 'online');
    // A copy of the pages could wait for the disk, but their unused space may hold pieces of deleted rows.
    sqlite.prepare('vacuum into ?').run(file);
    fs.fsyncSync(fd);
  } finally {
    // The wait for the exit throws if one of the thread's syncs has failed.
    await Promise.all([once(syncer, 'exit'), syncer.terminate()]).finally(() => fs.closeSync(fd));
  }
}
