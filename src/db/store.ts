import type { Reads } from './reads.ts';
import type { Change } from './writes.ts';

/** The database as the rest of the server sees it. Any call may be slow. */
export interface Store {
  readonly read: Reads;
  /**
   * Applies all the changes or none, and rejects with the refusal `unavailable` unless it knows that it applied them.
   * With a `fence`, it applies none if the session has been claimed again since.
   */
  commit(changes: readonly Change[], fence?: Fence): Promise<void>;
  /** Erases the copies of deleted text that the database's files may still contain, if it can. */
  scrub(): Promise<void>;
}

export interface Fence {
  session_id: string;
  epoch: number;
}
