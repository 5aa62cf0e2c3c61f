// A child's id is its root's, a dot and a number. So a root's children follow it directly in any index by session.
import { and, type Column, eq, gt, lt, or, type SQL } from 'drizzle-orm';

export const isChildOf = (column: Column, rootId: string): SQL | undefined =>
  and(gt(column, `${rootId}.`), lt(column, `${rootId}/`));

/** Whether a row is the root's or a child's. */
export const isInFamily = (column: Column, rootId: string): SQL | undefined =>
  or(eq(column, rootId), isChildOf(column, rootId));
