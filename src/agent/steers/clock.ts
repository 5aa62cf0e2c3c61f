// Measures how long steers have waited for running calls, against their `max_wait_ms`.

import { MAX_DELAY_MS } from '../../time.ts';
import { setEffect } from '../outputs.ts';
import { isAtQueuedTask, isPaused, runningCalls } from '../selectors.ts';
import type { Clock, SessionState, TurnState } from '../state.ts';

export const readClock = ({ total, startedAt }: Clock, now: number): number => total + (now - (startedAt ?? now));

export const clockShouldRun = (turn: TurnState): boolean =>
  (runningCalls(turn).length > 0 || isAtQueuedTask(turn)) && !isPaused(turn);

/** The reading at which the first pending steer stops waiting. It is infinite if none ever does. */
export function dueAt({ steers, clock }: TurnState): number {
  let first = Number.POSITIVE_INFINITY;
  for (const { id, status, max_wait_ms } of steers.values())
    if (status === 'pending' && max_wait_ms !== null)
      first = Math.min(first, (clock.acceptedAt.get(id) ?? 0) + max_wait_ms);
  return first;
}

/** Starts or stops the turn's clock, and sets a timer for the first steer that will be due. */
export function updateClock(session: SessionState, turn: TurnState, now: number): void {
  const { clock } = turn;
  const reading = readClock(clock, now);
  const runs = clockShouldRun(turn);
  clock.total = reading;
  clock.startedAt = runs ? now : undefined;
  const due = runs ? dueAt(turn) : reading;
  const alarm = due > reading && Number.isFinite(due) ? due : undefined;
  if (alarm === clock.alarm) return;
  clock.alarm = alarm;
  const ms = Math.min(Math.ceil(due - reading), MAX_DELAY_MS);
  setEffect(session, turn, 'clock', alarm === undefined ? null : { type: 'timer', ms, report: { type: 'steer_due' } });
}
