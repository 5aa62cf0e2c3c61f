// Which of the machine's files a sandboxed command is shown.
import fs from 'node:fs';
import path from 'node:path';
import { isWithin } from '../../workspace/paths.ts';
import { CERTIFICATE_VARIABLES } from '../environment.ts';
import { pathFolders } from '../programs.ts';

const SYSTEM = [
  ...['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/etc', '/nix/store', '/sys/devices/system/cpu'],
  // The next ones are often links that lead out of /etc.
  ...['/etc/resolv.conf', '/etc/hosts', '/etc/ssl/certs'],
];

/** What the programs in a bin folder load from beside it. Never the whole parent: ~/.cargo contains a token too. */
export const LIBRARIES = ['lib', 'lib64', 'libexec'];
const TOOLCHAIN_PARTS = [...LIBRARIES, 'bin', 'include', 'share', 'version', 'versions', 'installs', 'pyvenv.cfg'];

export const systemPaths = (): string[] => [
  ...SYSTEM,
  ...CERTIFICATE_VARIABLES.map((name) => process.env[name] ?? '').filter((file) => path.isAbsolute(file)),
];

/** `npm start` and npx put the server's own node_modules/.bin on PATH, and that is no toolchain. */
export const toolchainFolders = (): string[] =>
  [...new Set(pathFolders())].filter((folder) => !folder.endsWith('/node_modules/.bin') && fs.existsSync(folder));

/** Leaves out what is missing, and what would show a folder that mixes everything of the user's. `home` is a real path. */
export function impersonal(files: string[], home: string): string[] {
  const personal = [home, `${home}/.local`, `${home}/.local/share`, `${home}/.config`, '/tmp'].map(locate);
  const isPersonal = (file: Location) => personal.some(({ real }) => isWithin(file.real, real));
  return files.filter((file) => fs.existsSync(file) && !isPersonal(locate(file)));
}

/** What the programs in a folder need. Not all of it exists. Both arguments are real paths. */
export function partsBeside(folder: string, home: string): string[] {
  if (!['bin', 'sbin', 'shims', 'libexec'].includes(path.basename(folder))) return [];
  const parent = path.dirname(folder);
  // The programs of these version managers only pass on to toolchains that are kept elsewhere.
  const managed = new Map([
    ['.cargo', [process.env.RUSTUP_HOME || `${home}/.rustup`]],
    ['.volta', ['tools']],
    ['.asdf', ['plugins', `${home}/.tool-versions`]],
  ]);
  const parts = [...(parent === home ? LIBRARIES : TOOLCHAIN_PARTS), ...(managed.get(path.basename(parent)) ?? [])];
  return parts.map((part) => path.resolve(parent, part));
}

/** What other users may not read in a folder and its subfolders, such as /etc/shadow or a service's key file. */
export function privatePaths(folder: string): string[] {
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    if (entry.isSymbolicLink()) return [];
    const file = `${folder}/${entry.name}`;
    const stats = fs.lstatSync(file, { throwIfNoEntry: false });
    if (!stats) return [];
    const open = stats.isDirectory() ? fs.constants.S_IROTH | fs.constants.S_IXOTH : fs.constants.S_IROTH;
    if ((stats.mode & open) !== open) return [file];
    return stats.isDirectory() ? privatePaths(file) : [];
  });
}

export interface Location {
  real: string;
  /** Each symlink on the way, and its target. The sandbox needs them for the path to work as it was spelled. */
  links: [link: string, target: string][];
}

/** Every file that has a say in where a path leads. */
export const wayTo = ({ real, links }: Location): string[] => [...links.map(([at]) => at), real];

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
