// What is at a path is one short text, so that two states are the same if their texts are.
//
//   100644 HASH   a file, with its mode       40755          a folder
//   120777 HASH   a link                      ? REASON ID    something that is not covered
import type { NotCovered } from '../../protocol/changes.ts';

/** Null means that nothing is there. */
export type State = string | null;

export type Reason = NotCovered['reason'];

const TYPES = { file: 0o100000, link: 0o120000, folder: 0o40000 };
type Type = keyof typeof TYPES;

/** Setuid and setgid are left out, since they were not granted to what a rewind writes. */
export const stateOf = (type: Type, mode: number, hash?: string): string =>
  (TYPES[type] | (mode & 0o777)).toString(8) + (hash ? ` ${hash}` : '');

/** `id` changes when the file does. A folder has none. */
export const uncovered = (reason: Reason, id = 'folder'): string => `? ${reason} ${id}`;

export const reasonIn = (state: State): Reason | undefined =>
  state?.startsWith('?') ? (state.split(' ')[1] as Reason) : undefined;

export const idIn = (state: State): string | undefined => (reasonIn(state) ? state?.split(' ')[2] : undefined);

export const hashIn = (state: State): string | undefined => (state?.startsWith('1') ? state.slice(7) : undefined);

export const modeIn = (state: string): number => Number.parseInt(state, 8) & 0o777;

export const isLink = (state: State): boolean => !!state?.startsWith('12');

export const isFolder = (state: State): boolean => !!state?.startsWith('4');

export const isUncoveredFolder = (state: State): boolean => idIn(state) === 'folder';
