import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import Sqlite from 'better-sqlite3';
import { drizzle } from 'drizzle-orm/better-sqlite3';
import { migrate } from 'drizzle-orm/better-sqlite3/migrator';
import { readMigrationFiles } from 'drizzle-orm/migrator';
import { packaged } from '../../package.ts';
import { foldCase } from '../../protocol/search.ts';
import { messageOf } from '../../protocol/text.ts';
import { metadataTerms } from '../listings.ts';
import { scopeDigest } from '../recall-index.ts';
import { PAGE_BYTES } from '../schema.ts';

const migrations = { migrationsFolder: fileURLToPath(packaged('migrations')) };

export const databaseIn = (dataDir: string) => path.join(dataDir, 'midturn.db');

export type Database = ReturnType<typeof drizzle<Record<string, never>>>;

export const WRITE_PRAGMAS = `
  pragma fullfsync = ON; -- On macOS a plain sync leaves the data in the drive's cache.
  pragma secure_delete = ON; -- What is forgotten or deleted must not linger in free pages.
  pragma cache_size = -4000;
  pragma wal_autocheckpoint = 512;
  pragma journal_size_limit = 16777216`;

/** A database's `user_version` while nothing deleted is left in it. See `gaps.ts`. */
export const GAPS_ARE_CLEAR = 1;

/** Brings the database of a data folder up to date, and returns a connection that can only read. */
export function openDatabase(dataDir: string): Database {
  const file = databaseIn(dataDir);
  let sqlite: Sqlite.Database | undefined;
  try {
    if (fs.existsSync(file)) refuseNewer(file);
    sqlite = new Sqlite(file);
    sqlite.pragma(`page_size = ${PAGE_BYTES}`);
    const isNew = sqlite.pragma('page_count', { simple: true }) === 0;
    // Incremental vacuum lets the file shrink, and can only be chosen while it is empty.
    if (isNew) sqlite.pragma('auto_vacuum = INCREMENTAL');
    sqlite.exec(`pragma journal_mode = WAL; pragma synchronous = NORMAL; ${WRITE_PRAGMAS}`);
    if (isNew) {
      const baseline = fs.readFileSync(packaged('migrations/baseline.sql'), 'utf8');
      sqlite.exec(`begin; ${baseline} pragma user_version = ${GAPS_ARE_CLEAR}; commit`);
    }
    // Migrations call these for what SQL cannot compute.
    sqlite.function('fold_case', foldCase);
    sqlite.function('metadata_terms', (metadata: string) => metadataTerms(JSON.parse(metadata)));
    sqlite.function('scope_digest', (metadata: string) => scopeDigest(JSON.parse(metadata)));
    const db = drizzle(sqlite);
    migrate(db, migrations);
    sqlite.exec('pragma query_only = ON; pragma temp_store = MEMORY');
    return db;
  } catch (error) {
    sqlite?.close();
    throw new Error(`Cannot open ${file}: ${messageOf(error)}`, { cause: error });
  }
}

/** Looks through a read-only connection, because even closing a writable one changes the file. */
function refuseNewer(file: string): void {
  const sqlite = new Sqlite(file, { readonly: true });
  try {
    if (!sqlite.prepare("select 1 from sqlite_master where name = '__drizzle_migrations'").get()) return;
    const applied = Number(sqlite.prepare('select max(created_at) from __drizzle_migrations').pluck().get());
    if (readMigrationFiles(migrations).every((known) => known.folderMillis < applied)) {
      throw new Error('it was written by a newer release of Midturn. Upgrade, or restore a backup from this release');
    }
  } finally {
    sqlite.close();
  }
}

/**
 * Claims a data folder until the returned function is called. The claim is SQLite's lock on a file of its own,
 * which the kernel lets go of however the process ends.
 */
export function lockDataFolder(dataDir: string): () => void {
  const lock = new Sqlite(path.join(dataDir, 'midturn.lock'), { timeout: 0 });
  try {
    lock.exec('pragma journal_mode = MEMORY; begin exclusive');
  } catch (error) {
    lock.close();
    if (!(error instanceof Sqlite.SqliteError) || error.code !== 'SQLITE_BUSY') throw error;
    throw new Error(`Another server holds the data folder ${dataDir}. Stop it, or set MIDTURN_DATA_DIR to another.`);
  }
  return () => lock.close();
}

/** Returns the database's file, and throws if there is none. */
export function findDatabase(dataDir: string): string {
  const file = databaseIn(dataDir);
  if (!fs.existsSync(file)) throw new Error(`There is no database at ${file}. Check MIDTURN_DATA_DIR.`);
  return file;
}
