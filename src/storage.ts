import type { Node } from './cluster/node.ts';
import type { Settings } from './config.ts';
import { operatorToken } from './data-folder.ts';
import type { Recall } from './db/recall.ts';
import { databaseIn, lockDataFolder, openDatabase } from './db/sqlite/open.ts';
import { findOpenWork, type LeftOpen } from './db/sqlite/open-work.ts';
import { SqliteStore } from './db/sqlite/store.ts';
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

const openRecall = async (store: Store) => new (await import('./db/recall.ts')).Recall(store);

function openSqlite({ settings, log, onCommitFailure, onClose }: Options): Storage {
  onClose(lockDataFolder(settings.dataDir));
  // The writer's thread starts while the database is opened and the rest of the server is wired.
  const writer = new SqliteWriter(databaseIn(settings.dataDir));
  onClose(() => writer.close());
  const db = openDatabase(settings.dataDir);
  // A body's text can grow when it is stored as JSON.
  const largestRow = 2 * settings.maxBodyBytes;
  const store = new SqliteStore(db, writer, {
    log,
    onCommitFailure,
    largestRow,
    sync: settings.synchronous === 'full',
  });
  onClose(() => store.close());
  return { store, leftOpen: findOpenWork(db), secrets: [], openRecall: () => openRecall(store) };
}

async function openPostgres(url: string, { onClose, ...options }: Options): Promise<Storage> {
  const token = operatorToken(options.settings);
  await (await import('./db/postgres/migrate.ts')).prepareDatabase(url);
  const node = new (await import('./cluster/node.ts')).Node({ ...options, url, token });
  onClose(() => node.close());
  return { store: node.store, node, secrets: [url], openRecall: () => openRecall(node.store) };
}
