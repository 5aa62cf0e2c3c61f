import fs from 'node:fs';
import path from 'node:path';

/** The folders on PATH. A relative one would mean the workdir, whose content a model chooses. */
export const pathFolders = (): string[] =>
  (process.env.PATH ?? '').split(path.delimiter).filter((folder) => path.isAbsolute(folder));

export function findProgram(name: string, folders = pathFolders()): string | undefined {
  return folders.map((folder) => path.join(folder, name)).find(isProgram);
}

/** For bash and cat, which start each command from outside the sandbox: no command can have planted these. */
export const systemProgram = (name: string): string =>
  findProgram(name, ['/bin', '/usr/bin', '/run/current-system/sw/bin']) ?? path.join('/bin', name);

function isProgram(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}
