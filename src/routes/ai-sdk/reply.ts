// Opens the stream of one assistant's message. A stream is made from its turn's events, so any node can serve it.
import { invalid } from '../../protocol/errors.ts';
import { newest } from '../../protocol/pages.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import { type ApiRequest, noContent } from '../route.ts';
import { stream } from '../transport/stream.ts';
import { callIdIn, isFromChat } from './parts.ts';
import { findSession } from './sessions.ts';
import { type StreamTarget, UiStream } from './ui-stream.ts';

const RECENT_STEERS = 200;

export async function streamReply(req: ApiRequest<never>, sessionId: string, target: StreamTarget): Promise<Response> {
  const session = await req.sessions.read.session(sessionId);
  const events = await req.sessions.node.follow(sessionId, { sinceTurnId: target.turnId });
  return stream({ ...req, query: {} }, new UiStream(events, session, target), {
    'x-vercel-ai-ui-message-stream': 'v1',
  });
}

/** A steer to an idle session has only the turn that it became. */
export const replyToSteer = (req: ApiRequest<never>, { id, session_id, turn_id, promoted_turn_id }: Steer) =>
  streamReply(req, session_id, { turnId: turn_id ?? promoted_turn_id ?? '', steerId: id });

export async function resume(req: ApiRequest<'chat'>): Promise<Response> {
  const { id } = await findSession(req, req.params.chat);
  const turn = id && (await activeTurn(req, await req.sessions.read.session(id)));
  if (!turn || turn.kind === 'compaction') return noContent();
  const steers = (await recentSteers(req, id)).filter(isFromChat);
  const last = steers.findLast(({ turn_id, promoted_turn_id }) => [turn_id, promoted_turn_id].includes(turn.id));
  return last ? replyToSteer(req, last) : streamReply(req, id, { turnId: turn.id });
}

/** Goes on with a message that the client has, which ended at calls that waited. */
export async function continueReply(
  req: ApiRequest<never>,
  sessionId: string,
  earlier: NonNullable<StreamTarget['earlier']>,
) {
  const callId = earlier.parts.findLast(({ toolCallId }) => toolCallId)?.toolCallId;
  if (!callId) throw invalid("The last message is the assistant's, and has no call to answer.");
  const call = await req.sessions.read.call(sessionId, callIdIn(callId));
  const parent =
    call.child_id && call.child_id !== sessionId && (await req.sessions.read.session(call.child_id)).parent;
  const turnId = (parent || call).turn_id;
  const steer = (await recentSteers(req, sessionId)).findLast((steer) => isFromChat(steer) && steer.turn_id === turnId);
  return streamReply(req, sessionId, { turnId, steerId: steer?.id, earlier });
}

export async function activeTurn({ sessions }: ApiRequest<never>, { id, active_turn_id }: Session) {
  return active_turn_id ? sessions.read.turn(id, active_turn_id) : undefined;
}

/** The session's latest steers, oldest first. */
export async function recentSteers({ sessions }: ApiRequest<never>, sessionId: string): Promise<Steer[]> {
  return (await newest(RECENT_STEERS, (query) => sessions.node.steers(sessionId, query))).reverse();
}
