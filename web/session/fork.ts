import { useState } from 'preact/hooks';
import type { Session } from '../../src/client/client.ts';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { useAction } from '../parts/action.ts';
import { useAccess } from '../shell/access.ts';
import { sessionLink } from '../shell/address.ts';

/** What a fork does with the files. The server copies only a folder that it made, which it names after the session. */
export const describeFork = ({ id, workdir }: Session): string =>
  workdir.endsWith(`/${id}`)
    ? 'The fork gets its own copy of the files.'
    : 'The fork shares this folder: the files are not copied or taken back, and both sessions change them.';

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
