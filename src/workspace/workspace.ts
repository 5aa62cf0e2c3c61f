import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Target } from '../checkpoints/messages.ts';
import { launch } from '../exec/launcher/launch.ts';
import { bashArgv, SYSTEM_FOLDERS } from '../exec/programs.ts';
import { rootIdOf } from '../ids.ts';
import { Refusal } from '../protocol/errors.ts';
import { messageOf } from '../protocol/text.ts';
import { HeadAndTail } from '../tools/budget.ts';
import type { Place } from '../tools/tool.ts';
import { type DiskSettings, NEARLY_FULL, type Reserve, reserveFor } from './disk-space.ts';
import { ignoring } from './faults.ts';
import { type Folders, homesIn, overlapsOwnFolder, workspacesIn } from './layout.ts';
import { isStillReal, isWithin, UPLOADS } from './paths.ts';

/** Any complaint of cp's is a failure, save that a running command has removed a file, or about a socket. */
const COPY = `
cp -a "$1/." "$2" 2>&1 | grep -v -e 'No such file or directory$' -e 'is a socket (not copied)'
status=("\${PIPESTATUS[@]}")
((status[0] <= 1 && status[1] == 1)) || exit 1
find "$2" \\( -name "$3" -o ! -type f ! -type d ! -type l \\) -prune -print0 | while IFS= read -r -d '' file; do
  folder=\${file%/*}
  if [[ -w $folder ]]; then rm -rf "$file"; else chmod u+w "$folder" && rm -rf "$file" && chmod u-w "$folder"; fi
done`;

/**
 * Some tools leave read-only folders behind, as Go does with its module cache. Files keep their mode, since one may be
 * a hard link to another's. Further tries outlast a command that has been killed and is not quite dead.
 */
const REMOVE = `
for pause in 0 0.1 0.2 0.4 0.8; do
  rm -rf "$1" 2>/dev/null && exit
  sleep $pause
  find "$1" -type d ! -perm -700 -exec chmod u+rwx {} \\; 2>/dev/null
done
rm -rf "$1"`;

/** `workdir` is null if the server made one for the session. A child has its root's folders. */
type Session = { id: string; workdir: string | null };

export const workdirOf = ({ id, workdir }: Session, own: Folders): string =>
  workdir ?? path.join(workspacesIn(own), rootIdOf(id));

export const checkpointTarget = (session: Session, own: Folders): Target => ({
  session: rootIdOf(session.id),
  workdir: workdirOf(session, own),
  isManaged: session.workdir === null,
});

/** What a sandboxed command has as its home folder, which is made when first needed. */
export const homeOf = ({ id }: Session, own: Folders): string => path.join(homesIn(own), rootIdOf(id));

/** Checks a caller's workdir and returns its real path. Tools must not reach the data folder through it. */
export async function admitWorkdir(given: string, own: Folders): Promise<string> {
  const refuse = (why: string) => new Refusal('invalid_request', `workdir: ${JSON.stringify(given)} ${why}.`);
  if (!path.isAbsolute(given)) throw refuse('is not an absolute path');
  const real = await fs.realpath(given).catch(() => undefined);
  if (!real || !(await fs.stat(real)).isDirectory()) throw refuse('is not an existing folder');
  if (overlapsOwnFolder(real, own)) throw refuse("is inside or around the server's data folder or its workspaces");
  return real;
}

/** A workdir is stored as a real path. Another session that can write around it could swap it for a symlink. */
export function checkWorkdir(workdir: string): void {
  if (!isStillReal(workdir)) throw new Error(`The workdir ${workdir} has been removed, or replaced by a symlink.`);
}

/** Follows every link, and refuses a path that ends outside the workdir. The file need not exist. */
export async function resolveInWorkdir({ workdir, formerWorkdirs }: Place, named: string): Promise<string> {
  checkWorkdir(workdir);
  const former = formerWorkdirs?.find((folder) => isWithin(folder, named));
  const given = former ? workdir + named.slice(former.length) : named;
  const { resolvePath } = await import('@anthropic-ai/sdk/tools/agent-toolset/node');
  return resolvePath({ workdir }, given).catch((error) => {
    throw new Error(messageOf(error).replace(/^resolvePath: /, ''));
  });
}

/** Links are copied as links, so that nothing outside is read. Pipes, sockets and unfinished uploads are left out. */
export async function copyWorkspace(from: string, to: string, disk?: DiskSettings): Promise<void> {
  // A restored backup has sessions and no workspaces.
  if (!existsSync(from)) return;
  await fs.mkdir(to, { recursive: true });
  if ((await fs.readdir(from)).length > 0) await runScript(COPY, [from, to, UPLOADS], disk && reserveFor(to, disk));
}

/** Removes the folders that the server made for a session. A caller's folder is never touched. */
export async function removeWorkspace(session: Session, own: Folders): Promise<void> {
  const folders = [homeOf(session, own), ...(session.workdir === null ? [workdirOf(session, own)] : [])];
  await Promise.all(folders.map(removeFolder));
}

async function removeFolder(folder: string): Promise<void> {
  // Most folders are empty, or were never made.
  await fs
    .rmdir(folder)
    .catch(ignoring('ENOENT'))
    .catch(() => runScript(REMOVE, [folder]))
    // The launcher may have died under the first run, and the second starts another.
    .catch(() => runScript(REMOVE, [folder]));
}

/** The system's own programs go through many files far faster than Node, and leave the server alone meanwhile. */
async function runScript(script: string, args: string[], reserve?: Reserve): Promise<void> {
  const said = new HeadAndTail(1000);
  const argv = bashArgv(script, args);
  const env = { PATH: SYSTEM_FOLDERS.join(':') };
  const { code, signal, stopped } = await launch(
    { argv, cwd: '/', env, reserve },
    { output: (text) => said.add(text) },
  );
  if (stopped === 'diskFull') throw new Error(NEARLY_FULL);
  if (code !== 0) throw new Error(said.text.trim() || `The files of ${args[0]} were left: ${signal ?? code}`);
}
