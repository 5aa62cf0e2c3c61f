// What the client, the terminal, editors and the dashboard share about steers.
import { type SteerDefaults, steerOptions } from '../protocol/intents.ts';
import type { Intent, Steer } from '../protocol/steers.ts';

const MAX_WAIT_MS = 2000;

/** The `max_wait_ms` for a steer from a person who is watching, unless it would wait less than that anyway. */
export function maxWaitOf(session: SteerDefaults, intent?: Intent): number | undefined {
  const { max_wait_ms } = steerOptions(session, { intent });
  return max_wait_ms === null || max_wait_ms > MAX_WAIT_MS ? MAX_WAIT_MS : undefined;
}

export const UNSETTLED: Steer['status'][] = ['pending', 'sending'];

export const isSettled = ({ status }: Pick<Steer, 'status'>): boolean => !UNSETTLED.includes(status);

/** Whether a restart took a steer from its turn, before the model read it or after. Its words must be sent again. */
export const isLost = ({ reason }: Pick<Steer, 'reason'>): boolean =>
  reason === 'server_restart' || reason === 'shutdown';

export const WHY_DROPPED: Record<NonNullable<Steer['reason']>, string> = {
  interrupted: 'the turn was interrupted',
  server_restart: 'the server restarted',
  shutdown: 'the server shut down',
  turn_ended: 'the turn ended first',
  token_budget: 'the session ran out of tokens',
};

/** A steer's status, in words. */
export function receiptOf({ status, step, reason, promoted_turn_id }: Steer): string {
  if (status === 'delivered' && reason) return `lost after it was read (${WHY_DROPPED[reason] ?? reason})`;
  if (status === 'delivered') return `delivered at step ${step}`;
  if (status === 'promoted') return `promoted to ${promoted_turn_id}`;
  if (status === 'dropped' && reason) return `dropped (${WHY_DROPPED[reason] ?? reason})`;
  return status;
}
