// Steers at a steady pace from a thread of its own, which the work of making a noise cannot hold up.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { repeat } from '../measure.mjs';
import { send } from './client.mjs';

export const PACE_MS = 5;
const WARM_UP_STEERS = 1000;

export class Steerer {
  #worker;

  static async start(routes, headers) {
    const steerer = new Steerer();
    steerer.#worker = new Worker(new URL(import.meta.url), { workerData: { routes, headers } });
    await once(steerer.#worker, 'message');
    return steerer;
  }

  /** Gives the milliseconds that each steer waited while `act` ran. It rejects if one was not taken. */
  async during(act) {
    this.#worker.postMessage('start');
    const [[waits]] = await Promise.all([
      once(this.#worker, 'message'),
      act().finally(() => this.#worker.postMessage('stop')),
    ]);
    return waits;
  }

  close = () => this.#worker.terminate();
}

/**
 * One steer is in flight at a time, so that they never queue behind each other. Each that falls due meanwhile counts as
 * having waited for the same answer, so a stall weighs as much as it lasts.
 */
async function steerUntil(isOver, steer) {
  const waits = [];
  do {
    let due = performance.now();
    await steer();
    const answered = performance.now();
    for (; due < answered; due += PACE_MS) waits.push(answered - due);
    await sleep(due - answered);
  } while (!isOver());
  return waits;
}

if (!isMainThread) {
  const { routes, headers } = workerData;
  let sent = 0;
  const steer = async () => {
    const { status, body } = await send('POST', routes[sent++ % routes.length], headers, {
      text: 'a note',
      intent: 'note',
    });
    if (body.status !== 'pending')
      throw new Error(`a quiet session's steer gave ${status} ${body.code ?? body.status}`);
  };
  await repeat(WARM_UP_STEERS, steer);
  let order;
  parentPort.on('message', async (message) => {
    order = message;
    if (order === 'start') parentPort.postMessage(await steerUntil(() => order === 'stop', steer));
  });
  parentPort.postMessage('ready');
}
