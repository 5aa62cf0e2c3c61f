// What one command may take of the machine. The launcher's `watch.ts` enforces the totals.
import os from 'node:os';
import { systemProgram } from './programs.ts';

export interface Limits {
  memoryBytes: number;
  /** Each thread counts as one, as it does for the kernel. */
  processes: number;
}

/** For a program that bounds itself, and needs only the low priority that comes with limits. */
export const NO_LIMITS: Limits = { memoryBytes: Infinity, processes: Infinity };

export const NICENESS = 10;

/** In a container, the machine's memory is the container's. */
const machineBytes = (): number => Math.min(os.totalmem(), process.constrainedMemory() || Infinity);

export const limitsOf = (settings: { commandMemoryBytes?: number | undefined; commandProcesses: number }): Limits => ({
  memoryBytes: settings.commandMemoryBytes ?? Math.floor(machineBytes() / 2),
  processes: settings.commandProcesses,
});

export const atLowPriority = (argv: string[]): string[] => [systemProgram('nice'), '-n', `${NICENESS}`, ...argv];

/**
 * One line of bash that sets what the kernel can do between two polls. If the machine runs out of memory, it kills a
 * command before the server. Its cap on processes counts for one command only in a sandbox, and never binds root. That
 * cap is the higher, so that the poll sees the excess and the result can name it.
 */
export const kernelLimits = ({ processes }: Limits, isSandboxed: boolean): string =>
  `{ echo 500 >/proc/self/oom_score_adj; ${isSandboxed ? `ulimit -u ${2 * processes}; ` : ''}} 2>/dev/null; `;

export const EXCESSES = {
  memory:
    'killed: it took more memory than one command may (MIDTURN_COMMAND_MEMORY_BYTES). All its processes count, and ' +
    "so do files in a sandbox's /tmp. Run less at once, and keep large files in the workdir",
  processes:
    'killed: it had more processes and threads than one command may (MIDTURN_COMMAND_PROCESSES). Run less at once',
};

export type Excess = keyof typeof EXCESSES;
