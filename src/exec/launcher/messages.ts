// What the server and its launcher say to each other. The server gives each program an id.
import type { Reserve } from '../../workspace/disk-space.ts';
import type { ExitStatus } from '../group.ts';
import type { Excess, Limits } from '../limits.ts';

/** How many characters of a program's output may wait for the server before the program has to. */
export const BACKLOG = 2 ** 17;

export interface Program {
  argv: string[];
  cwd: string;
  env: Record<string, string>;
  /** The program is a command line from the sandbox's `wrap`. */
  hasInit?: boolean;
  /** The time between SIGTERM and SIGKILL, when the program is stopped. */
  graceMs?: number | undefined;
  /** The program is stopped when it takes too much of this. */
  reserve?: Reserve | undefined;
  /** The program runs at a low priority, and is killed when it passes these. */
  limits?: Limits | undefined;
  /** The folders of its sandbox whose files count as its memory. */
  tmpfs?: string[] | undefined;
}

export interface Ending extends ExitStatus {
  /** Why the program was stopped, if Midturn did that. It may have exited with any status then. */
  stopped: 'aborted' | 'timeout' | 'diskFull' | Excess | undefined;
}

export type LauncherRequest = { id: number } & (
  | { type: 'start'; program: Program }
  | { type: 'input'; text: string }
  /** The server has dealt with this many more characters of output. */
  | { type: 'taken'; length: number }
  | { type: 'stop' }
);

export type LauncherEvent =
  | { type: 'started'; pid: number }
  | { type: 'output'; text: string }
  | { type: 'ended'; ending: Ending }
  | { type: 'failed'; message: string };
