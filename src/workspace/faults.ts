// The file system's errors as refusals. Their own messages quote the server's paths, so they are never passed on.
import type { BigIntStats } from 'node:fs';
import { type ErrorCode, Refusal } from '../protocol/errors.ts';
import { isObject } from '../protocol/text.ts';
import { quote } from './paths.ts';

const FAULTS: Record<string, [ErrorCode, string]> = {
  ENOENT: ['not_found', 'does not exist in the workdir. Check the path'],
  ESTALE: ['not_found', 'was removed meanwhile'],
  ENOTDIR: ['file_conflict', 'is not a folder. If it is a link, give the path that it leads to'],
  ELOOP: ['file_conflict', 'is a link, and links are never followed. Give the path that it leads to'],
  EISDIR: ['file_conflict', 'is a folder, not a file'],
  ENXIO: ['file_conflict', 'is a pipe, a socket or a device, not a file'],
  ENOTEMPTY: ['file_conflict', 'is a folder that holds files, or an unfinished upload. Empty it first'],
  EACCES: ['file_conflict', "is closed to the server's OS user. Change its permissions, or its folder's"],
  EPERM: ['file_conflict', "may not be changed by the server's OS user"],
  EROFS: ['file_conflict', 'is on a read-only file system'],
  EBUSY: ['file_conflict', 'is in use as a mount point'],
  EAGAIN: ['file_conflict', 'is locked by another process. Try again'],
  EILSEQ: ['invalid_request', 'has a name that this file system does not take'],
  ENAMETOOLONG: ['invalid_request', 'is too long a path for this file system'],
  EFBIG: ['too_large', 'is larger than this file system allows'],
  ENOSPC: ['unavailable', 'could not be written, because the disk is full. Free some space'],
  EDQUOT: ['unavailable', 'could not be written, because the disk quota is used up. Free some space'],
};

const codeOf = (error: unknown): string => (isObject(error) ? String(error.code) : '');

/** The refusal for an error about a path. An unexpected error is returned as it is. */
export function explain(error: unknown, path: string): unknown {
  const fault = FAULTS[codeOf(error)];
  return fault ? new Refusal(fault[0], `${quote(path)} ${fault[1]}.`) : error;
}

/** For `catch`: returns undefined for an error with one of these codes, and throws any other. */
export const ignoring =
  (...codes: string[]) =>
  (error: unknown): undefined => {
    if (!codes.includes(codeOf(error))) throw error;
  };

export function refuseUnlessFile(stats: BigIntStats, path: string): void {
  if (stats.isFile()) return;
  throw explain({ code: stats.isDirectory() ? 'EISDIR' : stats.isSymbolicLink() ? 'ELOOP' : 'ENXIO' }, path);
}
