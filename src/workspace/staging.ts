// An upload is written in a hidden folder beside its place, so that a rename can finish it on any file system.
// Uploads share one folder so that those of a killed server are found without reading a folder of any size.
import { randomUUID } from 'node:crypto';
import { rmdirSync, unlinkSync } from 'node:fs';
import fs, { type FileHandle } from 'node:fs/promises';
import { attempt } from './best-effort.ts';
import { ignoring } from './faults.ts';
import type { Folder } from './folder.ts';
import { UPLOADS } from './paths.ts';

/** An upload that is younger may be another node's, and still going on. */
const ABANDONED_MS = 3_600_000;
const ATTEMPTS = 100;

/** A shutdown cuts the uploads that are under way, and the process may exit before they have noticed. */
const unfinished = new Map<string, Folder>();

export interface Staged {
  handle: FileHandle;
  /** What to rename. */
  address: string;
  /** Removes the file, unless it has been renamed, and lets go of it. */
  discard(): Promise<void>;
}

/** Makes an empty file for an upload. `parent` must stay open until it is discarded. */
export async function stage(parent: Folder): Promise<Staged> {
  // Another upload that ends removes the hidden folder if it is empty, as it is until this file is in it.
  for (let tries = 1; tries < ATTEMPTS; tries++) {
    const staged = await tryToStage(parent).catch(ignoring('ENOENT'));
    if (staged) return staged;
  }
  return tryToStage(parent);
}

async function tryToStage(parent: Folder): Promise<Staged> {
  const uploads = await parent.make(UPLOADS, 0o700);
  const address = uploads.at(randomUUID());
  const leave = () => uploads.close().then(() => cleanUpUploads(parent));
  const handle = await fs.open(address, 'wx+').catch(async (error) => {
    await leave();
    throw error;
  });
  if (unfinished.set(address, parent).size === 1) process.on('exit', removeUnfinished);
  const discard = async () => {
    // What cannot be removed now is left to a later clean-up.
    await Promise.allSettled([handle.close(), fs.unlink(address)]);
    await leave();
    if (unfinished.delete(address) && unfinished.size === 0) process.off('exit', removeUnfinished);
  };
  return { handle, address, discard };
}

function removeUnfinished(): void {
  for (const [address, parent] of unfinished) {
    attempt(() => unlinkSync(address));
    attempt(() => rmdirSync(parent.at(UPLOADS)));
  }
}

/** Removes a folder's abandoned uploads, and their hidden folder if no other is left. No request fails for this. */
export async function cleanUpUploads(parent: Folder): Promise<void> {
  const uploads = await parent.enter(UPLOADS).catch(() => undefined);
  if (!uploads) return;
  await removeAbandoned(uploads).catch(() => undefined);
  await uploads.close();
  await fs.rmdir(parent.at(UPLOADS)).catch(() => undefined);
}

async function removeAbandoned(uploads: Folder): Promise<void> {
  for await (const { name } of await fs.opendir(uploads.address)) {
    const stats = await uploads.stat(name).catch(ignoring('ENOENT'));
    if (stats && Date.now() - Number(stats.mtimeMs) > ABANDONED_MS) await fs.unlink(uploads.at(name));
  }
}
