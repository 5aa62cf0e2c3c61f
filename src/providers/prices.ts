// The operator's prices. None is shipped, since an outdated one would give a wrong cost and no sign of it.
import * as z from 'zod';
import { describeIssues } from '../protocol/errors.ts';
import { messageOf } from '../protocol/text.ts';
import { roundCost, type Usage } from '../protocol/usage.ts';

const rate = z.number('give a number, with no quotes or currency').min(0, 'a price cannot be negative');

const Price = z.strictObject({ input: rate, output: rate, cache_write: rate.nullish(), cache_read: rate.nullish() });

/** By model, for a million tokens. */
export type Prices = ReadonlyMap<string, z.infer<typeof Price>>;

export async function loadPrices(file: string | undefined): Promise<Prices> {
  if (!file) return new Map();
  const { readJson } = await import('../content/settings-file.ts');
  try {
    const { data, error } = z
      .record(z.string(), Price, 'it needs an object of prices by model')
      .safeParse(readJson(file));
    if (error) throw new Error(describeIssues(error));
    return new Map(Object.entries(data));
  } catch (error) {
    throw new Error(`Bad MIDTURN_PRICES (--prices): ${messageOf(error)}`);
  }
}

/** Null if the model has no price, or has none for a kind of token that it used. */
export function costOf(prices: Prices, model: string, usage: Usage): number | null {
  const price = prices.get(model);
  if (!price) return null;
  const parts = [
    [usage.input_tokens, price.input],
    [usage.output_tokens, price.output],
    [usage.cache_creation_input_tokens, price.cache_write],
    [usage.cache_read_input_tokens, price.cache_read],
  ] as const;
  const millionths = parts.reduce((sum, [tokens, rate]) => sum + (tokens && tokens * (rate ?? Number.NaN)), 0);
  return Number.isNaN(millionths) ? null : roundCost(millionths / 1e6);
}
