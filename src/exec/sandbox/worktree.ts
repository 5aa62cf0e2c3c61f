// A git worktree keeps its history in a repository outside the workdir. That is found here, and mounted.
import fs from 'node:fs';
import path from 'node:path';
import { attempt, readHead } from '../../workspace/best-effort.ts';
import { type Folders, overlapsOwnFolder } from '../../workspace/layout.ts';
import { isStillReal, isWithin } from '../../workspace/paths.ts';
import { bind, type Mount, readOnly, symlink, tmpfs } from './mounts.ts';

/** The parts of a repository that are shown. A bare one may also hold its other worktrees' files. */
const WRITABLE = ['objects', 'refs', 'logs', 'reftable', 'lfs', 'rr-cache'];
const READ_ONLY = ['HEAD', 'index', 'config', 'hooks', 'info', 'shallow', 'worktrees', 'objects/info'];

/** What in a worktree's own git folder could lead git, outside the sandbox, to other hooks or config. */
const REDIRECTS = ['commondir', 'gitdir', 'config.worktree', 'modules'];

const NO_PACKED_REFS = '# pack-refs with: peeled fully-peeled sorted \n';

const repositoryOf = (gitDir: string): string => path.dirname(path.dirname(gitDir));

/**
 * A worktree's own folder in its repository, REPOSITORY/worktrees/NAME. An earlier session may have written the
 * workdir's .git file, so it counts only if a folder outside the workdir points back.
 */
export async function findGitDir(workdir: string, own: Folders): Promise<string | null> {
  const dotGit = path.join(workdir, '.git');
  const gitDir = pathIn(dotGit, 'gitdir: ');
  if (!gitDir || !isStillReal(gitDir) || path.basename(path.dirname(gitDir)) !== 'worktrees') return null;
  const repository = repositoryOf(gitDir);
  if (isWithin(workdir, gitDir) || isInWritablePart(repository)) return null;
  if (overlapsOwnFolder(repository, own)) return null;
  const pointsBack = pathIn(`${gitDir}/gitdir`) === dotGit && pathIn(`${gitDir}/commondir`) === repository;
  return pointsBack && isStillReal(`${repository}/objects`) ? gitDir : null;
}

/** The path in one of git's one-line files. git writes real paths, so no link on it is followed. */
function pathIn(file: string, prefix = ''): string | undefined {
  const line = readHead(file).replace(/[\r\n]+$/, '');
  return line.startsWith(prefix) ? path.resolve(path.dirname(file), line.slice(prefix.length)) : undefined;
}

/** A command could have made up a repository inside what it may write of a real one. */
function isInWritablePart(folder: string): boolean {
  const above = path.dirname(folder);
  const isPart = [...WRITABLE, 'worktrees'].includes(path.basename(folder)) && fs.existsSync(`${above}/HEAD`);
  return isPart || (above !== folder && isInWritablePart(above));
}

/** How many commands are running in each worktree. */
const running = new Map<string, number>();

/**
 * The mounts that let git work. No file's content is read, since `gitDir` was settled when the session was made.
 * The repository's own folder is a read-only stand-in, so that nothing new, such as a `commondir`, can be put there.
 */
export function openRepository(gitDir: string): { mounts: Mount[]; close(): void } | undefined {
  if (!isStillReal(gitDir)) return undefined;
  const repository = repositoryOf(gitDir);
  const packedRefs = `${repository}/packed-refs`;
  // Only what exists can be mounted. To git, each of these is the same as none. Most of them exist already.
  attempt(() => fs.writeFileSync(packedRefs, NO_PACKED_REFS, { flag: 'wx' }));
  attempt(() => fs.writeFileSync(`${gitDir}/config.worktree`, '', { flag: 'wx' }));
  for (const folder of [`${repository}/logs`, `${gitDir}/modules`]) attempt(() => fs.mkdirSync(folder));
  const redirects = REDIRECTS.map((name) => `${gitDir}/${name}`);
  if (![packedRefs, ...redirects].every(isStillReal)) return undefined;

  const present = (names: string[]) => names.map((name) => `${repository}/${name}`).filter(isStillReal);
  // To delete any ref, git makes a lock beside packed-refs. git follows a link, so the lock can be in a scratch folder.
  const scratch = `${packedRefs}.d`;
  running.set(gitDir, (running.get(gitDir) ?? 0) + 1);
  return {
    mounts: [
      { ...tmpfs(repository), sealed: true },
      ...[...present(WRITABLE), gitDir].map(bind),
      ...[...present(READ_ONLY), ...redirects].map((at) => readOnly(at)),
      tmpfs(scratch),
      readOnly(`${scratch}/packed-refs`, packedRefs),
      symlink([packedRefs, `${scratch}/packed-refs`]),
    ],
    close: () => close(gitDir),
  };
}

/** git will not move or remove a worktree that has a `modules` folder. Removing it sooner would undo another's mount. */
function close(gitDir: string): void {
  const left = (running.get(gitDir) ?? 0) - 1;
  if (left > 0) return void running.set(gitDir, left);
  running.delete(gitDir);
  if (isStillReal(gitDir)) attempt(() => fs.rmdirSync(`${gitDir}/modules`));
}
