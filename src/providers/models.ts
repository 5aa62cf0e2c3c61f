// What a model takes, and the parts of a request that depend on that, in any API.
import { TYPICAL_BYTES_PER_TOKEN, tokensFor } from '../content/size.ts';
import { digest } from '../ids.ts';
import { Effort } from '../protocol/sessions.ts';
import { type ModelLimits, type ModelRequest, type RequestMessage, sizeOfRequest, windowOf } from './provider.ts';
import { withThinkTags } from './reply/think-tags.ts';

/** What a model takes, in any API. */
export interface Capabilities extends ModelLimits {
  efforts: readonly Effort[];
  /** The model may refuse a request whose input and `max_tokens` together exceed the window. */
  sharesWindow: boolean;
  /** The server did not name the window. One that does refuses a longer request, and does not cut it in silence. */
  mayCut: boolean;
  /** The model has refused the id of a call, as it may when another server made the call. */
  checksCallIds?: boolean;
}

export interface CallLimits {
  modelTimeoutMs: number;
  maxReplyBytes: number;
}

export interface ProviderSettings extends CallLimits {
  /** The operator's `contextWindow` and `maxOutputTokens` win over any other figures. */
  contextWindow?: number | undefined;
  maxOutputTokens?: number | undefined;
}

const DEFAULT_SIZES = { window: 200_000, output: 32_000 };

/** A model's sizes, from the operator's figures and those that are known of the model. */
export function sizesOf(given: ProviderSettings, window?: number | null, output?: number | null) {
  return {
    window: given.contextWindow ?? (window || DEFAULT_SIZES.window),
    output: given.maxOutputTokens ?? (output || DEFAULT_SIZES.output),
    sharesWindow: !output || given.contextWindow !== undefined,
    mayCut: !window,
  };
}

/** How long a provider has to describe a model. */
export const DESCRIBE_MS = 3000;

const rankOf = (effort: Effort): number => Effort.options.indexOf(effort);

/** The model's level of effort that is nearest to the one wanted. */
export function effortFor({ effort }: ModelRequest, { efforts }: Capabilities): Effort | undefined {
  return effort ? (efforts.findLast((level) => rankOf(level) <= rankOf(effort)) ?? efforts[0]) : undefined;
}

/** The `max_tokens` to ask for. The input is overestimated, so an eighth of the window is always taken to be free. */
export function outputFor(request: ModelRequest, model: Capabilities): number {
  if (!model.sharesWindow) return model.output;
  const window = windowOf(model);
  const bytesPerToken = Math.max(TYPICAL_BYTES_PER_TOKEN, (request.bytesPerToken ?? 0) * 0.9);
  const free = Math.max(window - tokensFor(sizeOfRequest(request), bytesPerToken), window >> 3);
  return Math.min(model.output, free);
}

/**
 * A request's messages as the model takes them. If it checks the ids of calls, those that are not `legal` become nine
 * letters and digits, which every server takes.
 */
export function messagesFor(request: ModelRequest, model: Capabilities, legal: RegExp): RequestMessage[] {
  const messages = request.messages.map(({ role, content }) => ({ role, content: withThinkTags(content) }));
  if (!model.checksCallIds) return messages;
  const plain = (id: string) => (legal.test(id) ? id : digest(id).replace(/[\W_]/g, '').slice(0, 9));
  return messages.map(({ role, content }) => ({
    role,
    content: content.map((block) => {
      if (block.type === 'tool_use') return { ...block, id: plain(block.id) };
      return block.type === 'tool_result' ? { ...block, tool_use_id: plain(block.tool_use_id) } : block;
    }),
  }));
}

/** The levels that are left after an effort was refused: the lower ones if the error names it, or else none. */
export function effortsAfter({ efforts }: Capabilities, refused: Effort, message: string): Effort[] {
  const namesLevel = new RegExp(`\\b${refused}\\b`).test(message);
  return efforts.filter((level) => namesLevel && rankOf(level) < rankOf(refused));
}
