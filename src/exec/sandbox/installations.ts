// Installers keep a program in a folder of their own, and put only a link or a short script on PATH.
import fs from 'node:fs';
import path from 'node:path';
import { pacer } from '../../event-loop.ts';
import { listFolder, readHead } from '../../workspace/best-effort.ts';
import { isWithin } from '../../workspace/paths.ts';
import { isProgram } from '../programs.ts';
import { impersonal, LIBRARIES, type Location, locate, partsBeside, wayTo } from './visible.ts';
import type { IsWritable } from './workdirs.ts';

/** A script's interpreter, and the program that a wrapper hands over to, as in `exec "/opt/my app/run" "$@"`. */
const NEXT_PROGRAM = /^#! *(\/\S+)|\bexec'? +(?:"(\/[^"$\n]+)"|'(\/[^'\n]+)'|(\/[^\s;]+))/g;

/** What `npm link` needs of a checkout, which may also hold a .env. */
const PACKAGE_PARTS = ['package.json', 'node_modules', 'bin', 'lib', 'dist', 'build', 'src'];

/** Each program is a mount of its own, which slows every call a little. */
const MAX_SINGLE_PROGRAMS = 20;

/** The distribution's own scripts stay inside it, and are too many to read. Its links may lead anywhere. */
const isDistributed = (file: string): boolean => /^\/(usr\/(?!local\/)|s?bin\/|nix\/store\/)/.test(file);

/** What the programs in `folders` need from elsewhere. Nothing is followed into, through or out of a workdir. */
export async function installations(folders: string[], home: string, isWritable: IsWritable): Promise<Location[]> {
  const isTrusted = (found: Location) => !wayTo(found).some((at) => isWritable(at) || /^\/(proc|dev)\//.test(at));
  const paced = pacer(2);
  const programs = new Set<string>();
  for (const folder of folders) for (const file of await paced(() => candidatesIn(folder))) programs.add(file);
  const found: Location[] = [];
  const parts = new Set<string>();
  const follow = (program: Location) => {
    if (!isTrusted(program) || !isProgram(program.real)) return;
    found.push(program);
    for (const part of partsOf(program, home)) parts.add(part);
    if (!isDistributed(program.real)) for (const next of nextPrograms(program.real)) programs.add(next);
  };
  // The loop also reaches what is added to the set on the way.
  for (const file of programs) await paced(() => follow(locate(file)));
  const needed = impersonal([...parts], home);
  return [
    ...found,
    ...needed
      .flatMap((part) => (isBin(part) ? programsIn(part) : part))
      .map(locate)
      .filter(isTrusted),
  ];
}

function candidatesIn(folder: string): string[] {
  const files = listFolder(folder);
  const isLink = (file: string) => fs.lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink();
  return isDistributed(`${folder}/`) ? files.filter(isLink) : files;
}

function nextPrograms(file: string): string[] {
  const head = readHead(file);
  return head.startsWith('#!') ? [...head.matchAll(NEXT_PROGRAM)].map((match) => match.slice(1).join('')) : [];
}

function partsOf({ real, links }: Location, home: string): string[] {
  const hops = links.map(([at]) => at);
  // A virtual environment's python is a link, and finds its packages from where the link is.
  const environments = hops.map((at) => path.dirname(at)).filter(isEnvironment);
  const checkouts = hops.filter((at) => /\/node_modules\/(@[^/]+\/)?[^/]+$/.test(at));
  return [
    ...(isDistributed(real) ? [] : ownParts(real, home)),
    ...environments.flatMap((bin) => partsBeside(bin, home)),
    ...checkouts.flatMap((at) => PACKAGE_PARTS.map((part) => `${at}/${part}`)),
  ];
}

function ownParts(program: string, home: string): string[] {
  // Homebrew's packages load each other. One mount for all of them also keeps every call fast.
  const [, brew] = /^(.*?)\/Cellar\//.exec(program) ?? [];
  if (brew !== undefined) return ['Cellar', 'opt', 'lib'].map((part) => `${brew}/${part}`);
  const [modules] = /^.*?\/node_modules(?=\/)/.exec(program) ?? [];
  if (modules) return [modules];
  const folder = path.dirname(program);
  if (isWithin(folder, home)) return [];
  return [...partsBeside(folder, home), ...[...LIBRARIES, 'node_modules'].map((part) => `${folder}/${part}`)];
}

const isBin = (folder: string): boolean => path.basename(folder) === 'bin';

const isEnvironment = (bin: string): boolean =>
  isBin(bin) && ['pyvenv.cfg', 'conda-meta'].some((mark) => fs.existsSync(path.join(bin, '..', mark)));

/** The operator did not put this folder on PATH, so other files in it stay hidden. */
function programsIn(bin: string): string[] {
  const files = listFolder(bin);
  const programs = files.filter(isProgram);
  if (programs.length === files.length || isEnvironment(bin)) return [bin];
  return programs.length <= MAX_SINGLE_PROGRAMS ? programs : [];
}
