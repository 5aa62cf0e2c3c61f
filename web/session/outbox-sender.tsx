import { useEffect } from 'preact/hooks';
import { type Midturn, MidturnError, type Steer, type Turn } from '../../src/client/client.ts';
import { describeError } from '../../src/client/error.ts';
import { contentOf, uploadsIn } from '../files/attachments.ts';
import { putUploads, removeUploads } from '../files/uploads.ts';
import { untilAnswered } from '../parts/retry.ts';
import { takeTabLock } from '../parts/tab-lock.ts';
import { type Access, useAccess } from '../shell/access.ts';
import {
  addedHere,
  amendEntry,
  authorOf,
  type Entry,
  markAccepted,
  progressOf,
  receiptWatchers,
  setProgress,
  useOutbox,
} from './outbox.ts';
import { useErasing } from './sent-words.ts';

/** The server forgets a key after a day, and would then take a repeat for something new. */
const LONGEST_WAIT_MS = 23 * 3_600_000;

async function send({ client, token }: Access, entry: Entry, signal: AbortSignal): Promise<Steer | Turn> {
  const { key, sessionId, steer } = entry;
  if (Date.now() - entry.addedAt > LONGEST_WAIT_MS) throw new Error('It waited too long to be sent safely.');
  // Once the message may have arrived, uploading again could replace what the agent has done to a file.
  if (uploadsIn(entry.attachments).length && !progressOf(entry).isUploaded) {
    const onProgress = (percent: number) => setProgress(entry, { percent });
    await putUploads(sessionId, uploadsIn(entry.attachments), { token, signal, onProgress });
    setProgress(entry, { isUploaded: true });
  }
  const fields = { content: contentOf(entry.text, entry.attachments), client_id: key };
  const options = { idempotencyKey: key, signal };
  if (steer) return client.steer(sessionId, { ...fields, ...steer }, options);
  return client.startTurn(sessionId, { ...fields, platform: 'dashboard' }, options);
}

function explain(error: unknown): string {
  const isLate = error instanceof MidturnError && ['no_active_turn', 'turn_mismatch'].includes(error.code);
  return `Not sent. ${isLate ? 'That turn has ended.' : describeError(error)}`;
}

/** The entry's files leave the workdir too, unless a message that names them may have arrived. */
function giveUp(client: Midturn, entry: Entry, failure: string, { isRefused = false } = {}): void {
  if (isRefused || !progressOf(entry).isUploaded)
    void removeUploads(client, entry.sessionId, uploadsIn(entry.attachments));
  amendEntry(entry, { failure });
}

export function stopTrying(client: Midturn, entry: Entry): void {
  const isUploading = uploadsIn(entry.attachments).length > 0 && !progressOf(entry).isUploaded;
  giveUp(client, entry, isUploading ? 'Not sent.' : 'No longer being sent. If it did arrive, it will show here.');
}

/** A message that two tabs send takes effect once and costs little. A file that both upload costs twice the time. */
function patienceFor({ key, attachments }: Entry): number {
  if (addedHere.delete(key)) return 0;
  return uploadsIn(attachments).length ? 3000 : 400;
}

async function deliver(access: Access, entry: Entry, signal: AbortSignal): Promise<void> {
  const onOutage = ({ problem }: MidturnError) =>
    setProgress(entry, {
      isUploaded: progressOf(entry).isUploaded,
      delay: problem?.detail ?? 'The server cannot be reached.',
    });
  try {
    await takeTabLock(entry.key, { patienceMs: patienceFor(entry), signal });
    const receipt = await untilAnswered(() => send(access, entry, signal), signal, onOutage);
    for (const watcher of receiptWatchers) watcher(receipt);
    markAccepted(entry, receipt);
  } catch (error) {
    if (!signal.aborted) giveUp(access.client, entry, explain(error), { isRefused: error instanceof MidturnError });
  }
}

/** Sends its entry for as long as it is mounted. */
function Sender({ entry }: { entry: Entry }) {
  const access = useAccess();
  useEffect(() => {
    const leaving = new AbortController();
    void deliver(access, entry, leaving.signal);
    return () => leaving.abort();
  }, []);
  return null;
}

/** A session's steers go in order, and so do its prompts. A full queue of turns does not hold a steer up. */
export function OutboxSender() {
  const author = authorOf(useAccess().identity);
  const entries = useOutbox().filter((entry) => entry.author === author);
  useErasing(entries);
  const unsent = entries.filter((entry) => !entry.failure && !entry.acceptedAs);
  const isNext = (entry: Entry) =>
    entry === unsent.find((other) => other.sessionId === entry.sessionId && !other.steer === !entry.steer);
  return unsent.filter(isNext).map((entry) => <Sender key={entry.key} entry={entry} />);
}
