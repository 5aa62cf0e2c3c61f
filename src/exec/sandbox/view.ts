// What the sandbox shows of the machine's files, worked out once for all commands.
import os from 'node:os';
import path from 'node:path';
import { type Folders, isInOwnFolder } from '../../workspace/layout.ts';
import { isWithin } from '../../workspace/paths.ts';
import { installations } from './installations.ts';
import { impersonal, type Location, locate, partsBeside, systemPaths, toolchainFolders } from './visible.ts';
import { readWorkdirs } from './workdirs.ts';

/** In real paths, since a command may later change where a symlink leads. */
export interface View extends Folders {
  /** The OS user's home folder, unless the operator has chosen to show all of it. */
  home: string | undefined;
  /** Empty, writable folders that last for one command. */
  scratch: string[];
  /** The folders on PATH. */
  programFolders: string[];
  readOnly: string[];
  links: Location['links'];
}

export function findView({ dataDir, workspacesDir }: Folders, readable: string[]): View {
  const own = { dataDir: locate(dataDir).real, workspacesDir: workspacesDir && locate(workspacesDir).real };
  const home = locate(os.homedir());
  const isWritable = readWorkdirs(own);
  // A link in a workdir may be a command's, left there for this start to follow.
  const isTrusted = ({ real, links }: Location) => !isInOwnFolder(real, own) && !links.some(([at]) => isWritable(at));
  const trusted = (files: string[]) => files.map(locate).filter(isTrusted);

  const folders = trusted(impersonal(toolchainFolders(), home.real));
  const parts = trusted(
    impersonal(
      folders.flatMap(({ real }) => partsBeside(real, home.real)),
      home.real,
    ),
  );
  const listed = trusted(readable);
  const shown = [...trusted(systemPaths()), ...folders, ...parts, ...listed];
  const isHomeListed = listed.some(({ real }) => isWithin(real, home.real));
  return {
    ...own,
    home: isHomeListed ? undefined : home.real,
    scratch: home.real === '/' || isHomeListed ? ['/tmp'] : ['/tmp', home.real],
    programFolders: realPaths(folders),
    readOnly: realPaths(shown),
    links: [home, ...shown].flatMap(({ links }) => links),
  };
}

/** Adds what the programs on PATH need from elsewhere. Each program is read, which start-up can do without. */
export async function withInstallations(view: View): Promise<View> {
  const found = await installations(view.programFolders, locate(os.homedir()).real, readWorkdirs(view));
  const bound = new Set([...view.readOnly, ...realPaths(found)]);
  // Most of what was found is inside a folder that is shown anyway, and would only slow each call.
  const isNew = (file: string) => !isCovered(file, bound, view.scratch);
  return {
    ...view,
    readOnly: [...new Set([...view.readOnly, ...realPaths(found).filter(isNew)])],
    links: [...view.links, ...found.flatMap(({ links }) => links).filter(([at]) => isNew(at))],
  };
}

/** The nearest mount above a path decides whether the machine's file is there. */
export function isCovered(file: string, bound: Set<string>, scratch: string[]): boolean {
  const above = path.dirname(file);
  return above !== file && (bound.has(above) || (!scratch.includes(above) && isCovered(above, bound, scratch)));
}

const realPaths = (locations: Location[]): string[] => [...new Set(locations.map(({ real }) => real))];
