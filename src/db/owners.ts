// An owner's row: its limits, what it has used, and its erasure.
import {
  and,
  type Column,
  count,
  eq,
  inArray,
  isNotNull,
  isNull,
  notLike,
  or,
  type SQLWrapper,
  sql,
} from 'drizzle-orm';
import type { Settings } from '../config.ts';
import type { OwnerLimits } from '../protocol/owners.ts';
import { NO_USAGE, type Spent, totalOf, Usage } from '../protocol/usage.ts';
import type { Dialect } from './dialect.ts';
import type { OwnerRow } from './schema.ts';

export const USAGE_COLUMNS = Usage.keyof().options;

export const newOwner = (id: string): OwnerRow => ({
  id,
  token_budget: null,
  max_sessions: null,
  max_running_turns: null,
  ...NO_USAGE,
  cost: 0,
  erased_at: null,
});

export const limitsOf = (row: OwnerRow, server: Settings): OwnerLimits => ({
  token_budget: row.token_budget ?? server.ownerTokenBudget ?? null,
  max_sessions: row.max_sessions ?? server.ownerMaxSessions ?? null,
  max_running_turns: row.max_running_turns ?? server.ownerMaxRunningTurns ?? null,
});

export const hasSpentBudget = (row: OwnerRow, server: Settings): boolean =>
  totalOf(row) >= (limitsOf(row, server).token_budget ?? Number.POSITIVE_INFINITY);

/** In SQL a sum with null is null, so one unknown cost makes the owner's unknown. */
export function chargeOwner({ db, tables: { owners } }: Dialect, id: string, { usage, cost }: Spent): SQLWrapper {
  const sums = [...USAGE_COLUMNS, 'cost' as const].map((name) => [
    name,
    sql`${owners[name]} + excluded.${sql.raw(name)}`,
  ]);
  return db
    .insert(owners)
    .values({ ...newOwner(id), ...usage, cost })
    .onConflictDoUpdate({ target: owners.id, set: Object.fromEntries(sums) });
}

/** Marks an owner, and ends every token that reaches any of its sessions. */
export function beginErasure({ db, tables }: Dialect, id: string, erased_at: string): SQLWrapper[] {
  const { listings, owners, tokens } = tables;
  const sessions = db.select({ id: listings.session_id }).from(listings).where(eq(listings.owner, id));
  return [
    db
      .insert(owners)
      .values({ ...newOwner(id), erased_at })
      .onConflictDoUpdate({ target: owners.id, set: { erased_at } }),
    db.delete(tokens).where(or(eq(tokens.owner, id), inArray(tokens.session_id, sessions))),
  ];
}

export function createOwnerReads({ db, tables: { listings, owners, turns } }: Dialect) {
  const isRootOf = (owner: string | Column) => and(eq(listings.owner, owner), notLike(listings.session_id, '%.%'));
  const byId = db
    .select()
    .from(owners)
    .where(eq(owners.id, sql`${sql.param(sql.placeholder('id'), owners.id)}`))
    .prepare();
  const idsOf = (rows: { id: string }[]) => rows.map(({ id }) => id);
  return {
    owner: async (id: string): Promise<OwnerRow> => (await byId.execute({ id }))[0] ?? newOwner(id),
    sessionCount: async (owner: string) =>
      (await db.select({ n: count() }).from(listings).where(isRootOf(owner)))[0]?.n ?? 0,
    /** The owner's sessions that have a turn, be it only a queued one. The few open turns are looked at first. */
    async sessionsWithTurns(owner: string) {
      const found = db.select({ id: turns.session_id }).from(turns).crossJoin(listings);
      const isOwners = and(eq(listings.session_id, turns.session_id), isRootOf(owner));
      return idsOf(await found.where(and(isNull(turns.ended_at), isOwners)).groupBy(turns.session_id));
    },
    ownersBeingErased: async () =>
      idsOf(await db.select({ id: owners.id }).from(owners).where(isNotNull(owners.erased_at))),
    /** Finds none once the erasure is over, so that a slower node cannot delete what the owner has made since. */
    async sessionsToErase(owner: string, limit: number) {
      const found = db.select({ id: listings.session_id }).from(owners).innerJoin(listings, isRootOf(owners.id));
      return idsOf(await found.where(and(eq(owners.id, owner), isNotNull(owners.erased_at))).limit(limit));
    },
  };
}
