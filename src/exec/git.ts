// What git does in a command where nobody has configured it. A file in the data folder stands in for git's system
// config, which ranks lowest, so that every setting of the user's or the agent's wins.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { attempt } from '../workspace/best-effort.ts';
import { isProgram, pathFolders, systemProgram } from './programs.ts';

/** Maintenance would go on in the background, and be stopped half way when the command ends. */
const DEFAULTS = [
  '[user] name = Midturn',
  '[user] email = midturn@localhost',
  '[maintenance] auto = false',
  '[gc] auto = 0',
];

export const gitDefaultsIn = (dataDir: string): string => path.join(dataDir, 'gitconfig');

/** Returns a function that gives the file's path, and writes the file at its first call. */
export function gitDefaults(dataDir: string): () => Promise<string> {
  let written: Promise<string> | undefined;
  return () => {
    written ??= writeDefaults(gitDefaultsIn(dataDir));
    return written;
  };
}

/** If the disk is full, commands get the file of the last start. */
async function writeDefaults(file: string): Promise<string> {
  // On macOS, the system's git may only open a dialog that offers to install it. There is no sandbox there either.
  const identity = process.platform === 'linux' ? await identityOfUser() : [];
  const lines = [...DEFAULTS, `[include] path = ${JSON.stringify(systemConfig())}`, ...identity];
  attempt(() => {
    fs.writeFileSync(`${file}.new`, `${lines.join('\n')}\n`);
    fs.renameSync(`${file}.new`, file);
  });
  return file;
}

/** The real system config. A git with a prefix of its own, such as Homebrew's, keeps it under that prefix. */
function systemConfig(): string {
  const bin = pathFolders().find((folder) => isProgram(`${folder}/git`)) ?? '/bin';
  const own = path.resolve(bin, '../etc/gitconfig');
  return process.env.GIT_CONFIG_SYSTEM || (fs.existsSync(own) ? own : '/etc/gitconfig');
}

/** The sandbox hides the OS user's global config, which may hold secrets. Only the name and address are taken from it. */
async function identityOfUser(): Promise<string[]> {
  const { HOME, XDG_CONFIG_HOME } = process.env;
  const args = ['config', '--get-regexp', '^user\\.(name|email)$'];
  const options = { cwd: '/', env: { HOME, XDG_CONFIG_HOME, GIT_CONFIG_NOSYSTEM: '1' }, timeout: 5000 };
  // git fails when it finds neither.
  const { stdout } = await promisify(execFile)(systemProgram('git'), args, options).catch(() => ({ stdout: '' }));
  const settings = [...stdout.matchAll(/^user\.(name|email) (\P{Cc}+)$/gmu)];
  return settings.map(([, key, value]) => `[user] ${key} = ${JSON.stringify(value)}`);
}
