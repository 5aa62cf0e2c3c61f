import { tokensFor } from '../../content/size.ts';
import type { SessionRows } from '../../db/schema.ts';
import { Refusal } from '../../protocol/errors.ts';
import { totalOf, type Usage } from '../../protocol/usage.ts';
import { type ModelRequest, sizeOfRequest } from '../../providers/provider.ts';
import type { ReplyReader } from '../../providers/reply/reader.ts';
import { bytesPerToken } from '../model/when-to-compact.ts';

/** Null if the session has no budget. */
export const budgetLeft = ({ settings: { token_budget }, counters }: SessionRows): number | null =>
  token_budget === null ? null : Math.max(0, token_budget - totalOf(counters.usage));

export const isOverBudget = (session: SessionRows): boolean => budgetLeft(session) === 0;

/** A provider may count nothing until a reply's end. Without an estimate, cutting each one would get around a budget. */
export function usageOf({ settings, counters }: SessionRows, request: ModelRequest, reader: ReplyReader): Usage {
  const { usage, hasBegun, stopReason } = reader;
  if (settings.token_budget === null || !hasBegun) return usage;
  const ratio = bytesPerToken(counters.history);
  const hasInput = totalOf(usage) > usage.output_tokens;
  const hasOutput = stopReason !== null && usage.output_tokens > 0;
  return {
    ...usage,
    ...(!hasInput && { input_tokens: tokensFor(sizeOfRequest(request), ratio) }),
    ...(!hasOutput && { output_tokens: Math.max(usage.output_tokens, Math.ceil(reader.bytes / ratio)) }),
  };
}

export function refuseIfOverBudget(session: SessionRows): void {
  if (!isOverBudget(session)) return;
  const used = `The session has used ${totalOf(session.counters.usage)} tokens`;
  const detail = `${used}, and its token_budget is ${session.settings.token_budget}. Raise that to go on.`;
  throw new Refusal('budget_exhausted', detail);
}
