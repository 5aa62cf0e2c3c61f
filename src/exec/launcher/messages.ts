// What the server and its launcher say to each other. The server gives each program an id.
import type { Reserve } from '../../workspace/disk-space.ts';
import type { ExitStatus } from '../group.ts';

export interface Program {
  argv: string[];
  cwd: string;
  env: Record<string, string>;
  /** The program dies with its parent by itself, and needs no watchdog. */
  diesWithParent?: boolean;
  /** The program is killed when it takes too much of this. */
  reserve?: Reserve | undefined;
}

export interface Ending extends ExitStatus {
  /** Why the program was killed, if Midturn did that. */
  stopped: 'aborted' | 'timeout' | 'diskFull' | undefined;
}

export type LauncherRequest = { id: number } & ({ type: 'start'; program: Program } | { type: 'input'; text: string });

export type LauncherEvent =
  | { type: 'started'; pid: number }
  | { type: 'output'; text: string }
  | { type: 'ended'; ending: Ending }
  | { type: 'failed'; message: string };
