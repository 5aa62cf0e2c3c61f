import { isObject } from '../protocol/text.ts';

/** Read-only all the way down. */
export type Frozen<T> = T extends object ? { readonly [Key in keyof T]: Frozen<T[Key]> } : T;

/** Plugins share one copy, which none can change. Strings are shared too, so an image costs no more than a word. */
export function frozenCopy<T>(value: T): Frozen<T> {
  if (Array.isArray(value)) return Object.freeze(value.map(frozenCopy)) as Frozen<T>;
  if (!isObject(value)) return value as Frozen<T>;
  const entries = Object.entries(value).map(([key, inner]) => [key, frozenCopy(inner)]);
  return Object.freeze(Object.fromEntries(entries));
}
