// What people have typed or attached. It is in IndexedDB, which outlives the browser and holds whole files. Each tab
// reads and writes a copy in memory, and tells the other tabs which key to read again.
import { useLayoutEffect, useState } from 'preact/hooks';

/** Servers under different prefixes share an origin, and so its storage. */
const NAME = `midturn at ${location.pathname}`;
const TABLE = 'records';

/** A record that has not been written for this long is erased. */
const LIFETIME_MS = 30 * 86_400_000;

interface Row {
  key: string;
  value: unknown;
  writtenAt: number;
}

const values = new Map<string, unknown>();
/** The keys whose last write failed. Their values last until the page is left. */
const unsaved = new Set<string>();
const watchers = new Set<(key: string) => void>();
const channel = new BroadcastChannel(NAME);
let database: IDBDatabase | undefined;

/** Makes one request in a transaction of its own. Committing at once lets a write finish after its page has gone. */
function transact<Result>(mode: IDBTransactionMode, ask: (table: IDBObjectStore) => IDBRequest<Result>) {
  return new Promise<Result>((resolve, reject) => {
    if (!database) throw new Error('The browser refuses storage.');
    const transaction = database.transaction(TABLE, mode);
    const request = ask(transaction.objectStore(TABLE));
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
    transaction.commit();
  });
}

function remember(key: string, value: unknown): void {
  if (value === undefined) values.delete(key);
  else values.set(key, value);
  for (const watcher of watchers) watcher(key);
}

async function store(key: string, value: unknown): Promise<void> {
  const erase = () => transact('readwrite', (table) => table.delete(key));
  const row: Row = { key, value, writtenAt: Date.now() };
  try {
    await (value === undefined ? erase() : transact('readwrite', (table) => table.put(row)));
    unsaved.delete(key);
    channel.postMessage(key);
  } catch {
    if (values.get(key) !== value) return;
    unsaved.add(key);
    remember(key, value);
    // A reload must not bring the former value back.
    await erase().catch(() => undefined);
  }
}

async function readAgain(key: string): Promise<void> {
  const before = values.get(key);
  const row = await transact<Row | undefined>('readonly', (table) => table.get(key));
  // A write that this tab has made meanwhile is newer.
  if (values.get(key) === before) remember(key, row?.value);
}

/** Loads the copy in memory. Where the browser refuses storage, that copy is all there is. */
export async function openDurable(): Promise<void> {
  try {
    database = await new Promise<IDBDatabase>((resolve, reject) => {
      const request = indexedDB.open(NAME);
      request.onupgradeneeded = () => request.result.createObjectStore(TABLE, { keyPath: 'key' });
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
    channel.onmessage = ({ data }) => readAgain(data);
    for (const { key, value, writtenAt } of await transact<Row[]>('readonly', (table) => table.getAll())) {
      if (Date.now() - writtenAt < LIFETIME_MS) values.set(key, value);
      else writeDurable(key, undefined);
    }
  } catch {
    database = undefined;
  }
}

export const readDurable = <Value>(key: string) => values.get(key) as Value | undefined;

export const listDurable = <Value>(prefix: string): Value[] =>
  [...values].flatMap(([key, value]) => (key.startsWith(prefix) ? [value as Value] : []));

/** Writing `undefined` erases the record. */
export function writeDurable(key: string, value: unknown): void {
  remember(key, value);
  void store(key, value);
}

export const isUnsaved = (key: string): boolean => unsaved.has(key);

/** Erases one session's records, whose keys all contain its id, or with no id every record. */
export function eraseDurable(sessionId = ''): void {
  for (const key of [...values.keys()]) if (key.includes(sessionId)) writeDurable(key, undefined);
}

/** Draws the component again when a record whose key has this prefix changes, in any tab. */
export function useDurableChanges(prefix: string): void {
  const [, redraw] = useState({});
  useLayoutEffect(() => {
    const watcher = (key: string) => key.startsWith(prefix) && redraw({});
    watchers.add(watcher);
    return () => void watchers.delete(watcher);
  }, [prefix]);
}

/** One record as state. A value that equals `blank` is not stored. */
export function useDurable<Value>(key: string, blank: Value) {
  useDurableChanges(key);
  const read = () => readDurable<Value>(key) ?? blank;
  const update = (change: (current: Value) => Value) => {
    const next = change(read());
    writeDurable(key, next === blank ? undefined : next);
  };
  return [read(), update] as const;
}
