// The folders that sessions have been able to write. What a session left there outlasts both the session and the server.
import fs from 'node:fs';
import path from 'node:path';
import { type Folders, ownFolders } from '../../workspace/layout.ts';

/** The record of workdirs has one JSON string a line. */
const recordIn = (folder: string): string => path.join(folder, 'workdirs');

const linesOf = (file: string): string[] => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\n') : []);

export const recordOf = ({ dataDir, workspacesDir }: Folders): string => recordIn(workspacesDir ?? dataDir);

export function recordWorkdir(workdir: string, own: Folders): void {
  const [file, line] = [recordOf(own), JSON.stringify(workdir)];
  // The line end comes first, so that a line cut short by a crash does not spoil the next.
  if (!linesOf(file).includes(line)) fs.appendFileSync(file, `\n${line}`, { mode: 0o600, flush: true });
}

export type IsWritable = (file: string) => boolean;

/** Tells whether a file is in one of the server's folders, or in one that has ever been a workdir. */
export function readWorkdirs(own: Folders): IsWritable {
  const lines = new Set(ownFolders(own).flatMap((folder) => [JSON.stringify(folder), ...linesOf(recordIn(folder))]));
  const isWritable: IsWritable = (file) =>
    lines.has(JSON.stringify(file)) || (file !== '/' && isWritable(path.dirname(file)));
  return isWritable;
}
