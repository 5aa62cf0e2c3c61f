// The git repository at the top of a caller's workdir. Its hooks and config are code that the caller's git will run, so
// no tool may change them, unless a command made the repository.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { Refusal } from '../protocol/errors.ts';
import { attempt, readHead } from './best-effort.ts';
import { type Folders, isInOwnFolder } from './layout.ts';
import { isWithin, quote } from './paths.ts';

/** The entries of .git that hold hooks or config, or lead git to others. */
export const GUARDED = ['hooks', 'config', 'config.worktree', 'commondir', 'modules', 'worktrees'];

/**
 * The record of a repository that a command made. It is the workdir's and not a session's: a command with no guard could
 * swap .git for a link while another's guard is being mounted on it.
 */
const recordOf = (workdir: string, { dataDir, workspacesDir }: Folders): string =>
  path.join(workspacesDir ?? dataDir, 'repositories', createHash('sha256').update(workdir).digest('hex'));

/** A command can close the workdir to the server for a moment, which must not make .git seem missing. */
const UNREADABLE = 'unreadable';

/** Tells a .git from one that takes its place later, which may get the same inode. Returns undefined if there is none. */
function identityOf(workdir: string): string | undefined {
  try {
    const stats = fs.lstatSync(`${workdir}/.git`, { bigint: true, throwIfNoEntry: false });
    return stats && `${stats.ino} ${stats.birthtimeNs}`;
  } catch {
    return UNREADABLE;
  }
}

/** The running commands that began with no repository of the caller's, and so may be making one. */
const unguarded = new Set<{ workdir: string }>();

export function hasCallersRepository(workdir: string, own: Folders): boolean {
  if (isInOwnFolder(workdir, own) || [...unguarded].some((command) => command.workdir === workdir)) return false;
  const identity = identityOf(workdir);
  return identity !== undefined && identity !== readHead(recordOf(workdir, own));
}

/** Call it before a command, and what it returns after. A repository that could not be recorded is guarded. */
export function trackRepository(workdir: string, own: Folders): (() => void) | undefined {
  if (isInOwnFolder(workdir, own) || hasCallersRepository(workdir, own)) return undefined;
  const command = { workdir };
  unguarded.add(command);
  return () => {
    unguarded.delete(command);
    const [record, identity] = [recordOf(workdir, own), identityOf(workdir)];
    if (!identity || identity === UNREADABLE || identity === readHead(record)) return;
    attempt(() => {
      fs.mkdirSync(path.dirname(record), { recursive: true });
      fs.writeFileSync(record, identity);
    });
  };
}

/** A caller who gives a workdir to a new session hands over what is in it, whoever made that. */
export const adoptRepository = (workdir: string, own: Folders): void =>
  fs.rmSync(recordOf(workdir, own), { force: true });

/** Some file systems take these spellings for one name. */
const folded = (file: string): string =>
  file
    .normalize('NFKC')
    .replace(/\p{Cf}/gu, '')
    .toLowerCase();

/** Throws if a file may not be written or removed. `name` is its path from the workdir, with no link on the way. */
export function refuseIfGuarded(workdir: string, name: string, own: Folders): void {
  if (isInOwnFolder(workdir, own)) return;
  const [dotGit, file] = [path.join(workdir, '.git'), folded(path.join(workdir, name))];
  const refuse = (why: string) => new Refusal('file_conflict', `${quote(name)} ${why}.`);
  // What was made here, and not by a command, would pass for the caller's from then on.
  if (isWithin(folded(dotGit), file) && !identityOf(workdir)) throw refuse('would make .git. Run `git init` for that');
  if (!hasCallersRepository(workdir, own)) return;
  const real = attempt(() => fs.realpathSync.native(dotGit)) ?? dotGit;
  if (file === folded(dotGit) || GUARDED.some((entry) => isWithin(folded(`${real}/${entry}`), file))) {
    throw refuse("is read-only, since it decides what git runs in the user's repository. The user has to change it");
  }
}
