import { delay } from '../../src/client/backoff.ts';
import { newIdempotencyKey } from '../../src/client/http.ts';

interface Options {
  /** How long to wait for another tab to object. With 0 the lock is taken at once. */
  patienceMs: number;
  signal: AbortSignal;
}

/**
 * Resolves when no other tab holds the lock, and holds it until the signal aborts or the tab closes. A page on plain
 * HTTP has no `navigator.locks`. A tab that is too busy to answer loses this lock, so the work must be safe to repeat.
 */
export async function takeTabLock(name: string, { patienceMs, signal }: Options): Promise<void> {
  const channel = new BroadcastChannel(`midturn lock ${name}`);
  signal.addEventListener('abort', () => channel.close());
  // The lowest claim wins, and the holder's is empty.
  let claim = patienceMs ? newIdempotencyKey() : '';
  let hasLost = false;
  channel.onmessage = ({ data: other }: MessageEvent<string>) => {
    if (other < claim) hasLost = true;
    else if (other > claim) channel.postMessage(claim);
  };
  while (claim) {
    hasLost = false;
    channel.postMessage(claim);
    await delay(patienceMs, signal);
    signal.throwIfAborted();
    if (!hasLost) claim = '';
  }
}
