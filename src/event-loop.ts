import { setImmediate, setTimeout as sleep } from 'node:timers/promises';

/** Parsing or serialising more than this takes longer than a whole steer does. */
export const HEAVY_BYTES = 256 * 1024;

/** A slow disk must not stop heavy work. */
const MAX_WAIT_FOR_COMMIT_MS = 10;

let last = Promise.resolve();
let latestCommit = { isOver: true };

/** Heavy work waits for this commit, so that the answers that depend on it do not wait behind one more piece. */
export function beforeHeavyWork(commit: Promise<void>): Promise<void> {
  const state = { isOver: false };
  latestCommit = state;
  return commit.finally(() => {
    state.isOver = true;
  });
}

/**
 * Waits for an iteration of the event loop in which no other heavy work starts. However much of it there is, a steer then
 * waits for one piece. A timer is used because timers run before sockets are read, and a commit follows directly on that.
 */
export function yieldToEventLoop(): Promise<void> {
  last = last.then(async () => {
    await sleep(1);
    const commit = latestCommit;
    for (let waited = 0; !commit.isOver && waited < MAX_WAIT_FOR_COMMIT_MS; waited++) await sleep(1);
  });
  return last;
}

/** Returns a function that does a small piece of synchronous work. It yields first if the last ones took `maxMs` in all. */
export function pacer(maxMs: number): <Result>(piece: () => Result) => Promise<Result> {
  let busyMs = 0;
  return async (piece) => {
    if (busyMs >= maxMs) {
      await yieldToEventLoop();
      busyMs = 0;
    }
    const began = performance.now();
    const result = piece();
    busyMs += performance.now() - began;
    return result;
  };
}

const MAX_ACCEPTING_MS = 100;
let hasAccepted = false;

export function noteConnection(): void {
  hasAccepted = true;
}

/**
 * Waits for the end of this iteration, and of any that follow with new connections. Node accepts only one in each, so a
 * crowd would wait for seconds if the turns that run kept every iteration long.
 */
export async function afterConnections(): Promise<void> {
  const began = performance.now();
  await setImmediate();
  while (hasAccepted && performance.now() - began < MAX_ACCEPTING_MS) {
    hasAccepted = false;
    await setImmediate();
  }
}
