// What Linux says in /proc of a command's processes and their memory.
import fs from 'node:fs';
import { attempt, readHead } from '../../workspace/best-effort.ts';
import { TMPFS } from '../../workspace/disk-space.ts';

/** About what the kernel needs for a file in memory, even an empty one. */
const BYTES_PER_FILE = 1024;

/** In bytes. Pages of files on a disk are left out, since the kernel can drop them. */
interface Memory {
  anonymous: number;
  shared: number;
}

/** Its memory includes the whole of each page that it shares with others. */
export interface ProcessStatus extends Memory {
  pid: number;
  parent: number;
  /** The id that `setsid` gave it or an ancestor. */
  leader: number;
  threads: number;
}

const field = (text: string, name: string): number => Number.parseInt(text.split(`\n${name}:`, 2)[1] ?? '', 10) || 0;

export const listProcesses = (): number[] => (attempt(() => fs.readdirSync('/proc')) ?? []).map(Number).filter(Boolean);

/** Returns undefined for a process that has gone. */
export function readStatus(pid: number): ProcessStatus | undefined {
  const text = readHead(`/proc/${pid}/status`);
  if (!text) return undefined;
  return {
    pid,
    parent: field(text, 'PPid'),
    leader: field(text, 'NSsid'),
    threads: field(text, 'Threads'),
    anonymous: (field(text, 'RssAnon') + field(text, 'VmSwap')) * 1024,
    shared: field(text, 'RssShmem') * 1024,
  };
}

/**
 * A process's memory with each shared page divided among its users. The kernel visits every page for that, so it is
 * read off the event loop. Where the kernel will not say, the whole counts.
 */
export async function readShare(status: ProcessStatus): Promise<Memory> {
  const text = await fs.promises.readFile(`/proc/${status.pid}/smaps_rollup`, 'utf8').catch(() => '');
  if (!text.includes('Pss_Anon')) return readStatus(status.pid) ?? { anonymous: 0, shared: 0 };
  return {
    anonymous: (field(text, 'Pss_Anon') + field(text, 'SwapPss')) * 1024,
    shared: field(text, 'Pss_Shmem') * 1024,
  };
}

/** The memory that files take in a tmpfs of the sandbox in which `pid` runs. */
export function bytesInTmpfs(pid: number, folder: string): number {
  const inside = `/proc/${pid}/root${folder}`;
  const stats = attempt(() => {
    // A sandbox that is still being built shows the machine's own folder.
    const isOwn = fs.statSync(inside).dev !== fs.statSync(folder, { throwIfNoEntry: false })?.dev;
    return isOwn ? fs.statfsSync(inside) : undefined;
  });
  if (stats?.type !== TMPFS) return 0;
  return (stats.blocks - stats.bfree) * stats.bsize + (stats.files - stats.ffree) * BYTES_PER_FILE;
}

/** A file in memory that is mapped also shows as shared memory, so only the larger of the two counts. */
export function totalBytes(processes: Memory[], fileBytes: number): number {
  const sum = (kind: keyof Memory) => processes.reduce((total, memory) => total + memory[kind], 0);
  return sum('anonymous') + Math.max(sum('shared'), fileBytes);
}
