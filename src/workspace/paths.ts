import fs from 'node:fs';
import { Refusal } from '../protocol/errors.ts';
import { attempt } from './best-effort.ts';

/** The folder that holds unfinished uploads, beside the place that they are going to. No route shows it. */
export const UPLOADS = '.midturn-uploads';

const MAX_NAME_BYTES = 255;
export const MAX_PATH_BYTES = 4096;

export const isWithin = (folder: string, file: string): boolean =>
  file === folder || file.startsWith(folder === '/' ? folder : `${folder}/`);

/** Returns false when the file is gone, or a symlink has come onto its path. */
export const isStillReal = (file: string): boolean => attempt(() => fs.realpathSync.native(file)) === file;

export const quote = (path: string): string => JSON.stringify(path.length > 200 ? `${path.slice(0, 200)}…` : path);

/** The names in a path from the workdir. Each one names an entry of the folder before it, and nothing else. */
export function namesIn(path: string): string[] {
  const names = path.split('/');
  const fault = faultOf(path, names);
  if (fault) throw new Refusal('invalid_request', `The path ${quote(path)} ${fault}.`);
  return names;
}

/** The folders on the way to a file, and its own name. */
export function splitPath(path: string): { folders: string[]; name: string } {
  return { folders: namesIn(path).slice(0, -1), name: path.slice(path.lastIndexOf('/') + 1) };
}

function faultOf(path: string, names: string[]): string | undefined {
  if (path.startsWith('/')) return 'is absolute. Give it from the workdir';
  if (path.includes('\0')) return 'holds a NUL, which no name can';
  if (names.includes('')) return 'has an empty name. Remove the extra "/"';
  if (names.includes('.') || names.includes('..'))
    return 'has "." or ".." in it. Give it from the workdir, without them';
  if (names.includes(UPLOADS)) return `has the name ${UPLOADS}, which the server keeps for unfinished uploads`;
  if (Buffer.byteLength(path) > MAX_PATH_BYTES) return `is longer than ${MAX_PATH_BYTES} bytes`;
  if (names.some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES))
    return `has a name longer than ${MAX_NAME_BYTES} bytes`;
  return undefined;
}
