// The folders that sessions have been able to write. What they left there outlasts both the session and the server.
import fs from 'node:fs';
import path from 'node:path';

/** One JSON string a line. */
const recordIn = (dataDir: string): string => path.join(dataDir, 'workdirs');

const recorded = (dataDir: string): Set<string> =>
  new Set(fs.existsSync(recordIn(dataDir)) ? fs.readFileSync(recordIn(dataDir), 'utf8').split('\n') : []);

export function recordWorkdir(workdir: string, dataDir: string): void {
  const line = JSON.stringify(workdir);
  // The line end comes first, so that a line cut short by a crash does not spoil the next.
  if (!recorded(dataDir).has(line)) fs.appendFileSync(recordIn(dataDir), `\n${line}`, { mode: 0o600, flush: true });
}

export type IsWritable = (file: string) => boolean;

/** Tells whether a file is in the data folder, or in one that has ever been a workdir. */
export function readWorkdirs(dataDir: string): IsWritable {
  const lines = recorded(dataDir).add(JSON.stringify(dataDir));
  const isWritable: IsWritable = (file) =>
    lines.has(JSON.stringify(file)) || (file !== '/' && isWritable(path.dirname(file)));
  return isWritable;
}
