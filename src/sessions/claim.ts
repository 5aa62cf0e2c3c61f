import { successorOf } from '../agent/selectors.ts';
import type { SessionRows } from '../db/schema.ts';
import { Elsewhere, type Membership } from './membership.ts';
import type { Memory } from './memory.ts';
import type { Runtime } from './runtime.ts';

/**
 * Gives a session's rows on PostgreSQL. It is claimed, unless it has no owner and is only to be read. What memory has
 * of it is kept only if no other node has claimed it in between.
 */
export async function claimRows(
  runtime: Runtime,
  cluster: Membership,
  memory: Memory,
  id: string,
  toClaim: boolean,
): Promise<SessionRows | undefined> {
  const parked = memory.parked(id);
  const forgetUnlessAt = (epoch: number | undefined) => {
    if (epoch !== (parked ?? memory.peek(id)?.rows.counters)?.epoch) memory.forget(id);
  };
  if (!toClaim && !parked) {
    const rows = await runtime.store.read.session(id);
    forgetUnlessAt(rows?.counters.epoch);
    if (!rows?.counters.node) return rows;
  }
  const successor = !parked && successorOf(runtime);
  if (successor) throw new Elsewhere(successor);
  const rows = await cluster.claim(id, parked?.epoch).catch((error) => {
    if (error instanceof Elsewhere) memory.forget(id);
    throw error;
  });
  forgetUnlessAt(rows && rows.counters.epoch - 1);
  if (parked && rows) parked.epoch = rows.counters.epoch;
  return rows;
}
