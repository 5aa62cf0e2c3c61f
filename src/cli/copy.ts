import { isDatabaseUrl, type Settings } from '../config.ts';
import { copyToPostgres } from '../db/postgres/copy.ts';
import { findDatabase, lockDataFolder, openDatabase } from '../db/sqlite/open.ts';
import { recordOf } from '../exec/sandbox/workdirs.ts';
import { homesIn, workspacesIn } from '../workspace/layout.ts';

const PROGRESS_MS = 1000;

/** Copies the data folder's database, and returns what to do next. */
export async function copy(settings: Settings, url: string): Promise<string> {
  if (!isDatabaseUrl(url)) throw new Error('Give a URL such as postgres://user:password@host/database.');
  findDatabase(settings.dataDir);
  const unlock = lockDataFolder(settings.dataDir);
  const source = openDatabase(settings.dataDir);
  let shownAt = Date.now();
  try {
    await copyToPostgres(source, url, (table, copied, total) => {
      if (copied < total && Date.now() - shownAt < PROGRESS_MS) return;
      shownAt = Date.now();
      console.error(`${table}: ${copied} of ${total} rows`);
    });
  } finally {
    source.$client.close();
    unlock();
  }
  return `Copied the database. ${settings.dataDir} still has all its data: start no server on it again.

Workspaces are files, and were not copied. Choose a folder that all nodes share, and copy into it:
  the contents of ${workspacesIn(settings)}
  ${homesIn(settings)}, as homes
  ${recordOf(settings)}, if there is one
A session that has a workdir of its own needs that folder at the same path on every node.

Then start each node with MIDTURN_DATABASE_URL, MIDTURN_WORKSPACES_DIR and one MIDTURN_TOKEN.
\`midturn token\` prints the token that clients have now. Any other ends every scoped token.`;
}
