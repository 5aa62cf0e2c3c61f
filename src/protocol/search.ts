// What a search for sessions matches, in the server and in a list that is kept current from events.
import type { Session } from './sessions.ts';

/** Upper case has one form of each letter, where lower case has two of sigma. Controls would end a LIKE. */
export const foldCase = (text: string): string =>
  text
    .normalize('NFKC')
    .toLowerCase()
    .toUpperCase()
    .replace(/\p{Cc}/gu, ' ');

/** Fewer characters would be found in many ids by chance. */
export const mayBeInId = (search: string): boolean => /^\w{6,}$/.test(search);

export const matchesSearch = ({ id, title }: Pick<Session, 'id' | 'title'>, search: string): boolean =>
  foldCase(title ?? '').includes(foldCase(search)) || (mayBeInId(search) && id.includes(search.toLowerCase()));
