import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { messageOf } from '../../protocol/text.ts';
import { Slots } from '../../slots.ts';
import type { Place } from '../../tools/tool.ts';
import { attempt } from '../../workspace/best-effort.ts';
import { type Folders, isInOwnFolder, ownFolders } from '../../workspace/layout.ts';
import { isStillReal, isWithin } from '../../workspace/paths.ts';
import { hasCallersRepository } from '../../workspace/repository.ts';
import { gitDefaultsIn } from '../git.ts';
import { Networks } from '../network/networks.ts';
import { bashArgv, isProgram, pathFolders } from '../programs.ts';
import { explainAbsence, explainRefusal } from './failure.ts';
import { guardRepository } from './git-guard.ts';
import { privateHome } from './home.ts';
import { underInit } from './init.ts';
import { bind, cover, isWritableTmpfs, type Mount, optionsOf, readOnly, symlink, tmpfs } from './mounts.ts';
import { findView, isCovered, type View, withInstallations } from './view.ts';
import { locate, privatePaths, wayTo } from './visible.ts';
import { readWorkdirs, recordOf, recordWorkdir } from './workdirs.ts';
import { openRepository } from './worktree.ts';

export interface Sandbox {
  readonly networks: Networks;
  /** Looks for the machine's programs, which the first `wrap` would do otherwise. */
  warmUp(): Promise<unknown>;
  /**
   * The command line that runs a bash script inside, and its folders in memory. Call `close` when it has ended. With a
   * `networkKey`, start it in that network.
   */
  wrap(script: string, place: Place): Promise<{ argv: string[]; tmpfs: string[]; close(): void }>;
  /** The command line that runs a program with no network and no home. Of `files`, the plain ones are shown too. */
  wrapReader(argv: string[], workdir: string, files: string[]): string[];
}

interface SandboxOptions extends Folders {
  mode: 'auto' | 'required' | 'off';
  readable: string[];
  /** The size of each writable folder that is in memory. */
  tmpfsBytes?: number;
}

/**
 * There is no --new-session: the command already has no terminal, and the sandbox's init has to stay in the
 * process group that is killed. Capabilities are dropped for a server that runs as root, which would keep them.
 */
const ISOLATION = ['--unshare-all', '--die-with-parent', '--cap-drop', 'ALL', '--setenv', 'TMPDIR', '/tmp'];

const GIT_DEFAULTS = '/gitconfig';

const PROBE_TIMEOUT_MS = 10_000;

/** With the mode `auto`, a sandbox that does not work is no error, and `onFailure` is told the cause and the cure. */
export async function findSandbox(
  options: SandboxOptions,
  onFailure?: (why: string) => void,
): Promise<Sandbox | undefined> {
  if (options.mode === 'off') return undefined;
  const missing = options.readable.find((file) => !fs.existsSync(file));
  if (missing) throw new Error(`Bad MIDTURN_SANDBOX_PATHS (--sandbox-paths): ${missing} does not exist`);
  try {
    return await openSandbox(options);
  } catch (error) {
    if (options.mode === 'auto') return void onFailure?.(messageOf(error));
    throw new Error(`MIDTURN_SANDBOX is "required", but the sandbox does not work here. ${messageOf(error)}`);
  }
}

async function openSandbox(options: SandboxOptions): Promise<Sandbox> {
  const base = findView(options, options.readable);
  // A bubblewrap that is setuid, or older than 0.7, cannot size a tmpfs. The launcher counts what is in it all the same.
  const { bwrap, tmpfsBytes } = await findBubblewrap(base, options.tmpfsBytes).catch(() => findBubblewrap(base));
  const viewFor = followingPrograms(base);
  const git = [
    '--ro-bind-try',
    gitDefaultsIn(base.dataDir),
    GIT_DEFAULTS,
    '--setenv',
    'GIT_CONFIG_SYSTEM',
    GIT_DEFAULTS,
  ];
  let closed: string[] | undefined;
  const mountsFor = (view: View, workdir: string) => {
    // The search takes some milliseconds, which start-up can do without.
    closed ??= privatePaths('/etc').filter((file) => !options.readable.some((shown) => isWithin(shown, file)));
    return layOut(view, closed, [workdir]);
  };
  return {
    networks: new Networks(bwrap),
    warmUp: () => viewFor(),
    async wrap(script, { workdir, network, networkKey, home, gitDir, formerWorkdirs }) {
      const former = (formerWorkdirs ?? []).filter((at) => isInOwnFolder(at, base)).map((at) => symlink([at, workdir]));
      const mounts = [...mountsFor(await viewFor(workdir), workdir), ...former];
      const shown = [...pathsOf(base), ...(isInOwnFolder(workdir, base) ? [] : [workdir])];
      const own = home && base.home && !isWithin(workdir, base.home) ? privateHome(home, base.home, shown) : undefined;
      const guard = hasCallersRepository(workdir, base) ? guardRepository(workdir) : undefined;
      const repository = gitDir ? openRepository(gitDir) : undefined;
      mounts.push(...(repository?.mounts ?? []), ...(guard?.mounts ?? []));
      const layout = [...git, ...(own?.options ?? []), ...optionsOf(mounts, tmpfsBytes)];
      const flags = [...ISOLATION, ...(network || networkKey ? ['--share-net'] : []), ...layout, '--chdir', workdir];
      const shell = bashArgv((own?.prelude ?? '') + script, own?.args);
      const inMemory = mounts.filter(isWritableTmpfs).map(({ at }) => at);
      const close = () => {
        repository?.close?.();
        guard?.close?.();
      };
      return { argv: [bwrap, ...flags, ...underInit(shell)], tmpfs: inMemory, close };
    },
    wrapReader(argv, workdir, files) {
      const plain = files.filter((file) => attempt(() => fs.statSync(file).isFile()));
      const mounts = mountsFor({ ...base, readOnly: [...base.readOnly, ...plain] }, workdir);
      return [bwrap, ...ISOLATION, ...optionsOf(mounts), '--chdir', workdir, '--', ...argv];
    },
  };
}

