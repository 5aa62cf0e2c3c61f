// Every prompt and steer goes through the outbox. An entry is stored before it is sent, with its idempotency key and
// the turn that it is meant for, so neither an outage nor a reload can lose it, repeat it or land it in another turn.
// A prompt stays until it is in the history: the server forgets the words of a turn that ends before that.
import { useEffect } from 'preact/hooks';
import {
  type InputBlock,
  type Midturn,
  MidturnError,
  type SendSteer,
  type Steer,
  type Turn,
} from '../../src/client/client.ts';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { messageOf } from '../../src/protocol/text.ts';
import { untilAnswered } from '../parts/retry.ts';
import { load, save, survivesReload, useStored } from '../parts/storage.ts';
import { useAccess } from '../shell/access.ts';

/** The server forgets a key after a day, and would then take a repeat for something new. */
const LONGEST_WAIT_MS = 23 * 3_600_000;

export interface Entry {
  /** The idempotency key, and the `client_id` by which events show that it has arrived. */
  key: string;
  sessionId: string;
  content: InputBlock[];
  /** Absent from a prompt. */
  steer?: Pick<SendSteer, 'intent' | 'persist' | 'max_wait_ms' | 'expected_turn_id'>;
  addedAt: number;
  /** Why the last try failed, if the entry will be tried again. */
  delay?: string;
  /** Why the entry will not be tried again. */
  failure?: string;
  /** The server has made a turn of the entry. */
  isAccepted?: true;
}

const change = (next: (entries: Entry[]) => Entry[]) =>
  save('sessionStorage', 'outbox', next(load<Entry[]>('sessionStorage', 'outbox', [])));

const amend = (key: string, fields: Partial<Entry>) =>
  change((entries) => entries.map((entry) => (entry.key === key ? { ...entry, ...fields } : entry)));

const isStale = ({ addedAt }: Entry) => Date.now() - addedAt > LONGEST_WAIT_MS;

export function addToOutbox(entry: Pick<Entry, 'sessionId' | 'content' | 'steer'>): void {
  // Only its session's page removes an accepted prompt, and that may never be opened again.
  const isWanted = (old: Entry) => !(old.isAccepted && isStale(old));
  change((entries) => [...entries.filter(isWanted), { ...entry, key: newIdempotencyKey(), addedAt: Date.now() }]);
}

export const markAccepted = (key: string): void => amend(key, { isAccepted: true });

export const removeFromOutbox = (key: string): void => change((all) => all.filter((entry) => entry.key !== key));

export const stopTrying = (key: string): void =>
  amend(key, { failure: 'No longer being sent. If it did arrive, it will show here.' });

/** The entries of one session, or with no id those of all. */
export function useOutbox(sessionId: string | null) {
  const [all] = useStored<Entry[]>('sessionStorage', 'outbox', []);
  const entries = all.filter((entry) => !sessionId || entry.sessionId === sessionId);
  return { entries, survivesReload: survivesReload('outbox') };
}

/** Listeners for what each entry became, which the stream may be slower to say. */
export const receiptWatchers = new Set<(receipt: Steer | Turn) => void>();

function send(client: Midturn, entry: Entry, signal: AbortSignal): Promise<Steer | Turn> {
  const { key, sessionId, content, steer } = entry;
  if (isStale(entry)) throw new Error('It waited too long to be sent safely.');
  const options = { idempotencyKey: key, signal };
  if (steer) return client.steer(sessionId, { content, client_id: key, ...steer }, options);
  return client.startTurn(sessionId, { content, client_id: key, platform: 'dashboard' }, options);
}

function explain(error: unknown): string {
  const isLate = error instanceof MidturnError && ['no_active_turn', 'turn_mismatch'].includes(error.code);
  return `Not sent. ${isLate ? 'That turn has ended.' : messageOf(error)}`;
}

/** Sends its entry for as long as it is mounted. */
function Sender({ entry }: { entry: Entry }) {
  const { client } = useAccess();
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const onFailure = ({ problem }: MidturnError) =>
      amend(entry.key, { delay: problem?.detail ?? 'The server cannot be reached.' });
    untilAnswered(() => send(client, entry, signal), signal, onFailure).then(
      (receipt) => {
        for (const watcher of receiptWatchers) watcher(receipt);
        if (entry.steer) removeFromOutbox(entry.key);
        else markAccepted(entry.key);
      },
      (error) => signal.aborted || amend(entry.key, { failure: explain(error) }),
    );
    return () => leaving.abort();
  }, []);
  return null;
}

/** A session's steers go in order, and so do its prompts. A full queue of turns does not hold a steer up. */
export function OutboxSender() {
  const { entries } = useOutbox(useAccess().identity.session_id);
  const unsent = entries.filter((entry) => !entry.failure && !entry.isAccepted);
  const isNext = (entry: Entry) =>
    entry === unsent.find((other) => other.sessionId === entry.sessionId && !other.steer === !entry.steer);
  return unsent.filter(isNext).map((entry) => <Sender key={entry.key} entry={entry} />);
}
