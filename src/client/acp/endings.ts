// How a turn's end answers its prompt.
import { RequestError, type StopReason } from '@agentclientprotocol/sdk';
import type { Turn } from '../client.ts';
import { FAILED } from './errors.ts';

const BY_REASON: Partial<Record<NonNullable<Turn['reason']>, StopReason>> = {
  user: 'cancelled',
  max_steps: 'max_turn_requests',
  token_budget: 'max_tokens',
};

const BY_MODELS_REASON = new Map<string | null, StopReason>([
  ['refusal', 'refusal'],
  ['max_tokens', 'max_tokens'],
  ['model_context_window_exceeded', 'max_tokens'],
]);

/** Throws for a turn that failed, since the protocol has no stop reason for that. */
export function stopReasonOf(turn: Turn): StopReason {
  const failure = failureOf(turn);
  if (failure) throw failure;
  return (turn.reason && BY_REASON[turn.reason]) ?? BY_MODELS_REASON.get(turn.stop_reason) ?? 'end_turn';
}

export function failureOf({ status, reason, error }: Turn): RequestError | undefined {
  if (status === 'completed' || reason === 'user') return undefined;
  const words = error?.message ?? 'The server stopped before the turn had ended. Send a prompt to go on.';
  return new RequestError(FAILED, words, { reason, code: error?.code });
}
