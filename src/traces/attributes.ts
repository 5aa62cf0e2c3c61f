// All that a span can say. Each value is an id, a count, a setting or a code, and none is anyone's words.
import { type Attributes, type Span, SpanStatusCode } from '@opentelemetry/api';
import type { SettingsRow, SteerRow, TurnRow } from '../db/schema.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import type { Turn } from '../protocol/turns.ts';
import { totalOf, type Usage } from '../protocol/usage.ts';

/** A provider may put a sentence where a code belongs. The conventions call an unknown value `_OTHER`. */
export const asCode = (given: string): string => (/^[\w.:/-]{1,100}$/.test(given) ? given : '_OTHER');

/** An error's message may quote a request, so a span has only its code. */
export function markFailed(span: Span, code: string): void {
  span.setAttribute('error.type', asCode(code)).setStatus({ code: SpanStatusCode.ERROR });
}

export const operation = (name: 'invoke_agent' | 'chat' | 'execute_tool', sessionId: string): Attributes => ({
  'gen_ai.operation.name': name,
  'gen_ai.conversation.id': sessionId,
});

export const ofModel = ({ provider, model }: ModelChoice): Attributes => ({
  'gen_ai.provider.name': provider === 'openai-responses' ? 'openai' : provider,
  'gen_ai.request.model': model,
});

/** The conventions count cached tokens as input too. */
export const ofUsage = (usage: Usage): Attributes => ({
  'gen_ai.usage.input_tokens': totalOf(usage) - usage.output_tokens,
  'gen_ai.usage.output_tokens': usage.output_tokens,
  'gen_ai.usage.cache_read.input_tokens': usage.cache_read_input_tokens,
  'gen_ai.usage.cache_creation.input_tokens': usage.cache_creation_input_tokens,
});

export const ofTurn = (settings: SettingsRow, { id, kind, input }: TurnRow): Attributes => ({
  ...operation('invoke_agent', settings.id),
  ...ofModel(input?.choice ?? settings),
  'midturn.turn.id': id,
  'midturn.turn.kind': kind,
});

export const ofTurnEnd = ({ status, reason, steps, usage }: Turn): Attributes => ({
  ...ofUsage(usage),
  'midturn.turn.status': status,
  'midturn.turn.steps': steps,
  ...(reason && { 'midturn.turn.reason': reason }),
});

export type SettledSteer = Pick<
  SteerRow,
  'id' | 'turn_id' | 'promoted_turn_id' | 'intent' | 'status' | 'via' | 'reason' | 'created_at' | 'settled_at'
>;

export const ofSteer = ({ id, intent, status, via, reason, created_at, settled_at }: SettledSteer): Attributes => ({
  'midturn.steer.id': id,
  'midturn.steer.intent': intent,
  'midturn.steer.status': status,
  'midturn.steer.wait_ms': Date.parse(settled_at ?? created_at) - Date.parse(created_at),
  ...(via && { 'midturn.steer.via': via }),
  ...(reason && { 'midturn.steer.reason': reason }),
});
