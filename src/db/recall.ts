// What the search behind the `recall` plugin is, on either database.
import type { Message } from '../protocol/content.ts';
import { isBlank, textOf, wholeCharacters } from '../protocol/text.ts';
import { passagesOf, termsOf } from './passages.ts';

export type Passage = Pick<Message, 'role' | 'created_at'> & { text: string };

export interface Search {
  scope: string;
  /** The session that asks. Its own passages are left out, and so are those of any other owner than its own. */
  asker: string;
  limit: number;
}

/** Full-text search over what was said in sessions that have a memory scope. It trails the history, and catches up. */
export interface Recall {
  /** Indexes what is new: at least that of a scope, if one is given. */
  catchUp(scope?: string): Promise<void>;
  /** The passages of a scope's other sessions that best match a text, best first. */
  search(text: string, search: Search): Promise<Passage[]>;
}

const MAX_MESSAGE_LENGTH = 20_000;
const QUERY_END_LENGTH = 1000;
const QUERY_END_TERMS = 48;
export const MAX_CANDIDATES = 1000;

/** A scope is a string or, since user ids often are, a whole number. With anything else a session has none. */
export function scopeOf({ memory_scope: scope }: Readonly<Record<string, unknown>>): string | undefined {
  if (Number.isSafeInteger(scope)) return String(scope);
  return typeof scope === 'string' && !isBlank(scope) ? scope : undefined;
}

/** The two ends of a text. In a long prompt, the question comes before or after what was pasted. */
export function queryTerms(text: string, scope: string): string[] {
  const head = termsOf(text.slice(0, QUERY_END_LENGTH), scope).slice(0, QUERY_END_TERMS);
  const tail = termsOf(text.slice(-QUERY_END_LENGTH), scope).slice(-QUERY_END_TERMS);
  return [...new Set([...head, ...tail])];
}

export function passagesIn({ role, content }: Pick<Message, 'role' | 'content'>): string[] {
  const said = textOf(content, role === 'user' ? '\n' : '');
  return passagesOf(said.slice(0, wholeCharacters(said, MAX_MESSAGE_LENGTH)));
}
