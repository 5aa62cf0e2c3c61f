import * as z from 'zod';
import type { Counts } from '../provider.ts';

const count = z.int().nonnegative().nullish().catch(null);
const cache = z.object({ cached_tokens: count, cache_write_tokens: count }).nullish().catch(null);

/** Chat Completions has the first name of each pair, and Responses the second. */
export const ApiUsage = z
  .object({
    prompt_tokens: count,
    input_tokens: count,
    completion_tokens: count,
    output_tokens: count,
    prompt_tokens_details: cache,
    input_tokens_details: cache,
    total_tokens: count,
  })
  .nullish()
  .catch(null);

/** OpenAI's input includes what was read from the cache and written to it, which Midturn's `input_tokens` does not. */
export function countsOf(usage: NonNullable<z.infer<typeof ApiUsage>>): Counts {
  const input = usage.prompt_tokens ?? usage.input_tokens ?? 0;
  const cached = usage.prompt_tokens_details ?? usage.input_tokens_details;
  const [read, written] = [cached?.cached_tokens ?? 0, cached?.cache_write_tokens ?? 0];
  // Some servers count reasoning only in the total.
  const rest = input > 0 ? (usage.total_tokens ?? 0) - input : 0;
  return {
    input_tokens: input - read - written,
    cache_read_input_tokens: read,
    cache_creation_input_tokens: written,
    output_tokens: Math.max(usage.completion_tokens ?? usage.output_tokens ?? 0, rest),
  };
}
