import { useState } from 'preact/hooks';

/** Stands in where the browser refuses storage or it is full: the value then lasts until the page is left. */
const unsaved = new Map<string, unknown>();

type Area = 'sessionStorage' | 'localStorage';

export function load<Value>(area: Area, key: string, fallback: Value): Value {
  if (unsaved.has(key)) return (unsaved.get(key) as Value) ?? fallback;
  try {
    return JSON.parse(window[area].getItem(`midturn ${key}`) ?? 'null') ?? fallback;
  } catch {
    return fallback;
  }
}

export function save(area: Area, key: string, value: unknown): void {
  try {
    if (value) window[area].setItem(`midturn ${key}`, JSON.stringify(value));
    else window[area].removeItem(`midturn ${key}`);
    unsaved.delete(key);
  } catch {
    unsaved.set(key, value);
  }
}

/** State that outlives its component. A change is saved even if it comes after the component has gone. */
export function useStored<Value>(area: Area, key: string, fallback: Value) {
  const [value, setValue] = useState(() => load(area, key, fallback));
  const update = (change: (current: Value) => Value) => {
    const next = change(load(area, key, fallback));
    save(area, key, next);
    setValue(next);
  };
  return [value, update] as const;
}
