import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt } from '../workspace/best-effort.ts';
import { type Pipe, takePipe } from './pipes.ts';
import { systemProgram } from './programs.ts';
import { STOP_SIGNAL } from './sandbox/init.ts';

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

/** The usual time between SIGTERM and SIGKILL, in which git, for one, removes its lock files. */
export const GRACE_MS = 500;

interface GroupOptions {
  cwd: string;
  env: Record<string, string>;
  joinOutput: boolean;
  /** The program is a sandbox with an init. It dies with its parent, and nothing inside outlives it. */
  hasInit?: boolean | undefined;
  graceMs?: number | undefined;
}

export interface ExitStatus {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A program and its children, which are stopped when the program ends, and killed when its parent does. */
export interface ProcessGroup {
  pid: number;
  stdin: Writable;
  /** The program's stdout, and its stderr if that is apart. */
  outputs: [Readable, ...Readable[]];
  /** Settles when the program itself has exited. */
  exited: Promise<unknown>;
  /** Settles when the program has exited and its output has been read. The rest of the group is being stopped. */
  ended: Promise<ExitStatus>;
  /** Closes stdin and sends SIGTERM, unless that has been done. SIGKILL follows `graceMs` after the SIGTERM. */
  stop(graceMs?: number): void;
}

export async function startGroup(argv: string[], options: GroupOptions): Promise<ProcessGroup> {
  const { cwd, env, joinOutput, hasInit } = options;
  // A sandbox needs only a real pipe. The leader, its watchdog and cat would add a third to its cost.
  const pipe = hasInit && joinOutput && takePipe();
  if (pipe) return startOnPipe(argv, options, pipe);
  // The watchdog and cat inherit the first trap, so they last until the group is killed outright.
  const helpers = joinOutput ? [WATCHDOG, JOIN_OUTPUT] : [WATCHDOG];
  const leader = ["trap '' HUP INT TERM", ...helpers, 'trap - HUP INT TERM', 'exec -- "$@"'].join('\n');
  // Without --norc, bash takes a socket on stdin for a remote login and runs ~/.bashrc.
  const args = ['--norc', '-c', leader, joinOutput ? systemProgram('cat') : 'bash', ...argv];
  const bash = systemProgram('bash');
  const child = spawn(bash, args, { cwd, env, detached: true, stdio: ['pipe', 'pipe', 'pipe', 'pipe'] });
  return groupOf(child, [child.stdout, child.stderr], options);
}

async function startOnPipe([program = '', ...args]: string[], options: GroupOptions, pipe: Pipe) {
  const { cwd, env } = options;
  const output = new Socket({ fd: pipe.read, writable: false });
  try {
    const child = spawn(program, args, { cwd, env, detached: true, stdio: ['pipe', pipe.write, pipe.write] });
    return await groupOf(child, [output], options);
  } catch (error) {
    output.destroy();
    throw error;
  } finally {
    fs.closeSync(pipe.write);
  }
}

export const signalGroup = (id: number, signal: NodeJS.Signals): void => void attempt(() => process.kill(-id, signal));

async function groupOf(child: ChildProcess, outputs: ProcessGroup['outputs'], options: GroupOptions) {
  const { pid } = child;
  if (!pid) throw (await once(child, 'error'))[0];
  const stdin = child.stdin as Writable;
  const pipes = new Set([...child.stdio, ...outputs]);
  // A group that is killed early breaks its pipes, and the exit status says all there is to say about that.
  for (const pipe of pipes) pipe?.on('error', () => undefined);

  let terminatedAt: number | undefined;
  let isKilled = false;
  const terminate = (): number => {
    if (terminatedAt !== undefined) return terminatedAt;
    // A sandbox that is still being built misses the signal. It then finds stdin closed, and runs no command.
    stdin.destroy();
    signalGroup(pid, options.hasInit ? STOP_SIGNAL : 'SIGTERM');
    terminatedAt = performance.now();
    return terminatedAt;
  };
  const kill = () => {
    if (!isKilled) signalGroup(pid, 'SIGKILL');
    // From here on, the id may be given to someone else.
    isKilled = true;
  };
  const killAfter = (graceMs = options.graceMs ?? GRACE_MS) =>
    sleep(Math.max(0, terminate() + graceMs - performance.now())).then(kill);

  const exited = once(child, 'exit');
  const ended = exited.then(async () => {
    terminate();
    await Promise.all(outputs.map(closedOrTimedOut));
    return { code: child.exitCode, signal: child.signalCode };
  });
  // What writes elsewhere may still be cleaning up. Closing the watchdog's pipe would kill it, so that comes last.
  const release = async () => {
    await (options.hasInit ? kill() : killAfter());
    for (const pipe of pipes) pipe?.destroy();
  };
  void ended.then(release, release);
  return { pid, stdin, outputs, exited, ended, stop: (graceMs?: number) => void killAfter(graceMs) };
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
