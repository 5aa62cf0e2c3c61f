import { tokensFor } from '../../content/size.ts';
import type { SessionRows } from '../../db/schema.ts';
import { Refusal } from '../../protocol/errors.ts';
import { type Spent, totalOf, type Usage } from '../../protocol/usage.ts';
import { costOf } from '../../providers/prices.ts';
import { type ModelRequest, sizeOfRequest } from '../../providers/provider.ts';
import type { ReplyReader } from '../../providers/reply/reader.ts';
import { bytesPerToken } from '../model/when-to-compact.ts';
import { rootOf } from '../selectors.ts';
import type { SessionState } from '../state.ts';

/** Null if the session has no budget. */
export const budgetLeft = ({ settings: { token_budget }, counters }: SessionRows): number | null =>
  token_budget === null ? null : Math.max(0, token_budget - totalOf(counters.usage));

/** Whether the active turn has run out of its root's budget, or of its owner's. */
export const mustStopSpending = (session: SessionState): boolean =>
  budgetLeft(rootOf(session)) === 0 || session.turn?.ownerBudget === 'spent';

export function spentOn(session: SessionState, request: ModelRequest, reader: ReplyReader): Spent {
  const usage = usageOf(session, request, reader);
  return { usage, cost: costOf(session.server.prices, request.model, usage) };
}

/** A provider may count nothing until a reply's end. Without an estimate, cutting each one would get around a budget or a bill. */
function usageOf({ settings, counters, server }: SessionState, request: ModelRequest, reader: ReplyReader): Usage {
  const { usage, hasBegun, stopReason } = reader;
  const isMetered = settings.token_budget !== null || settings.owner !== null || server.prices.has(request.model);
  if (!isMetered || !hasBegun) return usage;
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
  if (budgetLeft(session) !== 0) return;
  const used = `The session has used ${totalOf(session.counters.usage)} tokens`;
  const detail = `${used}, and its token_budget is ${session.settings.token_budget}. Raise that to go on.`;
  throw new Refusal('budget_exhausted', detail);
}
