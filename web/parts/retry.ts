import { backoff, delay } from '../../src/client/backoff.ts';
import { isTransient, MidturnError } from '../../src/client/error.ts';

/** A 200 that is not Midturn's comes from a captive portal, or the like. */
const isWorthRetrying = (error: unknown): error is MidturnError =>
  (error instanceof MidturnError && error.status === 200) || isTransient(error);

/** Repeats a request for as long as an outage lasts. Rejects on a refusal, or once the signal has aborted. */
export async function untilAnswered<Answer>(
  request: () => Promise<Answer>,
  signal: AbortSignal,
  onFailure?: (error: MidturnError) => void,
): Promise<Answer> {
  for (let failures = 0; ; failures++) {
    signal.throwIfAborted();
    try {
      return await request();
    } catch (error) {
      if (!isWorthRetrying(error)) throw error;
      onFailure?.(error);
      const online = new AbortController();
      addEventListener('online', () => online.abort(), { signal: online.signal });
      await delay(backoff(failures, error.retryAfterMs), online.signal);
      online.abort();
    }
  }
}
