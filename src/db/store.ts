import type { Reads } from './reads.ts';
import type { Change } from './writes.ts';

/** The database as the rest of the server sees it. Any call may be slow. */
export interface Store {
  readonly read: Reads;
  /**
   * Applies all the changes or none, and rejects with the refusal `unavailable` unless it knows that it applied them.
   * With a `fence`, it applies none if the session has been claimed again since, or has lost a commit.
   */
  commit(changes: readonly Change[], fence?: Fence): Promise<void>;
  /** Commits one step of long work, at a pace that leaves time for everything else. */
  commitSlice(changes: readonly Change[]): Promise<void>;
  /**
   * Erases the copies of deleted text that the database's files may still contain, if it can. Given a session that has
   * been deleted, it first erases what `recall` has of it, and rejects if that fails.
   */
  scrub(deleted?: string): Promise<void>;
}

export interface Fence {
  session_id: string;
  epoch: number;
  /** The last event that was committed under this claim. A replica that has taken over may lack it. */
  last_event?: number;
}
