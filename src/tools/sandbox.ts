import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import { promisify } from 'node:util';
import { isObject, messageOf } from '../protocol/text.ts';
import { privateHome } from './home.ts';
import { findProgram, systemProgram } from './programs.ts';
import { isStillReal, isWithin, type Location, locate, privatePaths, systemPaths, toolchainPaths } from './visible.ts';

export interface Sandbox {
  /** The command line that runs `argv` inside. */
  wrap(argv: string[], session: { workdir: string; network: boolean; home?: string }): string[];
}

interface SandboxOptions {
  mode: 'auto' | 'required' | 'off';
  dataDir: string;
  readable: string[];
}

/** The host as it was at start-up, in real paths. Later, a command may have changed where a symlink leads. */
interface Host {
  dataDir: string;
  /** The OS user's home folder, unless the operator has chosen to show all of it. */
  home: string | undefined;
  /** Empty, writable folders that last for one command. */
  scratch: string[];
  readOnly: string[];
  links: Location['links'];
}

/** One step in building the sandbox's file system, with the options of bubblewrap that take it. */
interface Mount {
  at: string;
  options: string[];
}

/**
 * There is no --new-session: the command already has no terminal, and bubblewrap's init has to stay in the
 * process group that is killed. Capabilities are dropped for a server that runs as root, which would keep them.
 */
const ISOLATION = ['--unshare-all', '--die-with-parent', '--cap-drop', 'ALL', '--setenv', 'TMPDIR', '/tmp'];

const PROBE_TIMEOUT_MS = 10_000;

export async function findSandbox(options: SandboxOptions): Promise<Sandbox | undefined> {
  if (options.mode === 'off') return undefined;
  const missing = options.readable.find((file) => !fs.existsSync(file));
  if (missing) throw new Error(`Bad MIDTURN_SANDBOX_PATHS (--sandbox-paths): ${missing} does not exist`);
  try {
    return await openSandbox(options);
  } catch (error) {
    if (options.mode === 'auto') return undefined;
    const cause = (isObject(error) && String(error.stderr ?? '').trim()) || messageOf(error);
    throw new Error(
      `MIDTURN_SANDBOX is "required", but bubblewrap does not work here: ${cause}\n` +
        'It needs Linux, the bubblewrap package and unprivileged user namespaces.',
    );
  }
}

async function openSandbox(options: SandboxOptions): Promise<Sandbox> {
  const bwrap = findProgram('bwrap');
  if (!bwrap) throw new Error('there is no bwrap on PATH');
  const host = surveyHost(options);
  const probe = [...ISOLATION, '--share-net', ...layOut(host, [], []), '--', systemProgram('bash'), '--norc', '-c', ''];
  await promisify(execFile)(bwrap, probe, { env: {}, cwd: '/', timeout: PROBE_TIMEOUT_MS });

  /** What is closed to other users in /etc. */
  let closed: string[] | undefined;
  return {
    wrap(argv, { workdir, network, home }) {
      // The search takes some milliseconds, which start-up can do without.
      closed ??= privatePaths('/etc', 2).filter((file) => !options.readable.some((shown) => isWithin(shown, file)));
      const mounts = layOut(host, closed, [workdir]);
      const shown = [
        ...host.readOnly,
        ...host.links.map(([at]) => at),
        ...(isWithin(host.dataDir, workdir) ? [] : [workdir]),
      ];
      const own = home && host.home && !isWithin(workdir, host.home) ? privateHome(home, host.home, shown) : undefined;
      const flags = [...ISOLATION, ...(network ? ['--share-net'] : []), ...(own?.options ?? []), ...mounts];
      return [bwrap, ...flags, '--chdir', workdir, '--', ...(own?.prelude ?? []), ...argv];
    },
  };
}

function surveyHost({ dataDir: givenDataDir, readable }: SandboxOptions): Host {
  const [dataDir, home] = [locate(givenDataDir).real, locate(os.homedir())];
  const shown = [...systemPaths(), ...toolchainPaths(home.real), ...readable]
    .map(locate)
    .filter(({ real }) => !isWithin(dataDir, real));
  const isListed = (folder: string) => readable.some((file) => isWithin(locate(file).real, folder));
  return {
    dataDir,
    home: isListed(home.real) ? undefined : home.real,
    scratch: home.real === '/' || isListed(home.real) ? ['/tmp'] : ['/tmp', home.real],
    readOnly: [...new Set(shown.map(({ real }) => real))],
    links: [home, ...shown].flatMap(({ links }) => links),
  };
}

/** The options that build the file system. A deeper mount covers a shallower one, and at one depth the later wins. */
function layOut(host: Host, closed: string[], writable: string[]): string[] {
  const isFree = (file: string) => !writable.some((workdir) => isWithin(workdir, file));
  const readOnly = host.readOnly.filter((file) => isFree(file) && isStillReal(file));
  const bound = [...readOnly, ...writable];
  const scratch = host.scratch.filter(isFree);
  // The nearest mount above a path decides whether the host's file is there.
  const isShown = (file: string) => {
    const above = [...scratch, ...bound].filter((folder) => folder !== file && isWithin(folder, file));
    return bound.includes(above.sort((a, b) => b.length - a.length)[0] ?? '');
  };
  const hidden = [host.dataDir, ...closed.filter(isFree)].filter((file) => isShown(file) && fs.existsSync(file));
  const links = new Map(host.links.filter(([at]) => !isShown(at)));

  const mounts: Mount[] = [
    ...readOnly.filter((at) => !isShown(at)).map((at) => ({ at, options: ['--ro-bind', at, at] })),
    { at: '/proc', options: ['--proc', '/proc'] },
    { at: '/dev', options: ['--dev', '/dev'] },
    ...scratch.map((at) => ({ at, options: ['--tmpfs', at] })),
    ...hidden.map((at) => ({ at, options: isFolder(at) ? ['--tmpfs', at] : ['--ro-bind', '/dev/null', at] })),
    ...[...links].map(([at, target]) => ({ at, options: ['--symlink', target, at] })),
    ...writable.map((at) => ({ at, options: ['--bind', at, at] })),
  ];
  const sealed = ['/', ...hidden.filter((at) => isFolder(at) && !scratch.includes(at))];
  return [
    ...mounts.sort((a, b) => a.at.length - b.at.length).flatMap(({ options }) => options),
    ...sealed.flatMap((at) => ['--remount-ro', at]),
  ];
}

const isFolder = (file: string): boolean => fs.statSync(file).isDirectory();
