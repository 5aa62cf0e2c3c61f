import type { Node } from './cluster/node.ts';
import type { Settings } from './config.ts';
import { operatorToken } from './data-folder.ts';
import { findOpenWork, type LeftOpen } from './db/open-work.ts';
import type { Recall } from './db/recall.ts';
import { lockDataFolder, openDatabase } from './db/sqlite/open.ts';
import { SqliteStore } from './db/sqlite/store.ts';
import { WalSync } from './db/sqlite/wal-sync.ts';
import { SqliteWriter } from './db/sqlite/writer.ts';
import type { Store } from './db/store.ts';
import type { Logger } from './log.ts';

/** A data folder's SQLite with the work left in it, or PostgreSQL with this server as one of its nodes. */
export interface Storage {
  store: Store;
  node?: Node;
  leftOpen?: LeftOpen;
  /** What no tool may be given. */
  secrets: string[];
  openRecall(): Promise<Recall>;
}

interface Options {
  settings: Settings;
  log: Logger;
  onCommitFailure(): void;
  /** Takes what is to be closed, in reverse. */
  onClose(close: () => unknown): void;
}

export function openStorage(options: Options): Storage | Promise<Storage> {
  const url = options.settings.databaseUrl;
  return url ? openPostgres(url, options) : openSqlite(options);
}

function openSqlite({ settings, log, onCommitFailure, onClose }: Options): Storage {
  onClose(lockDataFolder(settings.dataDir));
  const db = openDatabase(settings.dataDir);
  // A body's text can grow when it is stored as JSON.
  const writer = new SqliteWriter(db.$client, log, 2 * settings.maxBodyBytes);
  const walSync = settings.synchronous === 'full' ? new WalSync(db.$client.name) : undefined;
  const store = new SqliteStore(db, writer, log, onCommitFailure, walSync);
  onClose(() => store.close());
  const openRecall = async () => new (await import('./db/sqlite/recall.ts')).SqliteRecall(writer);
  return { store, leftOpen: findOpenWork(db), secrets: [], openRecall };
}

async function openPostgres(url: string, { onClose, ...options }: Options): Promise<Storage> {
  const token = operatorToken(options.settings);
  await (await import('./db/postgres/connect.ts')).prepareDatabase(url);
  const node = new (await import('./cluster/node.ts')).Node({ ...options, url, token });
  onClose(() => node.close());
  const openRecall = async () => new (await import('./db/postgres/recall.ts')).PostgresRecall(node.store);
  return { store: node.store, node, secrets: [url], openRecall };
}
