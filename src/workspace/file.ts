// Reading, writing and removing one file of a workdir.
import { type BigIntStats, constants } from 'node:fs';
import fs, { type FileHandle } from 'node:fs/promises';
import { Refusal } from '../protocol/errors.ts';
import { explain, ignoring, refuseUnlessFile } from './faults.ts';
import { type Folder, type Workdir, walk } from './folder.ts';
import { quote, splitPath } from './paths.ts';
import { cleanUpUploads, type Staged, stage } from './staging.ts';

const { O_RDONLY, O_RDWR, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY } = constants;

export interface OpenFile {
  handle: FileHandle;
  stats: BigIntStats;
}

/** The caller closes the handle. */
export function openFile(workdir: Workdir, path: string, access: 'read' | 'write' = 'read'): Promise<OpenFile> {
  const mode = access === 'read' ? O_RDONLY : O_RDWR;
  return inFolderOf(workdir, path, async (folder, name) => {
    // Merely opening a device can set it going.
    refuseUnlessFile(await folder.stat(name), path);
    // The file may have been swapped since, for a link, or for a FIFO on which `open` would hold a thread for ever.
    const handle = await fs.open(folder.at(name), mode | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    try {
      const stats = await handle.stat({ bigint: true });
      refuseUnlessFile(stats, path);
      return { handle, stats };
    } catch (error) {
      await handle.close();
      throw error;
    }
  });
}

/** Removes a file, a link and not what it leads to, or an empty folder. */
export function removeFile(workdir: Workdir, path: string): Promise<void> {
  return inFolderOf(workdir, path, async (folder, name) => {
    if (!(await folder.stat(name)).isDirectory()) return fs.unlink(folder.at(name));
    const inner = await folder.enter(name).catch(ignoring('EACCES'));
    if (inner) await cleanUpUploads(inner).finally(() => inner.close());
    await fs.rmdir(folder.at(name));
  });
}

interface Upload {
  /** Writes the whole content. */
  fill(handle: FileHandle): Promise<void>;
  /** Throws if the file may no longer be written. */
  confirm(): Promise<unknown>;
  /** Is given the step that puts the file in its place. */
  around?(rename: () => Promise<Written>): Promise<Written>;
}

type Written = { stats: BigIntStats; replaced: boolean };

/** Writes a file whole or not at all. Its folders are made last, so that a failed upload leaves none. */
export async function writeFile(
  workdir: Workdir,
  path: string,
  { fill, confirm, around = (rename) => rename() }: Upload,
): Promise<Written> {
  const { folders, name } = splitPath(path);
  if (workdir.isManaged) await restore(workdir, confirm).catch((error) => Promise.reject(explain(error, path)));
  const { folder, isWhole } = await walk(workdir, folders, (from, next) => from.enter(next).catch(ignoring('ENOENT')));
  let staged: Staged | undefined;
  try {
    // A refusal should not have to wait for a gigabyte.
    if (isWhole) await replaceable(folder, name, path);
    staged = await stage(folder);
    await fill(staged.handle);
    // Without this, a power cut after the rename could leave neither the old content nor the new.
    await staged.handle.sync();
    await confirm();
    return await around(moveIntoPlace.bind(null, staged, workdir, path));
  } catch (error) {
    throw explain(error, path);
  } finally {
    await staged?.discard();
    await folder.close();
  }
}

/** Makes a managed workspace that is missing, unless that is because its session has just been deleted. */
async function restore({ path }: Workdir, confirm: Upload['confirm']): Promise<void> {
  if (!(await fs.mkdir(path, { recursive: true }))) return;
  await confirm().catch(async (error) => {
    await fs.rmdir(path).catch(ignoring('ENOENT', 'ENOTEMPTY'));
    throw error;
  });
}

/** The path is walked anew, because its folders may have been moved while the content came. */
async function moveIntoPlace({ handle, address }: Staged, workdir: Workdir, path: string): Promise<Written> {
  const { folders, name } = splitPath(path);
  const removed = () => new Refusal('file_conflict', `A command removed the upload of ${quote(path)}. Send it again.`);
  if ((await handle.stat()).nlink === 0) throw removed();
  const { folder } = await walk(workdir, folders, (from, next) => from.make(next));
  try {
    const old = await replaceable(folder, name, path);
    if (old) {
      // A user who may not give a file away may still give it any group that they are in.
      await handle
        .chown(Number(old.uid), Number(old.gid))
        .catch(() => handle.chown(-1, Number(old.gid)))
        .catch(ignoring('EPERM', 'EINVAL', 'ENOTSUP'));
      // Without setuid and setgid, which were granted to other content.
      await handle.chmod(Number(old.mode) & 0o777).catch(ignoring('EPERM', 'ENOTSUP'));
    }
    await fs.rename(address, folder.at(name));
    return { stats: await handle.stat({ bigint: true }), replaced: old !== undefined };
  } finally {
    await folder.close();
  }
}

/** The file that an upload would replace, if there is one. Nothing but a file is replaced. */
async function replaceable(folder: Folder, name: string, path: string): Promise<BigIntStats | undefined> {
  const stats = await folder.stat(name).catch(ignoring('ENOENT'));
  if (stats) refuseUnlessFile(stats, path);
  return stats;
}

async function inFolderOf<T>(workdir: Workdir, path: string, act: (folder: Folder, name: string) => Promise<T>) {
  const { folders, name } = splitPath(path);
  const { folder } = await walk(workdir, folders);
  try {
    return await act(folder, name);
  } catch (error) {
    throw explain(error, path);
  } finally {
    await folder.close();
  }
}
