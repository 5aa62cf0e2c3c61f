import { constants, existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { UPLOADS } from '../files/paths.ts';
import { Refusal } from '../protocol/errors.ts';
import { type Folders, homesIn, overlapsOwnFolder, workspacesIn } from './folders.ts';
import { isStillReal } from './visible.ts';
import { recordWorkdir } from './workdirs.ts';

/** A session. Its `workdir` is null if the server made one for it. */
type Owner = { id: string; workdir: string | null };

export const workdirOf = ({ id, workdir }: Owner, own: Folders): string => workdir ?? path.join(workspacesIn(own), id);

/** What a sandboxed command has as its home folder. It is made when first needed. */
export const homeOf = ({ id }: Owner, own: Folders): string => path.join(homesIn(own), id);

/** Checks a caller's workdir and gives its real path. Tools must not reach the data folder through it. */
export async function admitWorkdir(given: string, own: Folders): Promise<string> {
  const refuse = (why: string) => new Refusal('invalid_request', `workdir: ${JSON.stringify(given)} ${why}.`);
  if (!path.isAbsolute(given)) throw refuse('is not an absolute path');
  const real = await fs.realpath(given).catch(() => undefined);
  if (!real || !(await fs.stat(real)).isDirectory()) throw refuse('is not an existing folder');
  if (overlapsOwnFolder(real, own)) throw refuse("is inside or around the server's data folder or its workspaces");
  recordWorkdir(real, own);
  return real;
}

/** A workdir is stored as a real path. Another session that can write around it could swap it for a symlink. */
export function checkWorkdir(workdir: string): void {
  if (!isStillReal(workdir)) throw new Error(`The workdir ${workdir} has been removed, or replaced by a symlink.`);
}

/** Links are copied as links, so that nothing outside is read. Pipes and sockets cannot be copied, and are left. */
export async function copyWorkspace(from: string, to: string): Promise<void> {
  const filter = async (file: string) => {
    if (path.basename(file) === UPLOADS) return false;
    const stats = await fs.lstat(file).catch(() => undefined);
    return stats !== undefined && (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink());
  };
  // A restored backup has sessions and no workspaces.
  if (!existsSync(from)) return;
  const mode = constants.COPYFILE_FICLONE;
  await fs.cp(from, to, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true, mode, filter });
}

/** Removes the folders that the server made for a session. A caller's folder is never touched. */
export async function removeWorkspace(owner: Owner, own: Folders): Promise<void> {
  const folders = [homeOf(owner, own), ...(owner.workdir === null ? [workdirOf(owner, own)] : [])];
  await Promise.all(folders.map(removeFolder));
}

async function removeFolder(folder: string): Promise<void> {
  // Retries outlast a command that has been killed and is not quite dead.
  const remove = () => fs.rm(folder, { recursive: true, force: true, maxRetries: 5 });
  await remove().catch(() => makeWritable(folder).then(remove));
}

/** Some tools leave read-only folders behind, as Go does with its module cache. Links are not followed. */
async function makeWritable(folder: string): Promise<void> {
  if (!(await fs.lstat(folder).catch(() => undefined))?.isDirectory()) return;
  await fs.chmod(folder, 0o700);
  for (const name of await fs.readdir(folder)) await makeWritable(path.join(folder, name));
}
