// Which of the host's files a sandboxed command is shown.
import fs from 'node:fs';
import path from 'node:path';
import { CERTIFICATE_VARIABLES } from './environment.ts';
import { pathFolders } from './programs.ts';

const SYSTEM = [
  ...['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/etc', '/nix/store', '/sys/devices/system/cpu'],
  // These are often links that lead out of /etc.
  ...['/etc/resolv.conf', '/etc/hosts', '/etc/ssl/certs'],
];

/** What the programs in a bin folder load from beside it. Never the whole parent: ~/.cargo contains a token too. */
const LIBRARIES = ['lib', 'lib64', 'libexec'];
const TOOLCHAIN_PARTS = [...LIBRARIES, 'bin', 'include', 'share', 'version', 'versions', 'installs', 'pyvenv.cfg'];

export const isWithin = (folder: string, file: string): boolean =>
  file === folder || file.startsWith(folder === '/' ? folder : `${folder}/`);

export const isStillReal = (file: string): boolean => fs.existsSync(file) && fs.realpathSync.native(file) === file;

export const systemPaths = (): string[] => [
  ...SYSTEM,
  ...CERTIFICATE_VARIABLES.map((name) => process.env[name] ?? '').filter((file) => path.isAbsolute(file)),
];

/** The folders on PATH, with what their programs need. `home` is a real path. */
export function toolchainPaths(home: string): string[] {
  // `npm start` and npx put the server's own node_modules/.bin on PATH, and that is no toolchain.
  const folders = pathFolders().filter((folder) => !folder.endsWith('/node_modules/.bin'));
  const personal = [home, `${home}/.local`, `${home}/.local/share`, `${home}/.config`, '/tmp'];
  const exposesPersonal = (file: string) => personal.some((folder) => isWithin(locate(file).real, locate(folder).real));
  return [...new Set(folders)]
    .filter((folder) => fs.existsSync(folder))
    .flatMap((folder) => [folder, ...partsBeside(locate(folder).real, home)])
    .filter((file) => fs.existsSync(file) && !exposesPersonal(file));
}

function partsBeside(folder: string, home: string): string[] {
  if (!['bin', 'sbin', 'shims'].includes(path.basename(folder))) return [];
  const parent = path.dirname(folder);
  const parts = (parent === home ? LIBRARIES : TOOLCHAIN_PARTS).map((part) => path.join(parent, part));
  // The programs in cargo's folder only pass on to the toolchains that rustup keeps elsewhere.
  return path.basename(parent) === '.cargo' ? [...parts, process.env.RUSTUP_HOME || `${home}/.rustup`] : parts;
}

/** What other users may not read in a folder and its subfolders, such as /etc/shadow or a service's key file. */
export function privatePaths(folder: string, depth: number): string[] {
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    if (entry.isSymbolicLink()) return [];
    const file = `${folder}/${entry.name}`;
    const stats = fs.lstatSync(file, { throwIfNoEntry: false });
    if (!stats) return [];
    const open = stats.isDirectory() ? fs.constants.S_IROTH | fs.constants.S_IXOTH : fs.constants.S_IROTH;
    if ((stats.mode & open) !== open) return [file];
    return stats.isDirectory() && depth > 1 ? privatePaths(file, depth - 1) : [];
  });
}

export interface Location {
  real: string;
  /** Each symlink on the way, and its target. The sandbox needs them for the path to work as it was spelled. */
  links: [link: string, target: string][];
}

export function locate(file: string): Location {
  if (!fs.existsSync(file)) return { real: path.resolve(file), links: [] };
  const found: Location = { real: '/', links: [] };
  const ahead = file.split('/');
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    const next = path.join(found.real, name);
    if (!fs.lstatSync(next).isSymbolicLink()) {
      found.real = next;
      continue;
    }
    const target = fs.readlinkSync(next);
    found.links.push([next, target]);
    ahead.unshift(...target.split('/'));
    if (path.isAbsolute(target)) found.real = '/';
  }
  return found;
}
