// A git worktree keeps its history in a repository outside the workdir. That is found here, and mounted.
import fs from 'node:fs';
import path from 'node:path';
import { attempt, readHead } from '../../workspace/best-effort.ts';
import { type Folders, overlapsOwnFolder } from '../../workspace/layout.ts';
import { isStillReal, isWithin } from '../../workspace/paths.ts';
import { bind, cover, type Mount, type OpenMounts, readOnly, symlink, tmpfs } from './mounts.ts';
import { holdPlaceholders, isPlaceholder } from './placeholders.ts';

/** The parts of a repository that are shown. A bare one may also hold its other worktrees' files. */
const WRITABLE = ['objects', 'refs', 'logs', 'reftable', 'lfs', 'rr-cache'];
const READ_ONLY = ['hooks', 'info', 'worktrees', 'objects/info'];

/**
 * The files that are shown, read-only. git replaces each by a rename, after which a mount of the file would go on showing
 * the old one. With an old packed-refs, a branch seems not to exist, and its next commit has no parent.
 */
const REPLACED = ['HEAD', 'index', 'config', 'shallow', 'packed-refs'];

/** git's short-lived files. One that went before it was covered would fail the command, and they hold nothing private. */
const TRANSIENT = /\.(lock|new|pid)$|_(HEAD|MSG|MODE|MERGE)$/;

/** git follows this many links from a file, and makes the file's lock and its replacement beside the last. */
const LINKS_FOLLOWED = 5;

/** What in a worktree's own git folder could lead git, outside the sandbox, to other hooks or config. */
const REDIRECTS = ['commondir', 'gitdir', 'config.worktree', 'modules'];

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
export function pathIn(file: string, prefix = ''): string | undefined {
  const line = readHead(file).replace(/[\r\n]+$/, '');
  return line.startsWith(prefix) ? path.resolve(path.dirname(file), line.slice(prefix.length)) : undefined;
}

/** A command could have made up a repository inside what it may write of a real one. */
function isInWritablePart(folder: string): boolean {
  const above = path.dirname(folder);
  const isPart = [...WRITABLE, 'worktrees'].includes(path.basename(folder)) && fs.existsSync(`${above}/HEAD`);
  return isPart || (above !== folder && isInWritablePart(above));
}

/**
 * The mounts that let git work. No file's content is read, since `gitDir` was settled when the session was made.
 * The repository's own folder is a read-only stand-in, so that nothing new, such as a `commondir`, can be put there.
 */
export function openRepository(gitDir: string): OpenMounts | undefined {
  if (!isStillReal(gitDir)) return undefined;
  const repository = repositoryOf(gitDir);
  attempt(() => fs.mkdirSync(`${repository}/logs`));
  const close = holdPlaceholders([`${gitDir}/config.worktree`, `${gitDir}/modules`]);
  const redirects = REDIRECTS.map((name) => `${gitDir}/${name}`);
  if (!redirects.every(isStillReal)) return { mounts: [], close };

  const present = (names: string[]) =>
    names.map((name) => `${repository}/${name}`).filter((at) => isStillReal(at) && !isPlaceholder(at));
  return {
    mounts: [
      { ...tmpfs(repository), sealed: true },
      ...[...present(WRITABLE), gitDir].map(bind),
      ...[...present(READ_ONLY), ...redirects].map((at) => readOnly(at)),
      ...replacedFiles(repository),
    ],
    close,
  };
}

/** Links each of the files into a read-only mount of the real folder, in which all that is not shown anyway is covered. */
function replacedFiles(repository: string): Mount[] {
  const live = `${repository}/.live`;
  const shown = [...WRITABLE, ...READ_ONLY, ...REPLACED];
  const isPrivate = (entry: fs.Dirent) =>
    !shown.includes(entry.name) && (entry.isDirectory() || (entry.isFile() && !TRANSIENT.test(entry.name)));
  // The placeholders of a command in the main checkout may be gone before they are covered.
  const others = fs
    .readdirSync(repository, { withFileTypes: true })
    .filter((entry) => isPrivate(entry) && !isPlaceholder(`${repository}/${entry.name}`));
  // git takes a HEAD that is a link only if its target starts with refs/.
  const links = REPLACED.filter((name) => name !== 'packed-refs').map((name) =>
    symlink([`${repository}/${name}`, `refs/../.live/${name}`]),
  );
  return [
    readOnly(live, repository),
    ...others.map((entry) => cover(`${live}/${entry.name}`, entry.isDirectory())),
    ...links,
    ...lockable(`${repository}/packed-refs`, `${repository}/.scratch`, `${live}/packed-refs`),
  ];
}

/**
 * To delete any ref, git locks packed-refs, so the way to it leads through a scratch folder that can take the lock. The
 * replacement's name is taken there. Otherwise git would pack the refs into the scratch folder, and delete the real ones.
 */
function lockable(file: string, scratch: string, target: string): Mount[] {
  const way = [file, ...Array.from({ length: LINKS_FOLLOWED }, (_, i) => `${scratch}/${i + 1}`)];
  return [
    tmpfs(scratch),
    ...way.map((at, i) => symlink([at, way[i + 1] ?? target])),
    tmpfs(`${scratch}/${LINKS_FOLLOWED}.new`),
  ];
}
