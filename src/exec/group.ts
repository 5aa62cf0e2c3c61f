import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import type { Pipe } from './launcher/pipes.ts';
import { systemProgram } from './programs.ts';

/**
 * The leader starts the watchdog, which reads descriptor 3. Nobody writes there, but when the process that started it
 * dies, however it dies, the kernel closes the other end. The program then gets only the standard three descriptors.
 */
const WATCHDOG = `
{ read -r -u 3; kill -KILL 0; } >/dev/null 2>&1 &
for fd in /dev/fd/*; do fd=\${fd##*/}; ((fd > 2)) && eval "exec $fd<&-"; done`;

/** Joins stdout and stderr in a real pipe, through cat. Node's are sockets, on which `echo > /dev/stderr` fails. */
const JOIN_OUTPUT = 'exec > >(exec "$0") 2>&1';

/** How long what a program left behind may keep its output open, once asked to stop. */
const LINGER_MS = 1000;

interface GroupOptions {
  cwd: string;
  env: Record<string, string>;
  joinOutput: boolean;
}

export interface ExitStatus {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export async function startGroup(argv: string[], { cwd, env, joinOutput }: GroupOptions): Promise<ProcessGroup> {
  // The watchdog and cat inherit the first trap, so they last until the group is killed outright.
  const helpers = joinOutput ? [WATCHDOG, JOIN_OUTPUT] : [WATCHDOG];
  const leader = ["trap '' HUP INT TERM", ...helpers, 'trap - HUP INT TERM', 'exec -- "$@"'].join('\n');
  // Without --norc, bash takes a socket on stdin for a remote login and runs ~/.bashrc.
  const args = ['--norc', '-c', leader, joinOutput ? systemProgram('cat') : 'bash', ...argv];
  const bash = systemProgram('bash');
  const child = spawn(bash, args, { cwd, env, detached: true, stdio: ['pipe', 'pipe', 'pipe', 'pipe'] });
  return new ProcessGroup(child, await pidOf(child), child.stdin, [child.stdout, child.stderr]);
}

/**
 * Starts a program that dies with its parent by itself, as bubblewrap does, with a real pipe for all of its output.
 * That saves the leader, its watchdog and cat, which together cost a third as much as the sandbox.
 */
export async function startAlone(
  [program = '', ...args]: string[],
  { cwd, env, pipe }: Omit<GroupOptions, 'joinOutput'> & { pipe: Pipe },
): Promise<ProcessGroup> {
  const output = new Socket({ fd: pipe.read, writable: false });
  try {
    const child = spawn(program, args, { cwd, env, detached: true, stdio: ['pipe', pipe.write, pipe.write] });
    return new ProcessGroup(child, await pidOf(child), child.stdin as Writable, [output]);
  } catch (error) {
    output.destroy();
    throw error;
  } finally {
    fs.closeSync(pipe.write);
  }
}

const pidOf = async (child: ChildProcess): Promise<number> =>
  child.pid ?? Promise.reject((await once(child, 'error'))[0]);

/** False if nobody is left in the group. */
export function signalGroup(id: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(-id, signal);
  } catch {
    return false;
  }
}

/** A program and its children, which outlive neither the program nor the process that started it. */
export class ProcessGroup {
  readonly pid: number;
  readonly stdin: Writable;
  /** Its stdout, and its stderr if that is apart. */
  readonly outputs: [Readable, ...Readable[]];
  /** Settles when the program itself has exited. */
  readonly exited: Promise<unknown>;
  /** Settles when the program has exited, its output has been read and the rest of the group has been killed. */
  readonly ended: Promise<ExitStatus>;
  #isOver = false;

  constructor(child: ChildProcess, pid: number, stdin: Writable, outputs: ProcessGroup['outputs']) {
    [this.pid, this.stdin, this.outputs] = [pid, stdin, outputs];
    this.exited = once(child, 'exit');
    this.ended = this.#follow(child);
  }

  /** False if nobody is left in the group. */
  signal(signal: NodeJS.Signals): boolean {
    return !this.#isOver && signalGroup(this.pid, signal);
  }

  async #follow(child: ChildProcess): Promise<ExitStatus> {
    const pipes = new Set([...child.stdio, ...this.outputs]);
    // A group that is killed early breaks its pipes, and the exit status says all there is to say about that.
    for (const pipe of pipes) pipe?.on('error', () => undefined);
    try {
      await this.exited;
      this.signal('SIGTERM');
      await Promise.all(this.outputs.map(drained));
      return { code: child.exitCode, signal: child.signalCode };
    } finally {
      this.signal('SIGKILL');
      // From here on, the id may be given to someone else.
      this.#isOver = true;
      for (const pipe of pipes) pipe?.destroy();
    }
  }
}

function drained(output: Readable): Promise<void> {
  if (output.closed) return Promise.resolve();
  return new Promise((resolve) => {
    // A busy process runs timers before it reads, so the output gets one more turn of the event loop.
    const timer = setTimeout(() => setImmediate(resolve), LINGER_MS);
    output.once('close', () => {
      clearTimeout(timer);
      resolve();
    });
  });
}
