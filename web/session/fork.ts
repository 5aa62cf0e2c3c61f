import { useState } from 'preact/hooks';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { useAction } from '../parts/action.ts';
import { useAccess } from '../shell/access.ts';
import { sessionLink } from '../shell/address.ts';

/** Forks a session where a turn ended, by default its last, and goes to the fork. */
export function useFork(sessionId: string, turnId?: string) {
  const { client } = useAccess();
  // The key is the same for every try, so that one whose answer was lost leaves no second fork.
  const [idempotencyKey] = useState(newIdempotencyKey);
  const { run, ...action } = useAction();
  const fork = async () => {
    const { id } = await client.forkSession(sessionId, { turn_id: turnId }, { idempotencyKey });
    location.hash = sessionLink(id);
  };
  return { ...action, fork: () => run(fork) };
}
