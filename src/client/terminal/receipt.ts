import type { Steer } from '../client.ts';
import { WHY_DROPPED } from '../steers.ts';

/** A steer's status, in words. */
export function receiptOf({ status, step, reason, promoted_turn_id }: Steer): string {
  if (status === 'delivered') return `delivered at step ${step}`;
  if (status === 'promoted') return `promoted to ${promoted_turn_id}`;
  if (status === 'dropped' && reason) return `dropped (${WHY_DROPPED[reason] ?? reason})`;
  return status;
}
