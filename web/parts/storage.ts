// Small values that are read at once: tokens and preferences. What people type is in `durable.ts`.
import { useLayoutEffect, useState } from 'preact/hooks';

const PREFIX = 'midturn ';

/** Stands in where the browser refuses storage or it is full: the value then lasts until the page is left. */
const unsaved = new Map<string, unknown>();
const watchers = new Set<(key: string) => void>();

function announce(key: string): void {
  for (const watcher of watchers) watcher(key);
}

addEventListener('storage', ({ key }) => key?.startsWith(PREFIX) && announce(key.slice(PREFIX.length)));

type Area = 'sessionStorage' | 'localStorage';

function inStorage<Result>(area: Area, use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(window[area]);
  } catch {
    return undefined;
  }
}

export function load<Value>(area: Area, key: string, fallback: Value): Value {
  if (unsaved.has(key)) return (unsaved.get(key) as Value) ?? fallback;
  return inStorage(area, (storage) => JSON.parse(storage.getItem(PREFIX + key) ?? 'null')) ?? fallback;
}

export function save(area: Area, key: string, value: unknown): void {
  unsaved.set(key, value);
  inStorage(area, (storage) => {
    if (value) storage.setItem(PREFIX + key, JSON.stringify(value));
    else storage.removeItem(PREFIX + key);
    unsaved.delete(key);
  });
  // If the new value does not fit, a reload must not bring the old one back.
  if (unsaved.has(key)) inStorage(area, (storage) => storage.removeItem(PREFIX + key));
  announce(key);
}

/** Erases everything that the dashboard has stored in this tab. */
export function clearTab(): void {
  const stored = (inStorage('sessionStorage', Object.keys) ?? []).filter((name) => name.startsWith(PREFIX));
  for (const key of [...unsaved.keys(), ...stored.map((name) => name.slice(PREFIX.length))]) {
    save('sessionStorage', key, undefined);
  }
}

/** State that outlives its component, and is shared by all that use its key, in every tab for `localStorage`. */
export function useStored<Value>(area: Area, key: string, fallback: Value) {
  const [value, setValue] = useState(() => load(area, key, fallback));
  useLayoutEffect(() => {
    const watcher = (changed: string) => changed === key && setValue(load(area, key, fallback));
    watchers.add(watcher);
    return () => void watchers.delete(watcher);
  }, [key]);
  const update = (change: (current: Value) => Value) => save(area, key, change(load(area, key, fallback)));
  return [value, update] as const;
}
