import { and, count, desc, eq, inArray, lte, type SQLWrapper } from 'drizzle-orm';
import type { Dialect } from './dialect.ts';

export type WebhookOperation =
  /** Changes nothing if the webhook has had more than `attempts`, which means that another node was quicker. */
  | { type: 'claim_webhook'; id: string; attempts: number; claim: string; due_at: string }
  | { type: 'delete_webhooks'; ids: string[] }
  | { type: 'delete_steer_webhooks'; session_id: string; steer_id: string };

export function webhookQuery(operation: WebhookOperation, { db, tables: { webhooks } }: Dialect): SQLWrapper {
  switch (operation.type) {
    case 'claim_webhook': {
      const { id, attempts, claim, due_at } = operation;
      const isUnclaimed = and(eq(webhooks.id, id), eq(webhooks.attempts, attempts));
      return db
        .update(webhooks)
        .set({ attempts: attempts + 1, claim, due_at })
        .where(isUnclaimed);
    }
    case 'delete_webhooks':
      return db.delete(webhooks).where(inArray(webhooks.id, operation.ids));
    case 'delete_steer_webhooks': {
      const { session_id, steer_id } = operation;
      return db.delete(webhooks).where(and(eq(webhooks.session_id, session_id), eq(webhooks.steer_id, steer_id)));
    }
  }
}

export function createWebhookReads({ db, tables: { webhooks } }: Dialect) {
  const { id, due_at, position } = webhooks;
  return {
    webhook: async (wanted: string) => (await db.select().from(webhooks).where(eq(id, wanted)))[0],
    dueWebhooks: async (now: string, limit: number) =>
      db.select().from(webhooks).where(lte(due_at, now)).orderBy(due_at, position).limit(limit),
    webhookCount: async () => (await db.select({ count: count() }).from(webhooks))[0]?.count ?? 0,
    /** The ids of some that are not among the `newest`. An id begins with its time. */
    webhooksBeyond: async (newest: number, limit: number) =>
      (await db.select({ id }).from(webhooks).orderBy(desc(id)).limit(limit).offset(newest)).map((row) => row.id),
  };
}
