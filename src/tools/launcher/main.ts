// The launcher: a small process that starts programs for the server, and passes their output on. Starting a process
// blocks its parent, for longer the larger the parent is and the busier the machine, so the server does not do it.
import os from 'node:os';
import { messageOf } from '../../protocol/text.ts';
import { type ProcessGroup, startGroup } from '../group.ts';
import { Slots } from '../slots.ts';
import { watchFilling } from './filling.ts';
import type { Ending, News, Order, Program } from './messages.ts';

/** How many characters of a program's output may wait for the server before the program has to. */
const BACKLOG = 2 ** 16;
/** What a program leaves in its pipes is read for a short time only, so that must fit even if the server is busy. */
const LAST_BACKLOG = 2 ** 21;

/**
 * Only a few programs start at once. A crowd would end no sooner, and would leave the server no more of the machine
 * than each of them gets. A slot is held until the server has sent the input, so starts keep to the server's pace.
 */
const starting = new Slots(Math.max(2, os.availableParallelism()));
/** And then for about as long as a sandbox takes to build, unless the program ends first. */
const START_MS = 20;

/** What to do with the input of each program that waits for it. */
const waiting = new Map<number, (input: string) => void>();

const tell = (id: number, news: News, sent = () => {}) => process.send?.({ id, ...news }, sent);

async function run(id: number, { argv, cwd, env, reserve }: Program, onInput: () => void): Promise<void> {
  const group = await startGroup(argv, { cwd, env, joinOutput: true });
  waiting.set(id, (input) => {
    group.stdin.end(input);
    onInput();
  });
  tell(id, { type: 'started', pid: group.pid });
  passOutput(id, group);
  let stopped: Ending['stopped'];
  const kill = () => {
    if (group.signal('SIGKILL')) stopped = 'filling';
  };
  const stopWatching = reserve && watchFilling(group.pid, reserve, kill);
  const status = await group.ended.finally(stopWatching);
  tell(id, { type: 'ended', ending: { ...status, stopped } });
}

function passOutput(id: number, { stdout, stderr, exited }: ProcessGroup): void {
  let room = BACKLOG;
  const adjust = (change: number) => {
    room += change;
    for (const output of [stdout, stderr]) room > 0 ? output.resume() : output.pause();
  };
  for (const output of [stdout, stderr]) {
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
  waiting.delete(id);
  free();
}

process.on('message', (order: Order) => {
  if (order.type === 'start') void runInTurn(order.id, order.program);
  else waiting.get(order.id)?.(order.text);
});

// The server is gone, however it went. Each group's watchdog then sees this process go.
process.on('disconnect', () => process.exit());
