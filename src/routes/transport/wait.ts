import { Refusal } from '../../protocol/errors.ts';
import type { WaitQuery } from '../../protocol/queries.ts';
import type { ApiRequest } from '../route.ts';

/** Delays an answer for `?wait=true`: until `settled` resolves, time is up, the client leaves or its token ends. */
export async function waitIfAsked(
  { query, context, tokens, bearer }: ApiRequest<never, WaitQuery>,
  settled: (signal: AbortSignal) => Promise<unknown>,
): Promise<void> {
  if (!query.wait) return;
  const waiting = new AbortController();
  const stop = () => waiting.abort();
  const timer = query.timeout === undefined ? undefined : setTimeout(stop, query.timeout * 1000);
  const revoked = () => waiting.abort(new Refusal('unauthorized', 'The token expired or was revoked. Get a new one.'));
  const release = tokens.onInvalid(bearer, revoked);
  const hangUp = context.req.raw.signal;
  hangUp.addEventListener('abort', stop);
  try {
    if (!hangUp.aborted) await settled(waiting.signal);
  } finally {
    clearTimeout(timer);
    release();
    hangUp.removeEventListener('abort', stop);
  }
  if (waiting.signal.reason instanceof Refusal) throw waiting.signal.reason;
}
