// A request as one model takes it, and what to leave out when that is refused.
import type Anthropic from '@anthropic-ai/sdk';
import type { ToolDefinition } from '../../protocol/tools.ts';
import { effortFor, messagesFor } from '../fit.ts';
import { effortsAfter } from '../lessons.ts';
import type { ModelRequest } from '../provider.ts';
import type { Model } from './models.ts';

type Body = Anthropic.MessageCreateParamsStreaming;

/** V8 makes a new hidden class for each object that begins with a spread and then adds a field. */
const eager = (tool: ToolDefinition) => Object.assign({}, tool, { eager_input_streaming: true });

export function bodyOf(request: ModelRequest, model: Model, maxTokens: number): Body {
  const { system, forbidTools } = request;
  const effort = effortFor(request, model);
  // Otherwise a call's input is held back until it is whole, and a long one looks like a dead stream.
  const tools = model.eagerInput ? request.tools.map(eager) : request.tools;
  return {
    model: request.model,
    max_tokens: maxTokens,
    stream: true,
    ...(model.summaries && { thinking: { type: 'adaptive', display: 'summarized' } }),
    ...(effort && { output_config: { effort } }),
    // Removing the tools would break the cache and the thinking's signatures.
    ...(tools.length > 0 && { tools, ...(forbidTools && { tool_choice: { type: 'none' } }) }),
    system,
    messages: messagesFor(request, model, /^[\w-]+$/) as Anthropic.MessageParam[],
  };
}

export function refusedOption(
  model: Model,
  { tools, thinking, output_config }: Body,
  message: string,
): Partial<Model> | undefined {
  const isEager = tools?.some((tool) => 'eager_input_streaming' in tool);
  if (isEager && /eager_input_streaming|tools\W.*(extra inputs|unknown field)/i.test(message))
    return { eagerInput: false };
  if (thinking && /adaptive|thinking\W+(type|display|extra inputs|is not supported)|support thinking/i.test(message))
    return { summaries: false };
  const effort = output_config?.effort;
  if (!effort || !/\beffort|output_config/i.test(message)) return undefined;
  return { efforts: effortsAfter(model, effort, message) };
}
