import type { TurnEnd } from '../agent/state.ts';
import type { EphemeralJson } from '../agent/turns/ephemeral.ts';
import type { SessionRows } from '../db/schema.ts';
import { Refusal } from '../protocol/errors.ts';

/** What sessions need to know of the other nodes, when there can be any. */
export interface Membership {
  /** This node's id. */
  readonly node: string;
  /** False once another node may have taken this one's sessions. */
  readonly isLeased: boolean;
  /** Whether another node still has its lease, as the database has it now. */
  isAlive(node: string): Promise<boolean>;
  /** A node that would take this one's work, if there is any. */
  successor(): string | undefined;
  /** Makes a session this node's, or throws `Elsewhere`. `epoch` is the last at which it was, or was handed over. */
  claim(id: string, epoch: number | undefined): Promise<SessionRows | undefined>;
  /** Does some work while no other node does any with this key. */
  exclusively<Result>(key: string, work: () => Promise<Result>): Promise<Result>;
  /** Resolves once the session is no longer this node's. */
  handOver(to: string, handOver: HandOver): Promise<void>;
}

/** The part of a session that is not in the store, on its way to another node. */
export interface HandOver {
  id: string;
  epoch: number;
  unstored: EphemeralJson | undefined;
  end: TurnEnd | undefined;
}

/** Nothing has been done, and the caller should ask `node` or, without one, look for the session's node again. */
export class Elsewhere extends Refusal {
  readonly node: string | undefined;

  constructor(node?: string) {
    super('unavailable', "The session's node cannot be reached, or is handing it over. Try again shortly.");
    this.node = node;
  }
}
