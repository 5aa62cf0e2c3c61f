import * as z from 'zod';

export const Usage = z
  .object({
    input_tokens: z.int(),
    output_tokens: z.int(),
    cache_creation_input_tokens: z.int(),
    cache_read_input_tokens: z.int(),
  })
  .meta({ id: 'Usage' });
export type Usage = z.infer<typeof Usage>;

export const NO_USAGE: Readonly<Usage> = {
  input_tokens: 0,
  output_tokens: 0,
  cache_creation_input_tokens: 0,
  cache_read_input_tokens: 0,
};

/** What a `token_budget` caps. */
export const totalOf = (usage: Usage): number =>
  usage.input_tokens + usage.output_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens;

export const Cost = z
  .number()
  .nullable()
  .describe('In the currency of `MIDTURN_PRICES`. Null if any part of the usage has no known price');

/** What one or more model calls have used, and what that cost. */
export interface Spent {
  usage: Usage;
  cost: number | null;
}

/** Sums of decimal prices would otherwise show the errors of binary ones. */
export const roundCost = (cost: number): number => Number(cost.toFixed(10));

export function addSpent(before: Spent, more: Spent): Spent {
  const known = totalOf(before.usage) === 0 ? 0 : before.cost;
  const cost = known === null || more.cost === null ? null : roundCost(known + more.cost);
  return { usage: addUsage(before.usage, more.usage), cost };
}

export const addUsage = (a: Usage, b: Usage): Usage => ({
  input_tokens: a.input_tokens + b.input_tokens,
  output_tokens: a.output_tokens + b.output_tokens,
  cache_creation_input_tokens: a.cache_creation_input_tokens + b.cache_creation_input_tokens,
  cache_read_input_tokens: a.cache_read_input_tokens + b.cache_read_input_tokens,
});
