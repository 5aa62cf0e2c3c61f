// Every prompt and steer goes through the outbox, which all tabs share. An entry is stored before it is sent, with its
// idempotency key and the turn that it is meant for, so no outage, reload or second tab can lose it, repeat it or land
// it in another turn. It stays for as long as the server could still lose its words: a prompt until it is in the
// history, and a steer until its turn has ended.
import type { Identity, SendSteer, Steer, Turn } from '../../src/client/client.ts';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { type Attachment, releaseFiles, uploadsIn } from '../files/attachments.ts';
import { isUnsaved, listDurable, readDurable, useDurableChanges, writeDurable } from '../parts/durable.ts';

export interface Entry {
  /** The idempotency key, and the `client_id` by which events show that it has arrived. */
  key: string;
  sessionId: string;
  /** Who wrote it. A tab that is signed in as anyone else leaves it alone. */
  author: string;
  text: string;
  attachments: Attachment[];
  /** Absent from a prompt. */
  steer?: Pick<SendSteer, 'intent' | 'persist' | 'max_wait_ms' | 'expected_turn_id'>;
  addedAt: number;
  /** Why the entry will not be tried again. */
  failure?: string;
  /** The id of the turn or the steer that the server has made of the entry. */
  acceptedAs?: string;
  /** The steer was dropped, or a restart lost it, so its words stay after its turn. */
  isUndelivered?: true;
}

/** How the sending is going. It is stored apart from the entry, so that it never undoes another tab's change to that. */
export interface Progress {
  /** Why the last try failed, if the entry will be tried again. */
  delay?: string;
  /** Set while the entry's files are on their way. */
  percent?: number;
  isUploaded?: true;
}

export type EntryId = Pick<Entry, 'sessionId' | 'key'>;

const entryKey = ({ sessionId, key }: EntryId) => `outbox entry ${sessionId} ${key}`;
const progressKey = ({ sessionId, key }: EntryId) => `outbox progress ${sessionId} ${key}`;

export const authorOf = ({ kind, owner, session_id }: Identity): string => `${kind} ${session_id ?? owner ?? ''}`;

/** The keys of the entries that this tab added, which no other tab can be sending yet. */
export const addedHere = new Set<string>();

export function addToOutbox(identity: Identity, words: Pick<Entry, 'sessionId' | 'text' | 'attachments' | 'steer'>) {
  const entry: Entry = { ...words, author: authorOf(identity), key: newIdempotencyKey(), addedAt: Date.now() };
  addedHere.add(entry.key);
  writeDurable(entryKey(entry), entry);
}

export const readEntry = (id: EntryId): Entry | undefined => readDurable(entryKey(id));

export function amendEntry(id: EntryId, fields: Partial<Entry>): void {
  const entry = readEntry(id);
  if (entry) writeDurable(entryKey(id), { ...entry, ...fields });
}

export const progressOf = (id: EntryId): Progress => readDurable(progressKey(id)) ?? {};

export function setProgress(id: EntryId, progress: Progress): void {
  const entry = readEntry(id);
  const isNews = JSON.stringify(progress) !== JSON.stringify(progressOf(id));
  if (entry && !entry.acceptedAs && isNews) writeDurable(progressKey(id), progress);
}

/** Keeps the entry's words, and lets go of its files, which are now in the workdir. */
export function markAccepted(entry: Entry, { id }: Steer | Turn): void {
  const attachments = entry.attachments.map(({ name, block }) => ({ name, block }));
  amendEntry(entry, { acceptedAs: id, attachments, failure: undefined });
  writeDurable(progressKey(entry), undefined);
  releaseFiles(entry.attachments);
}

export function removeFromOutbox(id: EntryId): void {
  writeDurable(entryKey(id), undefined);
  writeDurable(progressKey(id), undefined);
}

export const survivesReload = (entry: Entry): boolean =>
  ![entryKey(entry), ...uploadsIn(entry.attachments).map(({ fileKey }) => fileKey)].some(isUnsaved);

/** The entries of one session, or with no id those of all, oldest first. */
export function useOutbox(sessionId?: string): Entry[] {
  useDurableChanges('outbox ');
  return listDurable<Entry>(`outbox entry ${sessionId ? `${sessionId} ` : ''}`).sort((a, b) => a.addedAt - b.addedAt);
}

/** The entry that a steer was sent from, if this browser still has it. */
export function useEntryOf({ session_id, client_id }: Steer): Entry | undefined {
  const id = { sessionId: session_id, key: client_id ?? '' };
  useDurableChanges(entryKey(id));
  return readEntry(id);
}

/** Listeners for what each entry became, which the stream may be slower to say. */
export const receiptWatchers = new Set<(receipt: Steer | Turn) => void>();
