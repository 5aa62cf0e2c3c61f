// The launcher: a small process that starts programs for the server, and passes their output on. Starting a process
// blocks its parent, for longer the larger the parent is and the busier the machine, so the server does not do it.
import os from 'node:os';
import { messageOf } from '../../protocol/text.ts';
import { Slots } from '../../slots.ts';
import { guardProcess } from '../../workspace/disk-space.ts';
import { isStillReal } from '../../workspace/paths.ts';
import { type ProcessGroup, startAlone, startGroup } from '../group.ts';
import type { Ending, News, Order, Program } from './messages.ts';
import { takePipe } from './pipes.ts';

/** How many characters of a program's output may wait for the server before the program has to. */
const BACKLOG = 2 ** 16;
/** What a program leaves in its pipes is read for a short time only, so that must fit even if the server is busy. */
const LAST_BACKLOG = 2 ** 21;

/**
 * Only a few programs start at once. A crowd would end no sooner, and would leave the server no more of the machine
 * than each of them gets. A slot is held until the server has sent the input, so starts keep to the server's pace.
 */
const starting = new Slots(os.availableParallelism() + 1);
/** And then for about as long as a sandbox takes to build, unless the program ends first. */
const START_MS = 20;

const running = new Map<number, { group: ProcessGroup; onInput(): void }>();

const tell = (id: number, news: News, sent = () => {}) => process.send?.({ id, ...news }, sent);

async function run(id: number, program: Program, onInput: () => void): Promise<void> {
  const { argv, cwd, env, reserve } = program;
  // The server has checked that too, but the program may have waited since.
  if (!isStillReal(cwd)) throw new Error(`The folder ${cwd} has been removed, or replaced by a symlink.`);
  const pipe = program.diesWithParent && takePipe();
  const group = await (pipe ? startAlone(argv, { cwd, env, pipe }) : startGroup(argv, { cwd, env, joinOutput: true }));
  running.set(id, { group, onInput });
  tell(id, { type: 'started', pid: group.pid });
  passOutput(id, group);
  let stopped: Ending['stopped'];
  const kill = () => {
    if (group.signal('SIGKILL')) stopped = 'diskFull';
  };
  const stopWatching = reserve && guardProcess(group.pid, reserve, kill);
  const status = await group.ended.finally(stopWatching);
  tell(id, { type: 'ended', ending: { ...status, stopped } });
}

function passOutput(id: number, { outputs, exited }: ProcessGroup): void {
  let room = BACKLOG;
  const adjust = (change: number) => {
    room += change;
    for (const output of outputs) room > 0 ? output.resume() : output.pause();
  };
  for (const output of outputs) {
    output.setEncoding('utf8').on('data', (text: string) => {
      adjust(-text.length);
      tell(id, { type: 'output', text }, () => adjust(text.length));
    });
  }
  void exited.then(() => adjust(LAST_BACKLOG));
}

async function runInTurn(id: number, program: Program): Promise<void> {
  const free = await starting.take();
  const fail = (error: unknown) => tell(id, { type: 'failed', message: messageOf(error) });
  await run(id, program, () => setTimeout(free, START_MS)).catch(fail);
  running.delete(id);
  free();
}

process.on('message', (order: Order) => {
  if (order.type === 'start') return void runInTurn(order.id, order.program);
  const program = running.get(order.id);
  program?.group.stdin.write(order.text);
  program?.onInput();
});

// The server is gone, however it went.
process.on('disconnect', () => {
  for (const { group } of running.values()) group.signal('SIGKILL');
  process.exit();
});
