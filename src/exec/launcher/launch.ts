// The server's side of the launcher. There is one launcher for the whole process, from the first program on.
import { type ChildProcess, spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { HEAVY_BYTES, pacer, yieldToEventLoop } from '../../event-loop.ts';
import { nodeArguments } from '../../own-programs.ts';
import { slicesOf } from '../../protocol/text.ts';
import { GRACE_MS, signalGroup } from '../group.ts';
import { BACKLOG, type Ending, type LauncherEvent, type LauncherRequest, type Program } from './messages.ts';

interface LaunchOptions {
  /** Pieces for stdin, which stays open. They are sent once the program can be stopped, and not if it has been. */
  input?: Iterable<string>;
  /** Takes stdout and stderr, in the order they were written. The program waits while the server is behind. */
  output(text: string): void;
  /** Stops the whole group, with SIGTERM and then SIGKILL. */
  signal?: AbortSignal;
  /** Counted from the program's start. */
  timeoutMs?: number;
}

/** The less memory the launcher writes in, the less it costs to start a process. */
const SMALL_HEAP = ['--max-semi-space-size=1', '--single-threaded-gc'];

/** Output is taken this many characters at a time, with a pause once that has taken this long. */
const SLICE = 2 ** 15;
const MAX_BUSY_MS = 1;

const listeners = new Map<number, (event: LauncherEvent) => void>();
/** The programs that have been told to stop, each until it has ended. */
const stopping = new Set<Promise<unknown>>();
let launcher: ChildProcess | undefined;
let lastId = 0;

/**
 * Runs a program as a process group, which outlives neither the program nor the server. Rejects if it could not be
 * started, or if the launcher dies, which kills the program too.
 */
export function launch(program: Program, { input = [''], output, signal, timeoutMs }: LaunchOptions): Promise<Ending> {
  const id = ++lastId;
  let timer: NodeJS.Timeout | undefined;
  let stopped: Ending['stopped'];
  let group: number | undefined;
  const stop = (why: Ending['stopped']) => {
    stopped ??= why;
    // The launcher keeps the time until SIGKILL, so that comes even if the server hangs or dies meanwhile.
    send({ type: 'stop', id });
    const over: Promise<unknown> = Promise.allSettled([ended]).then(() => stopping.delete(over));
    stopping.add(over);
  };
  const abort = () => stop('aborted');
  const begin = (pid: number) => {
    group = pid;
    if (signal?.aborted) return abort();
    signal?.addEventListener('abort', abort);
    if (timeoutMs) timer = setTimeout(stop, timeoutMs, 'timeout');
    void sendInput(id, input);
  };
  const pass = inSlices(output, (length) => send({ type: 'taken', id, length }));
  let passed = Promise.resolve();
  const ended = new Promise<Ending>((resolve, reject) => {
    launcher ??= startLauncher();
    listeners.set(id, (event) => {
      if (event.type === 'started') return begin(event.pid);
      if (event.type === 'output') {
        passed = passed.then(() => pass(event.text));
        return;
      }
      // A sandbox that is still being built does not yet die with the launcher.
      if (event.type === 'failed' && group) signalGroup(group, 'SIGKILL');
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
      listeners.delete(id);
      refWhileBusy();
      if (event.type === 'failed') reject(new Error(event.message));
      else resolve({ ...event.ending, stopped: event.ending.stopped ?? stopped });
    });
    refWhileBusy();
    send({ type: 'start', id, program });
  });
  return ended.finally(() => passed);
}

/** A large input, such as a PDF, goes in slices. An empty one is sent too, since the launcher paces starts by it. */
async function sendInput(id: number, pieces: Iterable<string>): Promise<void> {
  for (const piece of pieces)
    for (const text of piece ? slicesOf(piece, HEAVY_BYTES) : ['']) {
      if (!listeners.has(id)) return;
      send({ type: 'input', id, text });
      if (text.length > SLICE) await yieldToEventLoop();
    }
}

/** Output that is costly to take, such as a flood of control codes, slows its program and not the other sessions. */
function inSlices(output: LaunchOptions['output'], onTaken: (length: number) => void) {
  const paced = pacer(MAX_BUSY_MS);
  let unreported = 0;
  return async (text: string) => {
    for (const slice of slicesOf(text, SLICE)) await paced(() => output(slice));
    unreported += text.length;
    if (unreported < BACKLOG / 4) return;
    onTaken(unreported);
    unreported = 0;
  };
}

/** Lets stopped programs clean up before the server exits, when a container or systemd would kill them at once. */
export async function waitForStopped(): Promise<void> {
  await Promise.race([Promise.all(stopping), sleep(2 * GRACE_MS, undefined, { ref: false })]);
}

/** Starts the launcher ahead of its first program. */
export function warmUpLauncher(): void {
  launcher ??= startLauncher();
  refWhileBusy();
}

function startLauncher(): ChildProcess {
  // The launcher is detached so that Ctrl-C reaches only the server, which gives its turns time to end.
  const options = { cwd: '/', env: {}, detached: true, serialization: 'advanced' } as const;
  const child = spawn(process.execPath, [...SMALL_HEAP, ...nodeArguments('launcher')], {
    ...options,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  const failAll = (why: string) => {
    if (launcher !== child) return;
    launcher = undefined;
    const message = `The server's process that runs commands ended (${why}), so this one was killed or never began.`;
    for (const listener of listeners.values()) listener({ type: 'failed', message });
  };
  return child
    .on('message', (event: LauncherEvent & { id: number }) => listeners.get(event.id)?.(event))
    .on('error', (error) => failAll(error.message))
    .on('exit', (code, signal) => failAll(signal ?? `exit status ${code}`));
}

function send(request: LauncherRequest): void {
  // A request is lost only with the launcher, whose end is reported.
  if (launcher?.connected) launcher.send(request, () => undefined);
}

/** An idle launcher does not keep the server's process from exiting. */
function refWhileBusy(): void {
  for (const handle of [launcher, launcher?.channel]) listeners.size > 0 ? handle?.ref() : handle?.unref();
}
