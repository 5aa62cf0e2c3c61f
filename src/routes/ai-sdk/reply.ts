// Opens the stream of an assistant's message. A stream is made from its turn's events, so any node can serve it.
import type { UiMessage } from '../../protocol/chat.ts';
import { invalid } from '../../protocol/errors.ts';
import { newestSince } from '../../protocol/pages.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import { type ApiRequest, noContent } from '../route.ts';
import { stream } from '../transport/stream.ts';
import { callIdIn, isFromChat, steerIdIn } from './parts.ts';
import { findSession } from './sessions.ts';
import { type StreamTarget, UiStream } from './ui-stream.ts';

export async function streamReply(req: ApiRequest<never>, sessionId: string, target: StreamTarget): Promise<Response> {
  const session = await req.sessions.read.session(sessionId);
  const events = await req.sessions.node.follow(sessionId, { sinceTurnId: target.turnId });
  return stream({ ...req, query: {} }, new UiStream(events, session, target), {
    'x-vercel-ai-ui-message-stream': 'v1',
  });
}

/** A steer to an idle session has only the turn that it became. */
export const replyToSteer = ({ id, turn_id, promoted_turn_id }: Steer): StreamTarget => ({
  turnId: turn_id ?? promoted_turn_id ?? '',
  steerId: id,
});

/** Any of the active turn's messages may have changed since the client last saw it, so all are streamed. */
export async function resume(req: ApiRequest<'chat'>): Promise<Response> {
  const { id } = await findSession(req, req.params.chat);
  const turn = id && (await activeTurn(req, await req.sessions.read.session(id)));
  if (!turn || turn.kind === 'compaction') return noContent();
  const steers = (await steersSince(req, id, turn.created_at)).filter(isFromChat);
  const prompt = steers.findLast(({ promoted_turn_id }) => promoted_turn_id === turn.id);
  const throughSteerId = steers.findLast(({ turn_id }) => turn_id === turn.id)?.id;
  return streamReply(req, id, { ...(prompt ? replyToSteer(prompt) : { turnId: turn.id }), throughSteerId });
}

/** Finds the turn, and the steer, of a message that the client has, and that ended at calls that waited. */
export async function targetOf(
  { sessions }: ApiRequest<never>,
  sessionId: string,
  { id, parts }: UiMessage,
): Promise<StreamTarget> {
  const steerId = steerIdIn(id);
  if (steerId) return replyToSteer(await sessions.node.steer(sessionId, steerId));
  if (id.startsWith('turn_')) return { turnId: id };
  const callId = parts.findLast(({ toolCallId }) => toolCallId)?.toolCallId;
  if (!callId) throw invalid("The last message is the assistant's, and has no call to answer.");
  const call = await sessions.read.call(sessionId, callIdIn(callId));
  const parent = call.child_id && call.child_id !== sessionId && (await sessions.read.session(call.child_id)).parent;
  return { turnId: (parent || call).turn_id };
}

export async function activeTurn({ sessions }: ApiRequest<never>, { id, active_turn_id }: Session) {
  return active_turn_id ? sessions.read.turn(id, active_turn_id) : undefined;
}

/** The steers from a time on, and some before it, oldest first. */
export const steersSince = ({ sessions }: ApiRequest<never>, sessionId: string, time: string): Promise<Steer[]> =>
  newestSince(time, (query) => sessions.node.steers(sessionId, query));
