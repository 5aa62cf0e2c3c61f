// The guard of free disk space. The last bytes and inodes of the data folder's disk are reserved for the database,
// without which no session could store anything.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import type { ExitStatus } from '../exec/group.ts';
import { Refusal } from '../protocol/errors.ts';
import { attempt, listFolder, readHead } from './best-effort.ts';

export const NEARLY_FULL =
  "the disk is nearly full, and the rest is kept for the server's database (MIDTURN_MIN_FREE_BYTES). Free some space, " +
  'or delete files if it is out of inodes';

/** The default ratio of ext4, which turns each limit on bytes into one on inodes. */
const BYTES_PER_INODE = 2 ** 14;
export const TMPFS = 0x01021994;
/** The entries that one look for new files visits. The launcher serves no other command meanwhile. */
const MAX_VISITED = 5000;

export interface DiskSettings {
  dataDir: string;
  minFreeBytes: number;
}

/** What one writer must leave free on the disk of `dataDir`. */
export interface Reserve {
  dataDir: string;
  bytes: number;
  inodes: number;
  /** Where the writer makes its files. */
  folders: string[];
}

/** A count that the file system does not keep is Infinity: btrfs has none of inodes, and some network ones no size. */
export function freeSpace(file: string): { freeBytes: number; freeInodes: number } {
  const { blocks, bavail, bsize, files, ffree } = fs.statfsSync(file);
  return { freeBytes: blocks > 0 ? bavail * bsize : Infinity, freeInodes: files > 0 ? ffree : Infinity };
}

/** A workspace that is missing is made again in the folder above. */
const deviceOf = (folder: string): number =>
  fs.statSync(folder, { throwIfNoEntry: false })?.dev ?? deviceOf(path.dirname(folder));

/** Returns undefined when the guard is off, or the workdir is on another disk. Too small a disk reserves its half. */
export function reserveFor(workdir: string, settings: DiskSettings, home?: string): Reserve | undefined {
  const { dataDir, minFreeBytes } = settings;
  if (minFreeBytes === 0 || deviceOf(workdir) !== deviceOf(dataDir)) return undefined;
  const { blocks, bsize, files } = fs.statfsSync(dataDir);
  const bytes = minFreeBytes < blocks * bsize ? minFreeBytes : (blocks * bsize) / 2;
  const inodes = Math.min(bytes / BYTES_PER_INODE, 2 ** 14, files / 2);
  return { dataDir, bytes, inodes, folders: home ? [workdir, home] : [workdir] };
}

/** What one writer may still take of the reserve, so that a server whose disk is nearly full stays usable. */
const byteAllowance = (freeBytes: number): number => Math.max(2 ** 16, Math.min(freeBytes / 16, 2 ** 24));
const inodeAllowance = (freeInodes: number): number => byteAllowance(freeInodes * BYTES_PER_INODE) / BYTES_PER_INODE;

const writableBytes = (freeBytes: number, reserve: Reserve): number =>
  Math.max(freeBytes - reserve.bytes, byteAllowance(freeBytes));

/** Returns a function to call before each chunk of one file is written. It refuses a chunk that would take too much. */
export function guardWrites(reserve: Reserve | undefined): (bytes: number) => void {
  let taken = 0;
  return (bytes) => {
    if (!reserve) return;
    const { freeBytes, freeInodes } = freeSpace(reserve.dataDir);
    if (freeBytes - bytes < reserve.bytes) taken += bytes;
    if (taken > byteAllowance(freeBytes) || freeInodes < reserve.inodes) {
      throw new Refusal('unavailable', `The file was not written: ${NEARLY_FULL}.`);
    }
  };
}

/**
 * The last gigabyte can go faster than `guardProcess` polls, so the kernel then limits the size of a command's files.
 * The limit is not always set, since it also refuses a large file that is sparse or already there.
 */
export function fileSizeLimit(reserve: Reserve | undefined) {
  if (!reserve) return undefined;
  const before = freeSpace(reserve.dataDir).freeBytes;
  const limit = writableBytes(before, reserve);
  if (limit >= 2 ** 30) return undefined;
  return {
    command: `ulimit -S -f ${Math.ceil(limit / 1024)} 2>/dev/null; `,
    wasReached: ({ code, signal }: ExitStatus, output: string): boolean =>
      signal === 'SIGXFSZ' ||
      code === 128 + os.constants.signals.SIGXFSZ ||
      // What bash says of a program that the limit killed, and what one says that ignores the signal.
      (/File size limit exceeded|File too large/i.test(output) &&
        freeSpace(reserve.dataDir).freeBytes < before - limit / 2),
  };
}