/** Returns the first bwrap on PATH that no command can have left there, once it has been seen to work. */
async function findBubblewrap(view: View, tmpfsBytes?: number) {
  const found = pathFolders()
    .map((folder) => path.join(folder, 'bwrap'))
    .filter(isProgram);
  const bwrap = found.find((file) => !wayTo(locate(file)).some(readWorkdirs(view)));
  if (!bwrap) throw new Error(explainAbsence(found[0], recordOf(view)));
  const probe = [...ISOLATION, '--share-net', ...optionsOf(layOut(view, [], []), tmpfsBytes), '--', ...bashArgv('')];
  await tryOnce(bwrap, probe);
  return { bwrap, tmpfsBytes };
}

let lastWorking: string | undefined;

/** Starting a process blocks a large one for long, so a program that makes several servers does not repeat a probe. */
async function tryOnce(bwrap: string, probe: string[]): Promise<void> {
  const commandLine = JSON.stringify([bwrap, probe]);
  if (commandLine === lastWorking) return;
  await promisify(execFile)(bwrap, probe, { env: {}, cwd: '/', timeout: PROBE_TIMEOUT_MS }).catch((error) => {
    throw new Error(explainRefusal(String(error.stderr ?? '').trim() || String(error.code ?? error.signal)));
  });
  lastWorking = commandLine;
}

const pathsOf = (view: View): string[] => [...view.readOnly, ...view.links.map(([at]) => at)];

/** Follows the programs on PATH before the first command, and again when a new workdir holds some of them. */
function followingPrograms(base: View): (workdir?: string) => Promise<View> {
  const seen = new Set<string>();
  let view: View | undefined;
  const update = async (workdir: string | undefined) => {
    if (workdir && !isInOwnFolder(workdir, base) && !seen.has(workdir)) {
      // The operator may have deleted the line since the session was made, and a restored backup has none.
      recordWorkdir(workdir, base);
      seen.add(workdir);
      if (view && pathsOf(view).some((file) => isWithin(workdir, file))) view = undefined;
    }
    view ??= await withInstallations(base);
    return view;
  };
  const oneAtATime = new Slots(1);
  return async (workdir) => {
    const release = await oneAtATime.take();
    return update(workdir).finally(release);
  };
}

/** `closed` is what other users may not read in /etc. */
function layOut(view: View, closed: string[], writable: string[]): Mount[] {
  const isFree = (file: string) => !writable.some((workdir) => isWithin(workdir, file));
  const readable = view.readOnly.filter((file) => isFree(file) && isStillReal(file));
  const bound = new Set([...readable, ...writable]);
  const scratch = view.scratch.filter(isFree);
  const isShown = (file: string) => isCovered(file, bound, scratch);
  const hidden = [...ownFolders(view), ...closed.filter(isFree)].filter((file) => isShown(file) && fs.existsSync(file));
  const hide = (at: string) => (scratch.includes(at) ? tmpfs(at) : cover(at, fs.statSync(at).isDirectory()));
  return [
    ...readable.filter((at) => !isShown(at)).map((at) => readOnly(at)),
    { at: '/proc', options: ['--proc', '/proc'] },
    { at: '/dev', options: ['--dev', '/dev'], sealed: true },
    tmpfs('/dev/shm'),
    ...scratch.map(tmpfs),
    ...hidden.map(hide),
    ...[...new Map(view.links)].filter(([at]) => !isShown(at)).map(symlink),
    ...writable.map(bind),
  ];
}
