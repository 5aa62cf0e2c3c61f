import type { Steer } from '../client.ts';

const WHY_DROPPED: Record<NonNullable<Steer['reason']>, string> = {
  interrupted: 'the turn was interrupted',
  server_restart: 'the server restarted',
  shutdown: 'the server shut down',
  turn_ended: 'the turn ended first',
};

/** Where a steer stands, in words. */
export function receiptOf({ status, step, reason, promoted_turn_id }: Steer): string {
  if (status === 'delivered') return `delivered at step ${step}`;
  if (status === 'promoted') return `promoted to ${promoted_turn_id}`;
  if (status === 'dropped' && reason) return `dropped (${WHY_DROPPED[reason] ?? reason})`;
  return status;
}

export const isSettled = ({ status }: Steer): boolean => status !== 'pending' && status !== 'sending';
