// When the words of an entry that the server has accepted leave the browser.
import { useEffect } from 'preact/hooks';
import { type Midturn, MidturnError, type Steer, type Turn } from '../../src/client/client.ts';
import { isSettled } from '../../src/client/steers.ts';
import { useAccess } from '../shell/access.ts';
import { POLL_MS } from '../shell/tabs.ts';
import { amendEntry, type Entry, removeFromOutbox } from './outbox.ts';

/**
 * Erases a steer's words once its turn has ended, unless it was dropped or lost, which is when it has a reason. The
 * server has a persisted steer's words, and Forget must leave no copy of those.
 */
export function eraseSteerIfDone(entry: Entry, steer: Steer, hasTurnEnded: boolean): void {
  if (steer.persist || (hasTurnEnded && isSettled(steer) && !steer.reason)) removeFromOutbox(entry);
  else if (steer.reason && !entry.isUndelivered) amendEntry(entry, { isUndelivered: true });
}

/** A turn with no step may or may not have stored its prompt, which only its session's page can tell. */
function erasePromptIfDone(entry: Entry, { steps, ended_at }: Turn): void {
  if (steps > 0) removeFromOutbox(entry);
  else if (ended_at) amendEntry(entry, { isUndelivered: true });
}

async function checkSession(client: Midturn, sessionId: string, entries: Entry[]): Promise<void> {
  const { active_turn_id } = await client.getSession(sessionId);
  for (const entry of entries) {
    const { steer, acceptedAs: id = '' } = entry;
    if (!steer) erasePromptIfDone(entry, await client.getTurn(sessionId, id));
    else if (steer.expected_turn_id !== active_turn_id) {
      const receipt = await client.getSteer(sessionId, id);
      eraseSteerIfDone(entry, receipt, receipt.turn_id !== active_turn_id);
    }
  }
}

/** Asks what became of accepted entries, since their session's page may never be opened again. */
export function useErasing(entries: Entry[]): void {
  const { client } = useAccess();
  const open = entries.filter((entry) => entry.acceptedAs && !entry.isUndelivered);
  useEffect(() => {
    const check = () => {
      for (const sessionId of new Set(open.map((entry) => entry.sessionId))) {
        const own = open.filter((entry) => entry.sessionId === sessionId);
        checkSession(client, sessionId, own).catch((error) => {
          if (error instanceof MidturnError && error.code === 'not_found') own.forEach(removeFromOutbox);
        });
      }
    };
    const timer = setInterval(check, POLL_MS);
    return () => clearInterval(timer);
  }, [client, open.map(({ key }) => key).join()]);
}
