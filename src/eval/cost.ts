import type { Usage } from '../protocol/usage.ts';

/** A request and its reply, with a little thinking. */
const TOKENS_PER_STEP = 1600;
/** A lookup, a write and an answer. After a steer, the lookup's result has to be read from its job too. */
const STEPS_PER_TURN = 4;

export interface Cost {
  steps: number;
  usage: Usage;
}

/** In and out, cached or not. */
export const tokensOf = (usage: Usage): number => Object.values(usage).reduce((sum, tokens) => sum + tokens);

/** What counts against the budget, which has to bind a provider that reports no usage too. */
export const chargeFor = ({ steps, usage }: Cost): number => tokensOf(usage) || steps * TOKENS_PER_STEP;

export function estimate(turns: number): { requests: number; tokens: number } {
  const requests = Math.round(turns * STEPS_PER_TURN);
  return { requests, tokens: requests * TOKENS_PER_STEP };
}
