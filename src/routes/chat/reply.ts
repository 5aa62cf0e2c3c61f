// Opens the stream of one assistant's message. Each is made anew from its turn's events, so any node can serve any.
import type { UiPart } from '../../protocol/chat.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import { invalid } from '../decode.ts';
import { type Call, noContent } from '../route.ts';
import { stream } from '../stream.ts';
import { callIdIn, isFromChat } from './parts.ts';
import { findSession } from './sessions.ts';
import { type Subject, UiStream } from './ui-stream.ts';

const RECENT_STEERS = 200;

export async function streamReply(call: Call<never>, sessionId: string, subject: Subject): Promise<Response> {
  const { agent } = call;
  const session = await agent.read.session(sessionId);
  const now = { lastEvent: Number(session.last_event_id), waiting: await waitingCalls(call, session) };
  const events = await agent.owner.follow(sessionId, { sinceTurnId: subject.turnId });
  const feed = new UiStream(events, session, subject, now);
  return stream({ ...call, query: {} }, feed, { 'x-vercel-ai-ui-message-stream': 'v1' });
}

/** A steer to an idle session has only the turn that it became. */
export const replyToSteer = (call: Call<never>, { id, session_id, turn_id, promoted_turn_id }: Steer) =>
  streamReply(call, session_id, { turnId: turn_id ?? promoted_turn_id ?? '', steerId: id });

export async function resume(call: Call<'chat'>): Promise<Response> {
  const sessionId = await findSession(call, call.params.chat);
  const turnId = typeof sessionId === 'string' && (await call.agent.read.session(sessionId)).active_turn_id;
  if (!turnId) return noContent();
  const steers = (await recentSteers(call, sessionId)).filter(isFromChat);
  const last = steers.findLast(({ turn_id, promoted_turn_id }) => [turn_id, promoted_turn_id].includes(turnId));
  return last ? replyToSteer(call, last) : streamReply(call, sessionId, { turnId });
}

/** Goes on with a message that the client has, which ended at calls that waited. */
export async function continueReply(call: Call<never>, sessionId: string, parts: UiPart[]): Promise<Response> {
  const last = parts.findLast(({ toolCallId, type }) => toolCallId || type === 'text');
  if (!last?.toolCallId) throw invalid("The last message is the assistant's, and ends with no call to answer.");
  const { turn_id: turnId } = await call.agent.read.call(sessionId, callIdIn(last.toolCallId));
  const steer = (await recentSteers(call, sessionId)).findLast(
    (steer) => isFromChat(steer) && steer.turn_id === turnId,
  );
  return streamReply(call, sessionId, { turnId, steerId: steer?.id, parts });
}

export async function waitingCalls({ agent }: Call<never>, { id, active_turn_id }: Session): Promise<WaitingCall[]> {
  return active_turn_id ? (await agent.read.turn(id, active_turn_id)).waiting_for : [];
}

/** Oldest first. */
export async function recentSteers({ agent }: Call<never>, sessionId: string): Promise<Steer[]> {
  return (await agent.owner.steers(sessionId, { order: 'desc', limit: RECENT_STEERS })).data.reverse();
}
