import fs from 'node:fs';
import path from 'node:path';
import { attempt } from '../workspace/best-effort.ts';

/** The folders on PATH. A relative one would mean the workdir, whose content a model chooses. */
export const pathFolders = (): string[] =>
  (process.env.PATH ?? '').split(path.delimiter).filter((folder) => path.isAbsolute(folder));

/** For bash, cat, cp and the like, which run outside the sandbox: no command can have planted these. */
export const SYSTEM_FOLDERS = ['/bin', '/usr/bin', '/run/current-system/sw/bin'];

export const systemProgram = (name: string): string =>
  SYSTEM_FOLDERS.map((folder) => `${folder}/${name}`).find(isProgram) ?? `/bin/${name}`;

export function bashArgv(script: string, args: string[] = []): string[] {
  return [systemProgram('bash'), '--norc', '-c', script, 'bash', ...args];
}

export const isProgram = (file: string): boolean =>
  attempt(() => {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  }) ?? false;
