import { digest } from '../../ids.ts';
import type { Outcome } from '../../protocol/tools.ts';
import type { Call, TurnState } from '../turn/state.ts';

const FAILURES_BEFORE_NOTICE = 3;

/** Counts the failures of each call since anything last changed, and gives the words for a model that is going in circles. */
export function noteRepeat(
  { failures }: TurnState,
  { row, input, readOnly }: Call,
  outcome: Outcome,
): string | undefined {
  if (outcome === 'ok' && !readOnly) failures.clear();
  if (outcome !== 'error' && outcome !== 'denied') return undefined;
  const key = digest(JSON.stringify([row.name, Object.entries(input).sort(([a], [b]) => (a < b ? -1 : 1))]));
  const count = (failures.get(key) ?? 0) + 1;
  failures.set(key, count);
  if (count < FAILURES_BEFORE_NOTICE) return undefined;
  return `[Notice from the server: this same call has now failed ${count} times. Do not repeat it as it is. Try another way, or tell the user what is in the way.]`;
}
