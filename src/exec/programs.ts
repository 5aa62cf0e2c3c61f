import fs from 'node:fs';
import path from 'node:path';

/** The folders on PATH. A relative one would mean the workdir, whose content a model chooses. */
export const pathFolders = (): string[] =>
  (process.env.PATH ?? '').split(path.delimiter).filter((folder) => path.isAbsolute(folder));

export function findProgram(name: string, folders = pathFolders()): string | undefined {
  return folders.map((folder) => path.join(folder, name)).find(isProgram);
}

/** For bash, cat, cp and the like, which run outside the sandbox: no command can have planted these. */
export const SYSTEM_FOLDERS = ['/bin', '/usr/bin', '/run/current-system/sw/bin'];

export const systemProgram = (name: string): string => findProgram(name, SYSTEM_FOLDERS) ?? path.join('/bin', name);

export function bashArgv(script: string, args: string[] = []): string[] {
  return [systemProgram('bash'), '--norc', '-c', script, 'bash', ...args];
}

export function isProgram(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Nothing, if the folder cannot be listed. */
export function namesIn(folder: string): string[] {
  try {
    return fs.readdirSync(folder);
  } catch {
    return [];
  }
}

/** The start of a file. Nothing, if it cannot be read or is a link. A FIFO is not waited for. */
export function readHead(file: string): string {
  const head = Buffer.allocUnsafe(4096);
  let descriptor: number | undefined;
  try {
    descriptor = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK | fs.constants.O_NOFOLLOW);
    return head.toString('utf8', 0, fs.readSync(descriptor, head));
  } catch {
    return '';
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}
