import fs from 'node:fs';
import path from 'node:path';
import { newSecret } from './auth/access-tokens.ts';
import type { Settings } from './config.ts';
import type { Logger } from './log.ts';
import { messageOf } from './protocol/text.ts';

/** Makes the data folder if need be, with mode 0700, and returns its real path. */
export function prepareDataFolder(dataDir: string): string {
  try {
    if (isShared(dataDir))
      throw new Error('other users can enter it, and it holds other files. Name a folder of its own.');
    for (const name of ['workspaces', 'homes']) makeInside(dataDir, name);
    if (fs.statSync(dataDir).mode & 0o077) fs.chmodSync(dataDir, 0o700);
    return fs.realpathSync(dataDir);
  } catch (error) {
    throw new Error(`Cannot use the data folder ${dataDir} (MIDTURN_DATA_DIR): ${messageOf(error)}`);
  }
}

/** Makes `MIDTURN_WORKSPACES_DIR` if need be, and returns its real path. */
export function prepareWorkspacesFolder(folder: string): string {
  try {
    makeInside(folder, 'homes');
    return fs.realpathSync(folder);
  } catch (error) {
    throw new Error(`Cannot use the folder ${folder} (MIDTURN_WORKSPACES_DIR): ${messageOf(error)}`);
  }
}

function makeInside(folder: string, name: string): void {
  fs.mkdirSync(path.join(folder, name), { recursive: true, mode: 0o700 });
  // The sandbox hides the server's folders, and would not know to hide the place that a link leads to.
  if (fs.lstatSync(path.join(folder, name)).isSymbolicLink())
    throw new Error(`${name} is a link. Mount the disk there instead.`);
}

/** Closing a folder such as /tmp or /srv to other users would lock them out of their own files. */
function isShared(dataDir: string): boolean {
  if (!((fs.statSync(dataDir, { throwIfNoEntry: false })?.mode ?? 0) & 0o077)) return false;
  const names = fs.readdirSync(dataDir);
  const isOurs = (name: string) => /^(\..*|lost\+found|token|workspaces|homes|checkpoints|midturn\..*)$/.test(name);
  return !names.includes('midturn.db') && !names.every(isOurs);
}

/** The token that was set, or else the one that the data folder keeps. Only a server that is starting may `make` one. */
export function operatorToken({ token, dataDir, databaseUrl }: Settings, { make = false } = {}): string {
  if (token) return token;
  if (databaseUrl) throw new Error('MIDTURN_DATABASE_URL is set, so set MIDTURN_TOKEN too, to the same on every node.');
  const file = path.join(dataDir, 'token');
  if (!fs.existsSync(file)) {
    const advice = "Start the server first, give its --data-dir, or set MIDTURN_TOKEN to the server's.";
    if (!make) throw new Error(`There is no token in the data folder ${dataDir}. ${advice}`);
    fs.writeFileSync(file, `${newSecret()}\n`, { mode: 0o600, flag: 'wx' });
  }
  const kept = fs.readFileSync(file, 'utf8').trim();
  if (!kept) throw new Error(`${file} is empty. Delete it, and the next start will make a new token.`);
  return kept;
}

const addressIn = (dataDir: string) => path.join(dataDir, 'midturn.address');

/** Notes where the folder's server listens, until the returned function is called. A server can start on a full disk. */
export function recordAddress(dataDir: string, url: string, log: Logger): () => void {
  try {
    fs.writeFileSync(addressIn(dataDir), JSON.stringify({ url, pid: process.pid }), { mode: 0o600 });
  } catch (error) {
    log.warn({ error: messageOf(error) }, 'could not record the address, so commands will need MIDTURN_TOKEN');
  }
  return () => fs.rmSync(addressIn(dataDir), { force: true });
}

/** Where the folder's server listens, if one is running. After a crash, anything may have taken the port. */
export function addressOf(dataDir: string): string | undefined {
  try {
    const { url, pid } = JSON.parse(fs.readFileSync(addressIn(dataDir), 'utf8'));
    process.kill(pid, 0);
    return url;
  } catch {
    return undefined;
  }
}
