import type { Reads } from './reads.ts';
import type { Change } from './writes.ts';

/** The database as the rest of the server sees it. Any call may be slow. */
export interface Store {
  readonly read: Reads;
  /** Applies all the changes, in order, or rejects with the refusal `unavailable` and applies none. */
  commit(changes: readonly Change[]): Promise<void>;
  /** Erases the copies of deleted text that the database's files may still contain. */
  scrub(): Promise<void>;
}
