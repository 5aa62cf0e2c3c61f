const FIRST_MS = 250;
const LONGEST_MS = 8000;

/** The wait before a retry, which doubles with each failure. The jitter keeps the clients of a restarted server from all returning at once. */
export function backoff(failures: number, retryAfterMs = 0): number {
  const ceiling = Math.min(FIRST_MS * 2 ** failures, LONGEST_MS);
  return retryAfterMs + ceiling * (0.5 + Math.random() / 2);
}

/** Resolves early if the signal aborts. */
export function delay(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const timer = setTimeout(finish, ms);
    signal?.addEventListener('abort', finish);
    if (signal?.aborted) finish();
  });
}
