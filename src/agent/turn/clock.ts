import { type Clock, isPaused, runningCalls, type TurnState } from './state.ts';

export const readClock = ({ total, startedAt }: Clock, now: number): number => total + (now - (startedAt ?? now));

export const clockShouldRun = (turn: TurnState): boolean => runningCalls(turn).length > 0 && !isPaused(turn);

/** The reading at which the first pending steer stops waiting. It is infinite if none ever does. */
export function dueAt({ steers, clock }: TurnState): number {
  let first = Number.POSITIVE_INFINITY;
  for (const { id, status, max_wait_ms } of steers.values())
    if (status === 'pending' && max_wait_ms !== null)
      first = Math.min(first, (clock.acceptedAt.get(id) ?? 0) + max_wait_ms);
  return first;
}
