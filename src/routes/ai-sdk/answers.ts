// The SDK answers a call by posting its messages, with the answer as the state of the call's part.
import type { ChatRequest, UiMessage, UiPart } from '../../protocol/chat.ts';
import { hasCode, notFound } from '../../protocol/errors.ts';
import { isObject } from '../../protocol/text.ts';
import type { Command } from '../../sessions/service.ts';
import { permit, senderOf } from '../auth.ts';
import type { ApiRequest } from '../route.ts';
import { callIdIn } from './parts.ts';
import { activeTurn, streamReply, targetOf } from './reply.ts';
import { findSession } from './sessions.ts';

/** Gives the calls that still wait whatever answers the messages have. The stream then goes on with `message`. */
export async function answer(req: ApiRequest<never, unknown, ChatRequest>, message: UiMessage): Promise<Response> {
  const { sessions, bearer, body } = req;
  const sessionId = (await findSession(req, body.id)).id ?? notFound('chat', body.id);
  const session = await sessions.read.session(sessionId);
  const target = await targetOf(req, sessionId, message);
  const known = { own: message.parts, others: body.messages.flatMap((each) => (each === message ? [] : each.parts)) };
  const parts = new Map([...known.others, ...known.own].map((part) => [callIdIn(part.toolCallId ?? ''), part]));
  for (const { call_id, for: wanted } of (await activeTurn(req, session))?.waiting_for ?? []) {
    const part = parts.get(call_id);
    const command =
      part && (wanted === 'approval' ? approvalIn(part, call_id, senderOf(bearer)) : resultIn(part, call_id));
    if (!command) continue;
    await permit(sessions, bearer, 'approve', sessionId);
    await sessions.node.send(sessionId, command, undefined).catch((error) => {
      if (!hasCode(error, 'tool_call_not_waiting')) throw error;
    });
  }
  const lastEvent = isObject(message.metadata) ? message.metadata.last_event : undefined;
  return streamReply(req, sessionId, { ...target, known, lastEvent: Number(lastEvent ?? session.last_event_id) });
}

function approvalIn({ state, approval }: UiPart, call_id: string, sender_id: string | null): Command | undefined {
  if (state !== 'approval-responded' || approval?.approved === undefined) return undefined;
  return { type: 'approve', call_id, approved: approval.approved, reason: approval.reason ?? undefined, sender_id };
}

function resultIn({ state, output, errorText, providerExecuted }: UiPart, call_id: string): Command | undefined {
  if (providerExecuted) return undefined;
  if (state === 'output-error') return { type: 'post_result', call_id, text: errorText ?? '', is_error: true };
  if (state !== 'output-available') return undefined;
  return { type: 'post_result', call_id, text: typeof output === 'string' ? output : (JSON.stringify(output) ?? '') };
}
