// Opens the stream of one assistant's message. Each is made anew from its turn's events, so any node can serve any.
import { newest } from '../../protocol/pages.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import type { Turn } from '../../protocol/turns.ts';
import { type Call, noContent } from '../route.ts';
import { invalid } from '../transport/decode.ts';
import { stream } from '../transport/stream.ts';
import { callIdIn, isFromChat } from './parts.ts';
import { findSession } from './sessions.ts';
import { type Subject, UiStream } from './ui-stream.ts';

const RECENT_STEERS = 200;

export async function streamReply(call: Call<never>, sessionId: string, subject: Subject): Promise<Response> {
  const session = await call.sessions.read.session(sessionId);
  const events = await call.sessions.node.follow(sessionId, { sinceTurnId: subject.turnId });
  return stream({ ...call, query: {} }, new UiStream(events, session, subject), {
    'x-vercel-ai-ui-message-stream': 'v1',
  });
}

/** A steer to an idle session has only the turn that it became. */
export const replyToSteer = (call: Call<never>, { id, session_id, turn_id, promoted_turn_id }: Steer) =>
  streamReply(call, session_id, { turnId: turn_id ?? promoted_turn_id ?? '', steerId: id });

export async function resume(call: Call<'chat'>): Promise<Response> {
  const { id } = await findSession(call, call.params.chat);
  const turn = id && (await activeTurn(call, await call.sessions.read.session(id)));
  if (!turn || turn.kind === 'compaction') return noContent();
  const steers = (await recentSteers(call, id)).filter(isFromChat);
  const last = steers.findLast(({ turn_id, promoted_turn_id }) => [turn_id, promoted_turn_id].includes(turn.id));
  return last ? replyToSteer(call, last) : streamReply(call, id, { turnId: turn.id });
}

/** Goes on with a message that the client has, which ended at calls that waited. */
export async function continueReply(call: Call<never>, sessionId: string, earlier: NonNullable<Subject['earlier']>) {
  const callId = earlier.parts.findLast(({ toolCallId }) => toolCallId)?.toolCallId;
  if (!callId) throw invalid("The last message is the assistant's, and has no call to answer.");
  const { turn_id: turnId } = await call.sessions.read.call(sessionId, callIdIn(callId));
  const steer = (await recentSteers(call, sessionId)).findLast(
    (steer) => isFromChat(steer) && steer.turn_id === turnId,
  );
  return streamReply(call, sessionId, { turnId, steerId: steer?.id, earlier });
}

export async function activeTurn(
  { sessions }: Call<never>,
  { id, active_turn_id }: Session,
): Promise<Turn | undefined> {
  return active_turn_id ? sessions.read.turn(id, active_turn_id) : undefined;
}

/** Oldest first. */
export async function recentSteers({ sessions }: Call<never>, sessionId: string): Promise<Steer[]> {
  return (await newest(RECENT_STEERS, (query) => sessions.node.steers(sessionId, query))).reverse();
}
