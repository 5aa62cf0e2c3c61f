// Holds commands to their limits. Only a cgroup could do that in the kernel, and a server is seldom given one. So one
// poll adds up the processes of all commands, and a command that ends before the next poll costs nothing.
import fs from 'node:fs';
import { attempt } from '../../workspace/best-effort.ts';
import { type Excess, type Limits, NICENESS } from '../limits.ts';
import { bytesInTmpfs, listProcesses, type ProcessStatus, readShare, readStatus, totalBytes } from './usage.ts';

/** A slow poll is followed by a longer pause, so that polling takes a few percent of a core. */
const pauseAfter = (pollMs: number): number => Math.max(100, Math.min(30 * pollMs, 1000));

interface Command {
  /** Its first process, which has called `setsid`. */
  pid: number;
  limits: Limits;
  /** The writable folders of its sandbox that are in memory. */
  tmpfs: string[];
  onExcess(excess: Excess): void;
}

type Watched = Command & { isGroupLowered?: boolean; isMeasuring?: boolean };

const commands = new Map<number, Watched>();
/** Whose each process of the machine is, so that those of no command are read only once. */
const owners = new Map<number, Watched | null>();
let timer: NodeJS.Timeout | undefined;

/** Kills all of a command's processes when they pass a limit. Returns a function that stops the watching. */
export function watchCommand(command: Command): () => void {
  commands.set(command.pid, command);
  owners.set(command.pid, command);
  timer ??= setTimeout(poll, pauseAfter(0)).unref();
  return () => {
    commands.delete(command.pid);
    if (commands.size > 0) return;
    clearTimeout(timer);
    timer = undefined;
    // The ids may be given to other processes before the next poll.
    owners.clear();
  };
}

function poll(): void {
  const began = performance.now();
  const pids = new Set(listProcesses());
  for (const pid of owners.keys()) if (!pids.has(pid)) owners.delete(pid);
  const members = new Map([...commands.values()].map((command) => [command, [] as ProcessStatus[]]));
  for (const pid of pids) {
    const owner = ownerOf(pid);
    const status = owner && members.has(owner) && readStatus(pid);
    if (status) members.get(owner)?.push(status);
  }
  for (const [command, processes] of members) void check(command, processes);
  timer = setTimeout(poll, pauseAfter(performance.now() - began)).unref();
}

/**
 * A process is a command's by its parent, or by its leader if it is an orphan outside a sandbox. Returns undefined, to
 * be asked again, when a parent has just gone.
 */
function ownerOf(pid: number): Watched | null | undefined {
  if (pid === 0) return null;
  if (owners.has(pid)) return owners.get(pid);
  const status = readStatus(pid);
  const owner = status && (commands.get(status.leader) ?? ownerOf(status.parent));
  if (owner !== undefined) owners.set(pid, owner);
  return owner;
}

async function check(command: Watched, processes: ProcessStatus[]): Promise<void> {
  command.isGroupLowered ||= lowerAutogroup(command.pid);
  const threads = processes.reduce((sum, status) => sum + status.threads, 0);
  if (threads > command.limits.processes) return kill(command, 'processes');
  if (command.isMeasuring) return;
  command.isMeasuring = true;
  if (await takesTooMuchMemory(command, processes)) kill(command, 'memory');
  command.isMeasuring = false;
}

async function takesTooMuchMemory({ pid, limits, tmpfs }: Command, processes: ProcessStatus[]): Promise<boolean> {
  const init = processes.find(({ parent }) => parent === pid);
  const fileBytes = init ? tmpfs.reduce((sum, folder) => sum + bytesInTmpfs(init.pid, folder), 0) : 0;
  if (totalBytes(processes, fileBytes) <= limits.memoryBytes) return false;
  const isOver = async () => totalBytes(await Promise.all(processes.map(readShare)), fileBytes) > limits.memoryBytes;
  // One reading can be too high: a child that is about to exec shows all its parent's memory as its own.
  return (await isOver()) && isOver();
}

function kill(command: Watched, excess: Excess): void {
  if (commands.get(command.pid) !== command) return;
  command.onExcess(excess);
  // Without a sandbox, some may have left the process group.
  for (const [pid, owner] of owners) if (owner === command) attempt(() => process.kill(pid, 'SIGKILL'));
}

/**
 * With autogroups, Linux shares the CPU equally among callers of `setsid`, and `nice` counts only within each. It lets
 * an ordinary user lower ten of them a second, so this returns false when it has to be tried again.
 */
function lowerAutogroup(pid: number): boolean {
  try {
    fs.writeFileSync(`/proc/${pid}/autogroup`, `${NICENESS}`);
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'EAGAIN';
  }
}
