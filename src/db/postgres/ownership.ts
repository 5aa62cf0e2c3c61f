// Which nodes live, and which of them runs a session. PostgreSQL's clock and row locks decide both.
import { and, eq, isNotNull, isNull, lt, ne, notExists, or, sql } from 'drizzle-orm';
import type { SessionRows } from '../schema.ts';
import type { Postgres } from './connect.ts';
import { type Receipt, storeReceipt } from './receipts.ts';
import { counters, nodes, sessions } from './schema.ts';

export type LeasedNode = typeof nodes.$inferSelect;
export type NodeRow = Omit<LeasedNode, 'expires_at'>;

const hasNoLiveNode = (db: Postgres) => notExists(db.select({}).from(nodes).where(eq(nodes.id, counters.node)));

/** Returns false when the node had no row, so that no session was its own. */
export async function renewNode(db: Postgres, node: NodeRow, leaseMs: number): Promise<boolean> {
  const renewed = { ...node, expires_at: sql`now() + ${leaseMs} * interval '1 millisecond'` };
  if ((await db.update(nodes).set(renewed).where(eq(nodes.id, node.id))).rowCount) return true;
  await db.insert(nodes).values(renewed);
  return false;
}

export const removeNode = (db: Postgres, id: string) => db.delete(nodes).where(eq(nodes.id, id));

export const removeExpiredNodes = (db: Postgres) => db.delete(nodes).where(lt(nodes.expires_at, sql`now()`));

export const otherNodes = (db: Postgres, id: string): Promise<LeasedNode[]> =>
  db.select().from(nodes).where(ne(nodes.id, id));

/**
 * Makes a session this node's and raises its epoch, which fences off every earlier node. Returns undefined when another
 * node has it, unless that node has handed it over at the epoch `known`, and when an earlier try has landed.
 */
export async function claimSession(db: Postgres, id: string, node: string, receipt: Receipt, known = -1) {
  const isFree = or(isNull(counters.node), eq(counters.node, node), eq(counters.epoch, known), hasNoLiveNode(db));
  const stored = db.$with('receipt', {}).as(sql.raw(storeReceipt(receipt)));
  const [rows] = await db
    .with(stored)
    .update(counters)
    .set({ node, epoch: sql`${counters.epoch} + 1` })
    .from(sessions)
    .where(
      and(
        eq(counters.session_id, id),
        eq(sessions.id, counters.session_id),
        isFree,
        sql`exists (select from ${stored})`,
      ),
    )
    .returning({ settings: sessions, counters });
  return rows as SessionRows | undefined;
}

/** Sessions whose node is gone, running ones first. Each node gets its own order, so that they share the work. */
export async function findOrphans(db: Postgres, limit: number): Promise<string[]> {
  const orphans = await db
    .select({ id: counters.session_id })
    .from(counters)
    .where(and(isNotNull(counters.node), hasNoLiveNode(db)))
    .orderBy(ne(counters.status, 'running'), sql`random()`)
    .limit(limit);
  return orphans.map(({ id }) => String(id));
}

export async function sessionsOf(db: Postgres, node: string): Promise<string[]> {
  const claimed = await db.select({ id: counters.session_id }).from(counters).where(eq(counters.node, node));
  return claimed.map(({ id }) => String(id));
}
