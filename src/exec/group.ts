import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import { attempt } from '../workspace/best-effort.ts';
import { type Pipe, takePipe } from './pipes.ts';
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
  /** The program dies with its parent by itself, as bubblewrap does. */
  diesWithParent?: boolean | undefined;
}

export interface ExitStatus {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A program and its children, which outlive neither the program nor the process that started it. */
export interface ProcessGroup {
  pid: number;
  stdin: Writable;
  /** The program's stdout, and its stderr if that is apart. */
  outputs: [Readable, ...Readable[]];
  /** Settles when the program itself has exited. */
  exited: Promise<unknown>;
  /** Settles when the program has exited, its output has been read and the rest of the group has been killed. */
  ended: Promise<ExitStatus>;
  signal(signal: NodeJS.Signals): boolean;
}

export async function startGroup(argv: string[], options: GroupOptions): Promise<ProcessGroup> {
  const { cwd, env, joinOutput, diesWithParent } = options;
  // Such a program needs only a real pipe. The leader, its watchdog and cat would cost a third as much as the sandbox.
  const pipe = diesWithParent && joinOutput && takePipe();
  if (pipe) return startOnPipe(argv, options, pipe);
  // The watchdog and cat inherit the first trap, so they last until the group is killed outright.
  const helpers = joinOutput ? [WATCHDOG, JOIN_OUTPUT] : [WATCHDOG];
  const leader = ["trap '' HUP INT TERM", ...helpers, 'trap - HUP INT TERM', 'exec -- "$@"'].join('\n');
  // Without --norc, bash takes a socket on stdin for a remote login and runs ~/.bashrc.
  const args = ['--norc', '-c', leader, joinOutput ? systemProgram('cat') : 'bash', ...argv];
  const bash = systemProgram('bash');
  const child = spawn(bash, args, { cwd, env, detached: true, stdio: ['pipe', 'pipe', 'pipe', 'pipe'] });
  return groupOf(child, [child.stdout, child.stderr]);
}

async function startOnPipe([program = '', ...args]: string[], { cwd, env }: GroupOptions, pipe: Pipe) {
  const output = new Socket({ fd: pipe.read, writable: false });
  try {
    const child = spawn(program, args, { cwd, env, detached: true, stdio: ['pipe', pipe.write, pipe.write] });
    return await groupOf(child, [output]);
  } catch (error) {
    output.destroy();
    throw error;
  } finally {
    fs.closeSync(pipe.write);
  }
}

/** Returns false when nobody is left in the group. */
export const signalGroup = (id: number, signal: NodeJS.Signals): boolean =>
  attempt(() => process.kill(-id, signal)) ?? false;

async function groupOf(child: ChildProcess, outputs: ProcessGroup['outputs']): Promise<ProcessGroup> {
  const { pid } = child;
  if (!pid) throw (await once(child, 'error'))[0];
  const pipes = new Set([...child.stdio, ...outputs]);
  // A group that is killed early breaks its pipes, and the exit status says all there is to say about that.
  for (const pipe of pipes) pipe?.on('error', () => undefined);
  let isOver = false;
  const signal = (name: NodeJS.Signals) => !isOver && signalGroup(pid, name);
  const exited = once(child, 'exit');
  const ended = exited
    .then(async () => {
      signal('SIGTERM');
      await Promise.all(outputs.map(closedOrTimedOut));
      return { code: child.exitCode, signal: child.signalCode };
    })
    .finally(() => {
      signal('SIGKILL');
      // From here on, the id may be given to someone else.
      isOver = true;
      for (const pipe of pipes) pipe?.destroy();
    });
  return { pid, stdin: child.stdin as Writable, outputs, exited, ended, signal };
}

function closedOrTimedOut(output: Readable): Promise<void> {
  if (output.closed) return Promise.resolve();
  return new Promise((resolve) => {
    // A busy process runs timers before it reads, so the output gets one more iteration of the event loop.
    const timer = setTimeout(() => setImmediate(resolve), LINGER_MS);
    output.once('close', () => {
      clearTimeout(timer);
      resolve();
    });
  });
}
