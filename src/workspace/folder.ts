// A command can swap any folder for a link between a check of a path and its use. So no path is checked and then used:
// each folder is opened without following a link, and the next name is looked up in that open folder.
import { type BigIntStats, constants, existsSync } from 'node:fs';
import fs, { type FileHandle } from 'node:fs/promises';
import { Refusal } from '../protocol/errors.ts';
import { explain, ignoring } from './faults.ts';

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW } = constants;

/** Node has no `openat`. On Linux, a path through /proc/self/fd does the same. Elsewhere the plain path has to do. */
export const HAS_PROC = process.platform === 'linux' && existsSync('/proc/self/fd');

export interface Workdir {
  /** A real path. */
  path: string;
  /** The server made the workdir, which is missing after a backup is restored, and then counts as empty. */
  isManaged: boolean;
}

/** A folder that is held open. */
export class Folder {
  readonly #handle: FileHandle;
  readonly #path: string;

  private constructor(handle: FileHandle, path: string) {
    this.#handle = handle;
    this.#path = path;
  }

  /** Returns undefined for a managed workdir that is missing. */
  static async open({ path, isManaged }: Workdir): Promise<Folder | undefined> {
    const handle = await fs.open(path, O_RDONLY | O_DIRECTORY).catch(ignoring('ENOENT', 'ENOTDIR', 'ELOOP'));
    if (!handle && isManaged) return undefined;
    const folder = handle && new Folder(handle, path);
    // Another session that can write around the workdir could have swapped it, or a folder above it, for a link.
    const real = folder && (await (HAS_PROC ? fs.readlink(folder.address) : fs.realpath(path)).catch(() => undefined));
    if (real === path) return folder;
    await folder?.close();
    throw new Refusal('file_conflict', "The session's workdir has been removed, or replaced by a link.");
  }

  /** What to give `fs` for this folder. The address is good until `close`, so await whatever uses it. */
  get address(): string {
    return HAS_PROC ? `/proc/self/fd/${this.#handle.fd}` : this.#path;
  }

  /** What to give `fs` for an entry, in a call that does not follow a link at the end of its path. */
  at(name: string): string {
    return `${this.address}/${name}`;
  }

  stat(name: string): Promise<BigIntStats> {
    return fs.lstat(this.at(name), { bigint: true });
  }

  async enter(name: string): Promise<Folder> {
    return new Folder(await fs.open(this.at(name), O_RDONLY | O_DIRECTORY | O_NOFOLLOW), `${this.#path}/${name}`);
  }

  async make(name: string, mode?: number): Promise<Folder> {
    await fs.mkdir(this.at(name), mode).catch(ignoring('EEXIST'));
    return this.enter(name);
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}

/** Opens the folder at the end of `names`. A `step` that returns nothing ends the walk early, at the folder before. */
export async function walk(
  workdir: Workdir,
  names: string[],
  step = (folder: Folder, name: string): Promise<Folder | undefined> => folder.enter(name),
): Promise<{ folder: Folder; isWhole: boolean }> {
  const top = await Folder.open(workdir);
  if (!top) throw explain({ code: 'ENOENT' }, names[0] ?? '.');
  let folder = top;
  for (const [index, name] of names.entries()) {
    const next = await step(folder, name).catch(async (error) => {
      await folder.close();
      throw explain(error, names.slice(0, index + 1).join('/'));
    });
    if (!next) return { folder, isWhole: false };
    await folder.close();
    folder = next;
  }
  return { folder, isWhole: true };
}
