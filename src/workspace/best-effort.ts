// Synchronous access to files that may be missing, changing or closed to the server, where a failure is no error.
import fs from 'node:fs';

const { O_RDONLY, O_NONBLOCK, O_NOFOLLOW } = fs.constants;

/** Returns undefined when `act` throws. */
export function attempt<T>(act: () => T): T | undefined {
  try {
    return act();
  } catch {
    return undefined;
  }
}

/** The paths of a folder's entries. */
export const listFolder = (folder: string): string[] =>
  (attempt(() => fs.readdirSync(folder)) ?? []).map((name) => `${folder}/${name}`);

/** The start of a file, or '' for a link. A FIFO is not waited for. */
export function readHead(file: string): string {
  const descriptor = attempt(() => fs.openSync(file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW));
  if (descriptor === undefined) return '';
  const head = Buffer.allocUnsafe(4096);
  const length = attempt(() => fs.readSync(descriptor, head)) ?? 0;
  fs.closeSync(descriptor);
  return head.toString('utf8', 0, length);
}
