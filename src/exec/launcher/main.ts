// The launcher: a small process that starts programs for the server, and passes their output on. Starting a process
// blocks its parent, for longer the larger the parent is and the busier the machine, so the server does not do it.
import os from 'node:os';
import { messageOf } from '../../protocol/text.ts';
import { Slots } from '../../slots.ts';
import { guardProcess } from '../../workspace/disk-space.ts';
import { isStillReal } from '../../workspace/paths.ts';
import { GRACE_MS, type ProcessGroup, startGroup } from '../group.ts';
import { atLowPriority, type Excess } from '../limits.ts';
import { BACKLOG, type Ending, type LauncherEvent, type LauncherRequest, type Program } from './messages.ts';
import { watchCommand } from './watch.ts';

/** What a program leaves in its pipes is read for a short time only, so that must fit even if the server is busy. */
const LAST_BACKLOG = 2 ** 21;

/**
 * Only a few programs start at once. A crowd would end no sooner, and would leave the server no more of the machine
 * than each of them gets. A slot is held until the server has sent the input, so starts keep to the server's pace.
 */
const starting = new Slots(os.availableParallelism() + 1);
/** After the input, a slot is held for about as long as a sandbox takes to build, unless the program ends first. */
const START_MS = 20;

/** A program that fills the disk may ignore SIGTERM, and must not have the time to take the whole reserve. */
const DISK_FULL_GRACE_MS = 20;

const running = new Map<number, { group: ProcessGroup; onInput(): void; onTaken(length: number): void }>();

const emit = (id: number, event: LauncherEvent) => process.send?.({ id, ...event }, () => undefined);

async function run(id: number, program: Program, onInput: () => void): Promise<void> {
  const { argv, cwd, env, reserve, hasInit, graceMs, limits, tmpfs = [] } = program;
  if (!process.connected) return;
  // The server has checked that too, but the program may have waited since.
  if (!isStillReal(cwd)) throw new Error(`The folder ${cwd} has been removed, or replaced by a symlink.`);
  const group = await startGroup(limits ? atLowPriority(argv) : argv, { cwd, env, joinOutput: true, hasInit, graceMs });
  emit(id, { type: 'started', pid: group.pid });
  running.set(id, { group, onInput, onTaken: passOutput(id, group) });
  let stopped: Ending['stopped'];
  const stop = () => {
    stopped = 'diskFull';
    group.stop(DISK_FULL_GRACE_MS);
  };
  const stopWatching = reserve && guardProcess(group.pid, reserve, stop);
  const onExcess = (excess: Excess) => {
    stopped = excess;
    group.stop(0);
  };
  const stopLimiting = limits && watchCommand({ pid: group.pid, limits, tmpfs, onExcess });
  const status = await group.ended.finally(stopWatching).finally(stopLimiting);
  emit(id, { type: 'ended', ending: { ...status, stopped } });
}

/** Returns the function that makes space for more output. */
function passOutput(id: number, { outputs, exited }: ProcessGroup): (length: number) => void {
  let capacity = BACKLOG;
  const adjust = (change: number) => {
    capacity += change;
    for (const output of outputs) capacity > 0 ? output.resume() : output.pause();
  };
  for (const output of outputs) {
    output.setEncoding('utf8').on('data', (text: string) => {
      adjust(-text.length);
      emit(id, { type: 'output', text });
    });
  }
  void exited.then(() => adjust(LAST_BACKLOG));
  return adjust;
}

async function runInSlot(id: number, program: Program): Promise<void> {
  const free = await starting.take();
  const fail = (error: unknown) => emit(id, { type: 'failed', message: messageOf(error) });
  await run(id, program, () => setTimeout(free, START_MS)).catch(fail);
  running.delete(id);
  free();
}

process.on('message', (request: LauncherRequest) => {
  if (request.type === 'start') return void runInSlot(request.id, request.program);
  const program = running.get(request.id);
  if (request.type === 'stop') return program?.group.stop();
  if (request.type === 'taken') return program?.onTaken(request.length);
  program?.group.stdin.write(request.text);
  program?.onInput();
});

// The server is gone, however it went.
process.on('disconnect', () => {
  for (const { group } of running.values()) group.stop();
  setTimeout(() => process.exit(), GRACE_MS).unref();
});
