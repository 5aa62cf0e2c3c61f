// A request as one model takes it, and what to change when that is refused.

import type OpenAI from 'openai';
import type { Effort } from '../../../protocol/sessions.ts';
import { effortFor, effortsAfter, messagesFor } from '../../models.ts';
import type { ModelRequest } from '../../provider.ts';
import { pointsToResponses, refusesEffort, refusesRoleOrder } from '../../wording.ts';
import type { Model } from '../models.ts';
import { functionOf } from '../tools.ts';
import { chatMessages, REASONING_FIELDS } from './messages.ts';

export type ChatBody = OpenAI.ChatCompletionCreateParamsStreaming & { reasoning_effort?: Effort | 'none' };

export function chatBody(request: ModelRequest, model: Model, maxTokens: number): ChatBody {
  const tools = request.tools.map((tool) => ({ type: 'function', function: functionOf(tool) }) as const);
  const effort = tools.length > 0 && !model.reasonsWithTools ? 'none' : effortFor(request, model);
  return {
    model: request.model,
    [model.outputField]: maxTokens,
    stream: true,
    ...(model.usage && { stream_options: { include_usage: true } }),
    ...(effort && { reasoning_effort: effort }),
    // Removing the tools would break the cache.
    ...(tools.length > 0 && { tools, ...(request.forbidTools && { tool_choice: 'none' }) }),
    messages: chatMessages(request.system, messagesFor(request, model, /^[a-z\d]{9}$/i), model),
  };
}

const OLD_OUTPUT_FIELD =
  /use \W?max_completion_tokens|max_tokens\W+(is )?(not |un)supported|(field|parameter)\W+max_tokens/i;
const WANTS_SIGNATURE = /\b(missing|no|without) (an? )?\W?thought.signature|thought.signature\W+is (missing|required)/i;
const WANTS_REASONING = /missing\W+reasoning_content|reasoning_content\b.{0,40}(is missing|is required|passed back)/i;

/** Each change is made once, and never undone, so the retries come to an end. */
export function refusedChatOption(model: Model, body: ChatBody, message: string): Partial<Model> | undefined {
  if (pointsToResponses(message)) return undefined;
  const { messages, reasoning_effort: effort } = body;
  if (model.outputField === 'max_tokens' && OLD_OUTPUT_FIELD.test(message))
    return { outputField: 'max_completion_tokens' };
  if (model.usage && /stream_options|include_usage/.test(message)) return { usage: false };
  if (effort && effort !== 'none' && refusesEffort(message)) return { efforts: effortsAfter(model, effort, message) };
  if (!model.signsCalls && WANTS_SIGNATURE.test(message)) return { signsCalls: true };
  if (model.userAfterTool && refusesRoleOrder(message)) return { userAfterTool: false };
  if (model.reasoning !== 'if_any') return undefined;
  if (WANTS_REASONING.test(message)) return { reasoning: 'always' };
  const sent = REASONING_FIELDS.filter((field) => messages.some((each) => field in each));
  return sent.some((field) => new RegExp(`\\b${field}\\b`).test(message)) ? { reasoning: 'never' } : undefined;
}
