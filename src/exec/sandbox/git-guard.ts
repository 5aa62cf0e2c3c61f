// The mounts that keep a command from the hooks and config of a caller's repository. A mount point can be neither
// moved nor removed, and the rest of .git stays writable, since git replaces HEAD and the index by renaming.
import fs from 'node:fs';
import { attempt, listFolder, readHead } from '../../workspace/best-effort.ts';
import { isStillReal, isWithin } from '../../workspace/paths.ts';
import { GUARDED } from '../../workspace/repository.ts';
import { bind, type Mount, type OpenMounts, readOnly } from './mounts.ts';
import { holdPlaceholders } from './placeholders.ts';
import { pathIn } from './worktree.ts';

/** git would fail to start a branch from a remote's, since it cannot write the upstream into the config. */
const NO_TRACKING = ['--setenv', 'GIT_CONFIG_PARAMETERS', "'branch.autosetupmerge=false'"];

/**
 * Links that were left as they are, since none can be mounted on. A command may since have put a folder there, to swap
 * it for a link while bubblewrap mounts it, so these paths are never mounted.
 */
const links = new Set<string>();

export function guardRepository(workdir: string): OpenMounts {
  const dotGit = `${workdir}/.git`;
  const hooks = `${dotGit}/hooks`;
  const stats = fs.lstatSync(dotGit);
  if (stats.isSymbolicLink()) links.add(dotGit);
  if (links.has(dotGit)) return { mounts: [] };
  const untracked = { at: dotGit, options: NO_TRACKING };
  const whole = [readOnly(dotGit), untracked];
  // git ignores core.worktree once there is a commondir, and the user's git would then take other files for the tree.
  if (!stats.isDirectory() || /^\s*worktree\s*=/im.test(readHead(`${dotGit}/config`))) {
    return { mounts: whole };
  }
  // Hooks that are kept in the tree can be changed there anyway.
  const target = attempt(() => fs.realpathSync.native(hooks));
  if (target && isWithin(workdir, target) && !isWithin(dotGit, target)) links.add(hooks);

  const entries = GUARDED.map((name) => `${dotGit}/${name}`).filter((at) => !links.has(at));
  const close = holdPlaceholders(entries);
  if (!entries.every(isStillReal)) return { mounts: whole, close };
  return { mounts: [bind(dotGit), untracked, ...entries.map((at) => readOnly(at)), ...innerWorktrees(workdir)], close };
}

/** A worktree inside the workdir stays usable. Like any nested repository, it is open through its own .git. */
const innerWorktrees = (workdir: string): Mount[] =>
  listFolder(`${workdir}/.git/worktrees`)
    .filter((gitDir) => isStillReal(gitDir) && isWithin(workdir, pathIn(`${gitDir}/gitdir`) ?? '/'))
    .map(bind);
