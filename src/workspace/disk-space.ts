// The last room on the data folder's disk is the database's. Without it, no session could store anything.
import fs from 'node:fs';
import path from 'node:path';
import { Refusal } from '../protocol/errors.ts';

/** The bytes to keep free on the disk that a folder is on. */
export interface Reserve {
  folder: string;
  bytes: number;
}

export interface RoomSettings {
  dataDir: string;
  minFreeBytes: number;
}

export const NEARLY_FULL =
  "the disk is nearly full, and the rest is kept for the server's database (MIDTURN_MIN_FREE_BYTES). Free some space";

export function freeBytes(folder: string): number {
  const { bavail, bsize } = fs.statfsSync(folder);
  return bavail * bsize;
}

/** What one writer may still take of the reserve, so that a server with little room stays usable. */
export const shareOf = (free: number): number => Math.max(2 ** 16, Math.min(free / 16, 2 ** 24));

/** The most that a writer which starts now may write. */
export const roomFor = (free: number, reserve: Reserve): number => Math.max(free - reserve.bytes, shareOf(free));

/** A workspace that is missing is made again in the folder above. */
const diskOf = (folder: string): number =>
  fs.statSync(folder, { throwIfNoEntry: false })?.dev ?? diskOf(path.dirname(folder));

/** What writers in a workdir must leave, if it is on the data folder's disk. Of too small a disk, it is half. */
export function reserveFor(workdir: string, { dataDir, minFreeBytes }: RoomSettings): Reserve | undefined {
  if (minFreeBytes === 0 || diskOf(workdir) !== diskOf(dataDir)) return undefined;
  const { blocks, bsize } = fs.statfsSync(dataDir);
  const size = blocks * bsize;
  // Some network file systems give no size.
  return size > 0 ? { folder: dataDir, bytes: minFreeBytes < size ? minFreeBytes : size / 2 } : undefined;
}

/** Gives a function to call before each piece of one file is written. It refuses the piece that would take too much. */
export function metering(reserve: Reserve | undefined): (bytes: number) => void {
  let taken = 0;
  return (bytes) => {
    if (!reserve) return;
    const free = freeBytes(reserve.folder);
    if (free - bytes < reserve.bytes) taken += bytes;
    if (taken > shareOf(free)) throw new Refusal('unavailable', `The file was not written: ${NEARLY_FULL}.`);
  };
}
