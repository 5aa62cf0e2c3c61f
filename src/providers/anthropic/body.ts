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

/** What a refusal says of a model. With `maxTokens`, the same content may pass in a body that asks for no more output. */
export interface Lesson {
  facts: Partial<Model>;
  maxTokens?: number | undefined;
}

/** Each new body asks for less than the one before, so the tries come to an end. */
export function lessonOf(model: Model, body: Body, { kind, error: { message } }: Fault): Lesson {
  const asked = body.max_tokens;
  const option = refusedOption(model, body, message);
  if (option) return { facts: option, maxTokens: asked };
  if (kind === 'text_only') return { facts: { images: false } };
  if (kind === 'overflow') {
    const facts = { learnedWindow: windowIn(message) ?? model.learnedWindow };
    const mayFit = mentionsOutput(message) && asked > Math.min(windowOf({ ...model, ...facts }) >> 4, 4096);
    return mayFit ? { facts: { ...facts, sharesWindow: true }, maxTokens: asked >> 1 } : { facts };
  }
  const output = mentionsOutput(message) ? outputLimitIn(message, asked) : undefined;
  return output ? { facts: { output }, maxTokens: output } : { facts: {} };
}

function refusedOption(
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
  const namesLevel = new RegExp(`\\b${effort}\\b`).test(message);
  return { efforts: model.efforts.filter((level) => namesLevel && rankOf(level) < rankOf(effort)) };
}

/** Whether an error repeats some of what a session wrote. */
export function quotes(message: string, { system, messages, tools }: Body): boolean {
  const sent = JSON.stringify([system, messages, tools]);
  return (message.slice(0, 800).match(/.{16}/gs) ?? []).some((part) => sent.includes(part));
}
