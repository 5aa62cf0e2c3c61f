// A request as one model takes it, and what to send instead when that is refused.
import type Anthropic from '@anthropic-ai/sdk';
import { TYPICAL_BYTES_PER_TOKEN, tokensFor } from '../../content/size.ts';
import { Effort } from '../../protocol/sessions.ts';
import { type Fault, type ModelRequest, sizeOfRequest, windowOf } from '../provider.ts';
import { mentionsOutput, outputLimitIn, windowIn } from '../wording.ts';
import type { Model } from './models.ts';

export type Body = Anthropic.MessageCreateParamsStreaming;

export function bodyOf(request: ModelRequest, model: Model, maxTokens: number): Body {
  const { system, messages, forbidTools } = request;
  const effort = request.effort && nearestEffort(request.effort, model.efforts);
  // Otherwise a call's input is held back until it is whole, and a long one looks like a dead stream.
  const tools = request.tools.map((tool) => (model.eagerInput ? { ...tool, eager_input_streaming: true } : tool));
  return {
    model: request.model,
    max_tokens: Math.min(maxTokens, model.output, model.sharesWindow ? roomAfter(request, model) : maxTokens),
    stream: true,
    ...(model.summaries && { thinking: { type: 'adaptive', display: 'summarized' } }),
    ...(effort && { output_config: { effort } }),
    // Removing the tools would break the cache and the thinking's signatures.
    ...(tools.length > 0 && { tools, ...(forbidTools && { tool_choice: { type: 'none' } }) }),
    system,
    messages: messages as Anthropic.MessageParam[],
  };
}

const rankOf = (effort: Effort) => Effort.options.indexOf(effort);

const nearestEffort = (wanted: Effort, levels: readonly Effort[]): Effort | undefined =>
  levels.findLast((level) => rankOf(level) <= rankOf(wanted)) ?? levels[0];

/** The estimate of the input is on the high side, so some room is asked for even if it says that there is none. */
function roomAfter(request: ModelRequest, model: Model): number {
  const window = windowOf(model);
  return Math.max(window - tokensFor(sizeOfRequest(request), TYPICAL_BYTES_PER_TOKEN), window >> 3);
}

/**
 * Writes into `model` what a refusal of `body` says of it. If the same content may pass in another body, it gives the
 * most output that that may ask for. Each such body asks for less than the one before, so the tries come to an end.
 */
export function learn(model: Model, body: Body, { kind, error: { message } }: Fault): number | undefined {
  const asked = body.max_tokens;
  if (dropOption(model, body, message)) return asked;
  if (kind === 'text_only') model.images = false;
  if (kind === 'overflow') model.learnedWindow = windowIn(message) ?? model.learnedWindow;
  if (!mentionsOutput(message)) return undefined;
  if (kind === 'overflow') {
    model.sharesWindow = true;
    return asked > Math.min(windowOf(model) >> 4, 4096) ? asked >> 1 : undefined;
  }
  const limit = outputLimitIn(message, asked);
  if (limit) model.output = limit;
  return limit;
}

function dropOption(model: Model, { tools, thinking, output_config }: Body, message: string): boolean {
  const effort = output_config?.effort;
  const isEager = tools?.some((tool) => 'eager_input_streaming' in tool);
  if (isEager && /eager_input_streaming|tools\W.*(extra inputs|unknown field)/i.test(message)) model.eagerInput = false;
  else if (
    thinking &&
    /adaptive|thinking\W+(type|display|extra inputs|is not supported)|support thinking/i.test(message)
  )
    model.summaries = false;
  else if (effort && /\beffort|output_config/i.test(message)) {
    const namesLevel = new RegExp(`\\b${effort}\\b`).test(message);
    model.efforts = model.efforts.filter((level) => namesLevel && rankOf(level) < rankOf(effort));
  } else return false;
  return true;
}

/** Whether an error repeats some of a request's messages. */
export function quotes(message: string, { messages }: Body): boolean {
  const sent = JSON.stringify(messages);
  return (message.slice(0, 800).match(/.{16}/gs) ?? []).some((part) => sent.includes(part));
}
