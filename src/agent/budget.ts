import type { SessionRows } from '../db/schema.ts';
import { Refusal } from '../protocol/errors.ts';
import { totalOf } from '../protocol/usage.ts';

/** Null if the session has no budget. */
export const budgetLeft = ({ settings: { token_budget }, counters }: SessionRows): number | null =>
  token_budget === null ? null : Math.max(0, token_budget - totalOf(counters.usage));

export const isOverBudget = (session: SessionRows): boolean => budgetLeft(session) === 0;

export function refuseIfOverBudget(session: SessionRows): void {
  if (!isOverBudget(session)) return;
  const used = `The session has used ${totalOf(session.counters.usage)} tokens`;
  const detail = `${used}, and its token_budget is ${session.settings.token_budget}. Raise that to go on.`;
  throw new Refusal('budget_exhausted', detail);
}
