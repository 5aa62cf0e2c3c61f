// The parts of a request that depend on what its model takes, in any API.
import { TYPICAL_BYTES_PER_TOKEN, tokensFor } from '../content/size.ts';
import { digest } from '../ids.ts';
import { Effort } from '../protocol/sessions.ts';
import type { ModelFacts } from './models.ts';
import { type ModelRequest, type RequestMessage, sizeOfRequest, windowOf } from './provider.ts';

export const rankOf = (effort: Effort): number => Effort.options.indexOf(effort);

/** The level that the model has which is nearest to the one wanted. */
export function effortFor({ effort }: ModelRequest, { efforts }: ModelFacts): Effort | undefined {
  return effort ? (efforts.findLast((level) => rankOf(level) <= rankOf(effort)) ?? efforts[0]) : undefined;
}

/** The estimate of the input is on the high side, so some room is asked for even if it says that there is none. */
export function outputFor(request: ModelRequest, model: ModelFacts): number {
  if (!model.sharesWindow) return model.output;
  const window = windowOf(model);
  const bytesPerToken = Math.max(TYPICAL_BYTES_PER_TOKEN, (request.bytesPerToken ?? 0) * 0.9);
  const room = Math.max(window - tokensFor(sizeOfRequest(request), bytesPerToken), window >> 3);
  return Math.min(model.output, room);
}

/** For a model that checks them, ids that are not `legal` become nine letters and digits, which every server takes. */
export function messagesFor({ messages }: ModelRequest, model: ModelFacts, legal: RegExp): RequestMessage[] {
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
