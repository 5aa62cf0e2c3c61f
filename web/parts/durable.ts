// What people have typed or attached. It is in IndexedDB, which outlives the browser and holds whole files. Each tab
// reads and writes a copy in memory, and tells the other tabs which key to read again.
import { useLayoutEffect, useState } from 'preact/hooks';
import { load, save } from './storage.ts';

/** Servers under different prefixes share an origin, and so its storage. */
const NAME = `midturn at ${location.pathname}`;
const TABLE = 'records';
const UNFINISHED = `unfinished writes at ${location.pathname}`;

/** Files have a database of their own: copying a large one takes seconds, and holds up every other write there. */
const DATABASES = ['words', 'files'] as const;
type Database = (typeof DATABASES)[number];
const databaseOf = (key: string): Database => (key.startsWith('file ') ? 'files' : 'words');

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
/** The writes that are under way. Leaving the page can abort them, so the tab's next page makes them again. */
const unfinished = new Set<Row>();
const watchers = new Set<(key: string) => void>();
const channel = new BroadcastChannel(NAME);
const connections = new Map<Database, IDBDatabase>();

/** Makes one request in a transaction of its own. Committing at once saves waiting for its result first. */
function transact<Result>(
  name: Database,
  mode: IDBTransactionMode,
  ask: (table: IDBObjectStore) => IDBRequest<Result>,
) {
  return new Promise<Result>((resolve, reject) => {
    const database = connections.get(name);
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
  const erase = () => transact(databaseOf(key), 'readwrite', (table) => table.delete(key));
  const row: Row = { key, value, writtenAt: Date.now() };
  if (databaseOf(key) === 'words') unfinished.add(row);
  try {
    await (value === undefined ? erase() : transact(databaseOf(key), 'readwrite', (table) => table.put(row)));
    unsaved.delete(key);
    channel.postMessage(key);
  } catch {
    if (values.get(key) !== value) return;
    unsaved.add(key);
    remember(key, value);
    // A reload must not bring the former value back.
    await erase().catch(() => undefined);
  } finally {
    unfinished.delete(row);
  }
}

async function readAgain(key: string): Promise<void> {
  const before = values.get(key);
  const row = await transact<Row | undefined>(databaseOf(key), 'readonly', (table) => table.get(key));
  // A write that this tab has made meanwhile is newer.
  if (values.get(key) === before) remember(key, row?.value);
}

async function openDatabase(name: Database): Promise<Row[]> {
  const database = await new Promise<IDBDatabase>((resolve, reject) => {
    const request = indexedDB.open(`${NAME} ${name}`);
    request.onupgradeneeded = () => request.result.createObjectStore(TABLE, { keyPath: 'key' });
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
  connections.set(name, database);
  const rows = await transact<Row[]>(name, 'readonly', (table) => table.getAll());
  for (const { key, value, writtenAt } of rows) {
    if (Date.now() - writtenAt < LIFETIME_MS) values.set(key, value);
    else writeDurable(key, undefined);
  }
  return rows;
}

/** Loads the copy in memory. Where the browser refuses storage, that copy is all there is. */
export async function openDurable(): Promise<void> {
  // Until a database is open, what changes in it is yet to be loaded.
  channel.onmessage = ({ data: key }) => connections.has(databaseOf(key)) && readAgain(key);
  const rows = (await Promise.all(DATABASES.map((name) => openDatabase(name).catch(() => [])))).flat();
  for (const { key, value, writtenAt } of load<Row[]>('sessionStorage', UNFINISHED, [])) {
    if (!rows.some((row) => row.key === key && row.writtenAt > writtenAt)) writeDurable(key, value);
  }
  save('sessionStorage', UNFINISHED, undefined);
  addEventListener('pagehide', () => {
    const newest = new Map([...unfinished].map((row) => [row.key, row]));
    save('sessionStorage', UNFINISHED, newest.size ? [...newest.values()] : undefined);
  });
}

export const readDurable = <Value>(key: string) => values.get(key) as Value | undefined;

export const listDurable = <Value>(prefix: string): Value[] =>
  [...values].flatMap(([key, value]) => (key.startsWith(prefix) ? [value as Value] : []));

/** Writing `undefined` erases the record. */
export function writeDurable(key: string, value: unknown): void {
  remember(key, value);
  void store(key, value);
}

/** Resolves to the file's key once it is stored. What is read from then on is the copy, so the original may change. */
export async function writeDurableFile(name: string, file: File): Promise<string> {
  const key = `file ${name}`;
  remember(key, file);
  await store(key, file);
  if (!unsaved.has(key)) await readAgain(key);
  return key;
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
