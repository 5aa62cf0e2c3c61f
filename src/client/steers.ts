// How the client, the terminal and the dashboard read a steer's receipt.
import type { Steer } from '../protocol/steers.ts';

export const UNSETTLED: Steer['status'][] = ['pending', 'sending'];

export const isSettled = ({ status }: Steer): boolean => !UNSETTLED.includes(status);

export const WHY_DROPPED: Record<NonNullable<Steer['reason']>, string> = {
  interrupted: 'the turn was interrupted',
  server_restart: 'the server restarted',
  shutdown: 'the server shut down',
  turn_ended: 'the turn ended first',
  token_budget: 'the session ran out of tokens',
};
