import * as z from 'zod';

const text = z.string().nullish();
const count = z.int().nonnegative().nullish().catch(null);

const CallFragment = z.object({
  index: z.number().nullish(),
  id: text,
  function: z.object({ name: text, arguments: z.unknown().optional() }).nullish(),
});
export type CallFragment = z.infer<typeof CallFragment>;

const Delta = z.object({
  content: z.union([z.string(), z.array(z.object({ text }))]).nullish(),
  reasoning_content: text,
  reasoning: text.catch(null),
  refusal: text,
  tool_calls: z.array(CallFragment).nullish(),
});
export type Delta = z.infer<typeof Delta>;

/** What is read of a stream's chunk. The SDK's type says what OpenAI sends, and other servers leave out any field. */
export const Chunk = z.object({
  choices: z.array(z.object({ delta: Delta.nullish(), finish_reason: text })).nullish(),
  usage: z
    .object({
      prompt_tokens: count,
      completion_tokens: count,
      prompt_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
    })
    .nullish()
    .catch(null),
});
export type Chunk = z.infer<typeof Chunk>;
