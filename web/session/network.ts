// A stream's heartbeats are far apart, so a network that drops everything would look like a quiet session for long.
import { delay } from '../../src/client/backoff.ts';
import { type Midturn, MidturnError } from '../../src/client/client.ts';

const EVERY_MS = 5000;
const PATIENCE_MS = 5000;

/** Calls `onChange` when the server stops answering, and when it starts again. */
export async function watchNetwork(
  client: Midturn,
  signal: AbortSignal,
  onChange: (answers: boolean) => void,
): Promise<void> {
  let answered = true;
  while (!signal.aborted) {
    const waiting = new AbortController();
    for (const type of ['online', 'offline']) addEventListener(type, () => waiting.abort(), { signal: waiting.signal });
    await delay(EVERY_MS, AbortSignal.any([signal, waiting.signal]));
    waiting.abort();
    const answers = await client.health({ signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) }).then(
      () => true,
      // A server that is shutting down refuses, and its streams go on.
      (error) => error instanceof MidturnError && error.code !== 'unreachable',
    );
    if (answers !== answered && !signal.aborted) onChange(answers);
    answered = answers;
  }
}
