import path from 'node:path';
import { isWithin } from './paths.ts';

/** The server's own folders, in real paths. A tool reaches nothing in them but its session's workspace and home. */
export interface Folders {
  dataDir: string;
  /** When this is set, all that concerns sessions' files is here, where other nodes see it too. */
  workspacesDir?: string | undefined;
}

export const ownFolders = ({ dataDir, workspacesDir }: Folders): string[] =>
  workspacesDir ? [dataDir, workspacesDir] : [dataDir];

export const workspacesIn = ({ dataDir, workspacesDir }: Folders): string =>
  workspacesDir ?? path.join(dataDir, 'workspaces');

export const homesIn = ({ dataDir, workspacesDir }: Folders): string => path.join(workspacesDir ?? dataDir, 'homes');

export const checkpointsIn = ({ dataDir, workspacesDir }: Folders): string =>
  path.join(workspacesDir ?? dataDir, 'checkpoints');

export const isInOwnFolder = (file: string, folders: Folders): boolean =>
  ownFolders(folders).some((own) => isWithin(own, file));

export const overlapsOwnFolder = (folder: string, folders: Folders): boolean =>
  ownFolders(folders).some((own) => isWithin(own, folder) || isWithin(folder, own));
