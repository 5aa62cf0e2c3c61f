// The launcher: a small process that starts programs for the server, and passes their output on. Starting a process
// blocks its parent, for longer the larger the parent is and the busier the machine, so the server does not do it.
import { setImmediate } from 'node:timers/promises';
import { messageOf } from '../../protocol/text.ts';
import { type ProcessGroup, startGroup } from '../group.ts';
import { watchFilling } from './filling.ts';
import type { Ending, News, Order, Program } from './messages.ts';

/** How many characters of a program's output may wait for the server before the program has to. */
const BACKLOG = 2 ** 16;
/** What a program leaves in its pipes is read for a short time only, so that must fit even if the server is busy. */
const LAST_BACKLOG = 2 ** 21;

const groups = new Map<number, ProcessGroup>();
let turn = Promise.resolve();

const tell = (id: number, news: News, sent = () => {}) => process.send?.({ id, ...news }, sent);

async function run(id: number, { argv, cwd, env, reserve }: Program): Promise<void> {
  const group = await startGroup(argv, { cwd, env, joinOutput: true });
  groups.set(id, group);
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

process.on('message', (order: Order) => {
  const { id } = order;
  if (order.type === 'input') return void groups.get(id)?.stdin.end(order.text);
  // One start in each turn of the event loop, so that a crowd of them does not hold up those that are running.
  turn = turn.then(() => setImmediate());
  void turn
    .then(() => run(id, order.program))
    .catch((error) => tell(id, { type: 'failed', message: messageOf(error) }))
    .finally(() => groups.delete(id));
});

// The server is gone, however it went. Each group's watchdog then sees this process go.
process.on('disconnect', () => process.exit());