/**
 * Calls `onExceeded` when a process and its descendants take more of the reserve than their allowance. The disk must be
 * losing space and the process writing: the first may be another's doing, and rewriting a file does only the second.
 * Returns a function that stops the polling.
 */
export function guardProcess(pid: number, reserve: Reserve, onExceeded: () => void): () => void {
  const checks = { bytes: checkBytes(pid, reserve), inodes: checkInodes(reserve) };
  let timer: NodeJS.Timeout | undefined;
  const poll = () => {
    if (!fs.existsSync(reserve.dataDir)) return;
    const { freeBytes, freeInodes } = freeSpace(reserve.dataDir);
    if (checks.bytes(freeBytes) || checks.inodes(freeInodes)) return onExceeded();
    const left = Math.min(writableBytes(freeBytes, reserve), (freeInodes - reserve.inodes) * BYTES_PER_INODE);
    // No disk takes 4 MB in a millisecond for long, so the next poll comes before what is left is gone.
    timer = setTimeout(poll, Math.max(2, Math.min(left / 4e6, 250)));
  };
  poll();
  return () => clearTimeout(timer);
}

function checkBytes(pid: number, reserve: Reserve): (free: number) => boolean {
  /** When the reserve was reached, or space was last freed in it. */
  let start: { free: number; written: number } | undefined;
  // Linux counts apart what goes to a real disk. For one in memory there is only the count of all writes.
  const written = () => bytesWrittenBy(pid, fs.statfsSync(reserve.dataDir).type === TMPFS ? 'wchar' : 'write_bytes');
  return (free) => {
    const allowance = byteAllowance(free);
    if (free >= reserve.bytes) start = undefined;
    else if (!start || free > start.free + allowance) start = { free, written: written() };
    else return start.free - free > allowance && written() - start.written > allowance;
    return false;
  };
}

/** A process's count includes the children that it has waited for. Where there is no /proc, it is 0. */
function bytesWrittenBy(pid: number, counter: string): number {
  const own = Number(new RegExp(`^${counter}: (\\d+)`, 'm').exec(readHead(`/proc/${pid}/io`))?.[1] ?? 0);
  const threads = listFolder(`/proc/${pid}/task`);
  const children = threads.flatMap((thread) => readHead(`${thread}/children`).match(/\d+(?= )/g) ?? []);
  return children.reduce((sum, child) => sum + bytesWrittenBy(Number(child), counter), own);
}

/** Linux does not count the files that a process makes, so the evidence is a change in the writer's own folders. */
function checkInodes(reserve: Reserve): (free: number) => boolean {
  let start: { free: number; time: number } | undefined;
  return (free) => {
    if (free >= reserve.inodes) start = undefined;
    else if (!start || Math.abs(start.free - free) > inodeAllowance(free)) {
      const since = start && free < start.free ? start.time : undefined;
      // The clock that stamps files lags by a tick of the kernel's.
      start = { free, time: Date.now() - 10 };
      return since !== undefined && reserve.folders.some((folder) => hasNewEntries(folder, since));
    }
    return false;
  };
}

/** A tree that is too large to look through counts as changed, since the database matters more than one command. */
export function hasNewEntries(top: string, since: number): boolean {
  const folders = [top];
  let visited = 0;
  for (const folder of folders) {
    if ((attempt(() => fs.lstatSync(folder).ctimeMs) ?? 0) >= since) return true;
    for (const entry of entriesOf(folder)) {
      if (++visited > MAX_VISITED) return true;
      if (entry.isDirectory()) folders.push(path.join(folder, entry.name));
    }
  }
  return false;
}

/** Reads a folder only as far as its entries are taken. */
function* entriesOf(folder: string): Generator<fs.Dirent> {
  const listing = attempt(() => fs.opendirSync(folder));
  const next = () => attempt(() => listing?.readSync());
  try {
    for (let entry = next(); entry; entry = next()) yield entry;
  } finally {
    listing?.closeSync();
  }
}
