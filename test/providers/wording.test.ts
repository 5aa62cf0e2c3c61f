import { expect, test } from 'vitest';
import { outputLimitIn, rejectionOf, waitIn, windowIn } from '../../src/providers/wording.ts';

// biome-ignore format: one row a line
test.each([
  [400, 'prompt is too long: 210000 tokens > 200000 maximum', 200_000],
  [400, 'input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000, decrease input length', 200_000],
  [500, 'Context size has been exceeded.', undefined],
  [400, 'the request exceeds the available context size, try increasing it', undefined],
  [400, 'request (69716 tokens) exceeds the available context size (65536 tokens), try increasing it', 65_536],
  [400, "This model's maximum context length is 65536 tokens. However, you requested 69648 tokens", 65_536],
  [400, "This endpoint's maximum context length is 131,072 tokens. You requested 140000 (100 of image input).", 131_072],
  [400, 'The decoder prompt (length 9000) is longer than the maximum model length of 8192.', 8192],
  [400, 'max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=16384.', 16_384],
  [400, 'litellm.ContextWindowExceededError: Max Input Tokens=8192, Got=9000', 8192],
  [400, 'Input is too long for requested model.', undefined],
  [400, 'Input length (160062 tokens) exceeds the maximum allowed length (59862 tokens).', 59_862],
  [400, 'The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).', 1_048_576],
  [400, 'Your input exceeds the context window of this model.', undefined],
  [422, '`inputs` tokens + `max_new_tokens` must be <= 16384. Given: 2230 `inputs` tokens', 16_384],
  [400, 'context_length_exceeded', undefined],
  [429, 'Request too large for gpt-5 on tokens per min (TPM): Limit 30000, Requested 36055.', 30_000],
])('%i %s is an overflow', (status, words, window) => {
  expect([rejectionOf(status, words), windowIn(words)]).toEqual(['overflow', window]);
});

// biome-ignore format: one row a line
test.each([
  [429, 'Too many tokens, please wait before trying again.', undefined],
  [500, 'Too many tokens, please wait before trying again. (Service: BedrockRuntime, Status Code: 429)', undefined],
  [429, 'Rate limit reached for gpt-5 on tokens per min (TPM): Limit 30000, Used 25265, Requested 8020.', undefined],
  [400, 'Corrupted thought signature.', 'stale_thinking'],
  [500, 'rpc error: context deadline exceeded', undefined],
  [500, 'The upstream server was thinking about an image', undefined],
  [400, 'Bad block {"type":"thinking","thinking":""} and {\\"type\\":\\"image\\"}', 'unexplained'],
  [400, 'Tool description exceeds the maximum allowed length of 1024 characters', 'unexplained'],
  [400, 'This model does not support image/gif', 'bad_image'],
  [400, 'messages.0.content.1.image.source.base64: image exceeds 5 MB maximum', 'bad_image'],
  [400, 'thinking is enabled but reasoning_content is missing in assistant tool call message', 'thinking'],
])('%i %s is %s', (status, words, rejection) => {
  expect(rejectionOf(status, words)).toBe(rejection);
});

test.each([
  [
    'max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for claude-3-5-haiku-20241022',
    8192,
  ],
  ['Invalid max_tokens value, the valid range of max_tokens is [1, 8192]', 8192],
  ['The maximum tokens you requested exceeds the model limit of 4096. (Status Code: 400)', 4096],
  ['max_tokens is wrong for the model gpt-4-1106', undefined],
])('%s names the output limit %s', (words, limit) => {
  expect(outputLimitIn(words, 32_000)).toBe(limit);
});

test.each([
  ['Please try again in 6.57s. Visit the page', 6570],
  ['Please try again in 120ms.', 120],
  ['Please try again in 1m30.5s.', 90_500],
  ['Please retry after 20 seconds.', 20_000],
  ['Try again in 2 minutes', 120_000],
  ['{"retryDelay":"34s"}', 34_000],
  ['{"retry_after":7}', 7000],
  ['Limit 30000. Please try again later.', undefined],
])('%s names a wait of %s ms', (words, ms) => {
  expect(waitIn(words)).toBe(ms);
});
