import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { promisify } from 'node:util';
import { messageOf } from '../../protocol/text.ts';
import type { Place } from '../../tools/tool.ts';
import { type Folders, isInOwnFolder, ownFolders } from '../../workspace/layout.ts';
import { isStillReal, isWithin } from '../../workspace/paths.ts';
import { bashArgv, findProgram } from '../programs.ts';
import { explainAbsence, explainRefusal } from './failure.ts';
import { privateHome } from './home.ts';
import { type Host, isCovered, surveyHost, withInstallations } from './host.ts';
import { bind, type Mount, optionsOf, readOnly, symlink, tmpfs } from './mounts.ts';
import { privatePaths } from './visible.ts';
import { findTrustedProgram, recordOf, recordWorkdir } from './workdirs.ts';
import { openRepository } from './worktree.ts';

export interface Sandbox {
  /** The command line that runs a bash script inside. Call `close` when it has ended. */
  wrap(script: string, place: Place): { argv: string[]; close(): void };
  /** The command line that runs a program with no network and no home. Of `files`, the plain ones are shown too. */
  wrapReader(argv: string[], workdir: string, files: string[]): string[];
}

interface SandboxOptions extends Folders {
  mode: 'auto' | 'required' | 'off';
  readable: string[];
}

/**
 * There is no --new-session: the command already has no terminal, and bubblewrap's init has to stay in the
 * process group that is killed. Capabilities are dropped for a server that runs as root, which would keep them.
 */
const ISOLATION = ['--unshare-all', '--die-with-parent', '--cap-drop', 'ALL', '--setenv', 'TMPDIR', '/tmp'];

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
  const surveyed = surveyHost(options, options.readable);
  const bwrap = findTrustedProgram('bwrap', surveyed);
  if (!bwrap) throw new Error(explainAbsence(findProgram('bwrap'), recordOf(options)));
  const bare = optionsOf(layOut(surveyed, [], []));
  const probe = [...ISOLATION, '--share-net', ...bare, '--', ...bashArgv('')];
  await promisify(execFile)(bwrap, probe, { env: {}, cwd: '/', timeout: PROBE_TIMEOUT_MS }).catch((error) => {
    throw new Error(explainRefusal(String(error.stderr ?? '').trim() || String(error.code ?? error.signal)));
  });

  const hostFor = completing(surveyed);
  /** What is closed to other users in /etc. */
  let closed: string[] | undefined;
  // The search takes some milliseconds, which start-up can do without.
  const findClosed = () =>
    (closed ??= privatePaths('/etc').filter((file) => !options.readable.some((shown) => isWithin(shown, file))));
  return {
    wrapReader(argv, workdir, files) {
      const plain = files.filter((file) => fs.existsSync(file) && fs.statSync(file).isFile());
      const mounts = layOut({ ...surveyed, readOnly: [...surveyed.readOnly, ...plain] }, findClosed(), [workdir]);
      return [bwrap, ...ISOLATION, ...optionsOf(mounts), '--chdir', workdir, '--', ...argv];
    },
    wrap(script, { workdir, network, home, gitDir }) {
      const mounts = layOut(hostFor(workdir), findClosed(), [workdir]);
      const shown = [...pathsOf(surveyed), ...(isInOwnFolder(workdir, surveyed) ? [] : [workdir])];
      const userHome = surveyed.home;
      const own = home && userHome && !isWithin(workdir, userHome) ? privateHome(home, userHome, shown) : undefined;
      const repository = gitDir ? openRepository(gitDir) : undefined;
      const layout = [...(own?.options ?? []), ...optionsOf([...mounts, ...(repository?.mounts ?? [])])];
      const flags = [...ISOLATION, ...(network ? ['--share-net'] : []), ...layout, '--chdir', workdir];
      const shell = bashArgv((own?.prelude ?? '') + script, own?.args);
      return { argv: [bwrap, ...flags, '--', ...shell], close: () => repository?.close() };
    },
  };
}

const pathsOf = (host: Host): string[] => [...host.readOnly, ...host.links.map(([at]) => at)];

/** Follows the programs on PATH at the first command, and again when a new workdir holds some of them. */
function completing(surveyed: Host): (workdir: string) => Host {
  const seen = new Set<string>();
  let host: Host | undefined;
  return (workdir) => {
    if (!isInOwnFolder(workdir, surveyed) && !seen.has(workdir)) {
      // A session may be older than the record.
      recordWorkdir(workdir, surveyed);
      seen.add(workdir);
      if (host && pathsOf(host).some((file) => isWithin(workdir, file))) host = undefined;
    }
    host ??= withInstallations(surveyed);
    return host;
  };
}

function layOut(host: Host, closed: string[], writable: string[]): Mount[] {
  const isFree = (file: string) => !writable.some((workdir) => isWithin(workdir, file));
  const readable = host.readOnly.filter((file) => isFree(file) && isStillReal(file));
  const bound = new Set([...readable, ...writable]);
  const scratch = host.scratch.filter(isFree);
  const isShown = (file: string) => isCovered(file, bound, scratch);
  const hidden = [...ownFolders(host), ...closed.filter(isFree)].filter((file) => isShown(file) && fs.existsSync(file));
  const hide = (at: string): Mount =>
    fs.statSync(at).isDirectory() ? { ...tmpfs(at), sealed: !scratch.includes(at) } : readOnly(at, '/dev/null');
  return [
    ...readable.filter((at) => !isShown(at)).map((at) => readOnly(at)),
    { at: '/proc', options: ['--proc', '/proc'] },
    { at: '/dev', options: ['--dev', '/dev'] },
    ...scratch.map(tmpfs),
    ...hidden.map(hide),
    ...[...new Map(host.links)].filter(([at]) => !isShown(at)).map(symlink),
    ...writable.map(bind),
  ];
}
