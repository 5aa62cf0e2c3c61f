import { causeOf, connect, type Postgres } from '../db/postgres/connect.ts';
import {
  type LeasedNode,
  type NodeRow,
  otherNodes,
  removeExpiredNodes,
  removeNode,
  renewNode,
} from '../db/postgres/ownership.ts';
import type { Logger } from '../log.ts';

/** A node stops at this share of its lease, so that its tools are dead before another node takes their turns. */
const SAFE_SHARE = 0.9;

/** A node's row in the database, which says that the node is alive. The lease has a connection of its own, so no load can delay it. */
export class Lease {
  readonly #db: Postgres;
  readonly #ms: number;
  readonly #log: Logger;
  readonly #onLapse: () => void;
  #heldUntil = 0;
  #lapse: NodeJS.Timeout | undefined;
  /** For all that a new node knows, an outage has only just ended. */
  #lastTrouble = performance.now();

  constructor(url: string, ms: number, log: Logger, onLapse: () => void) {
    this.#db = connect(url, { connectMs: ms / 2, statementMs: ms / 2, answerMs: ms / 2, idleMs: ms / 2 });
    this.#ms = ms;
    this.#log = log;
    this.#onLapse = onLapse;
  }

  /** The lease is timed by this process's steady clock, from before the renewal was sent, so it never outlasts the database's. */
  get isHeld(): boolean {
    return performance.now() < this.#heldUntil;
  }

  /** Renews the lease and returns the other living nodes, or undefined if the database is away. */
  async renew(node: NodeRow): Promise<LeasedNode[] | undefined> {
    const sentAt = performance.now();
    try {
      if (!(await renewNode(this.#db, node, this.#ms)) || !this.isHeld) this.#end();
      this.#heldUntil = sentAt + this.#ms * SAFE_SHARE;
      clearTimeout(this.#lapse);
      this.#lapse = setTimeout(() => this.#end(), this.#heldUntil - performance.now()).unref();
      // After an outage every lease has run out, and the others need time to renew theirs too.
      if (sentAt - this.#lastTrouble > this.#ms / 2) await removeExpiredNodes(this.#db);
      return await otherNodes(this.#db, node.id);
    } catch (error) {
      this.#lastTrouble = performance.now();
      this.#log.error({ error: causeOf(error) }, 'could not renew the lease');
      return undefined;
    }
  }

  /** Lets other nodes take at once whatever is still this one's. */
  async giveUp(id: string): Promise<void> {
    clearTimeout(this.#lapse);
    await removeNode(this.#db, id).catch(() => undefined);
    await this.#db.$client.close();
  }

  #end(): void {
    if (this.#heldUntil === 0) return;
    this.#heldUntil = 0;
    this.#lastTrouble = performance.now();
    this.#log.error('the lease has run out, so turns and tools stop');
    this.#onLapse();
  }
}
