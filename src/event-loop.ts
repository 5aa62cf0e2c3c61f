import { setTimeout as sleep } from 'node:timers/promises';

/** Parsing or serialising more than this takes longer than a whole steer does. */
export const HEAVY_BYTES = 256 * 1024;

let last = Promise.resolve();

/**
 * Waits for an iteration of the event loop in which no other heavy work starts. However much of it there is, a steer then
 * waits for one piece. A timer is used because timers run before sockets are read, and a commit follows directly on that.
 */
export function yieldToEventLoop(): Promise<void> {
  last = last.then(() => sleep(1));
  return last;
}
