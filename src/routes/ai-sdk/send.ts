// Turns the AI SDK's request into a session's commands. The history that comes with it is never read.

import { type ChatRequest, UiMessage, type UiPart } from '../../protocol/chat.ts';
import { fileBlock, type SentBlock } from '../../protocol/content.ts';
import { describeIssues, type ErrorCode, hasCode, invalid, notFound } from '../../protocol/errors.ts';
import { isBlank, isObject, textBlock } from '../../protocol/text.ts';
import type { Changed, Command } from '../../sessions/service.ts';
import { may, ownerOf, permit, senderOf } from '../auth.ts';
import { type ApiRequest, requestKey } from '../route.ts';
import { CHAT, callIdIn } from './parts.ts';
import { activeTurn, continueReply, replyToSteer, streamReply } from './reply.ts';
import { findOrCreateSession, findSession } from './sessions.ts';

type ChatPost = ApiRequest<never, unknown, ChatRequest>;

const APPEND_ONLY =
  'A history cannot be regenerated or edited. Fork the session from an earlier turn with POST /sessions/:id/fork, ' +
  "and use the fork's id as the chat's.";

export async function send(req: ChatPost): Promise<Response> {
  const message = messageIn(req.body);
  if (message.role === 'assistant') return answer(req, message);
  const content = message.parts.flatMap(blocksOf);
  if (content.length === 0) throw invalid('The last message has no text and no file.');
  const sessionId = await findOrCreateSession(req, req.body.id);
  const { id } = await say(req, sessionId, message.id, content);
  if (id.startsWith('steer_')) return replyToSteer(req, await req.sessions.node.steer(sessionId, id));
  req.turnRequests.add(id, req.requestId);
  return streamReply(req, sessionId, { turnId: id });
}

function messageIn({ messages, trigger, messageId }: ChatRequest): UiMessage {
  if (trigger === 'regenerate-message') throw invalid(APPEND_ONLY);
  const given = messageId === undefined ? messages.at(-1) : messages.findLast(({ id }) => id === messageId);
  if (!given) throw invalid(`messages: there is no ${messageId === undefined ? '' : 'such '}message.`);
  const { data: message, error } = UiMessage.safeParse(given);
  if (error) throw invalid(`The message cannot be read: ${describeIssues(error)}`);
  if (message.role === 'user' && messageId !== undefined) throw invalid(APPEND_ONLY);
  return message;
}

function blocksOf({ type, text = '', url = '', filename }: UiPart): SentBlock[] {
  if (type === 'text') return isBlank(text) ? [] : [textBlock(text)];
  if (type !== 'file') return [];
  const [start = '', media_type] = /^data:([^;,]*);base64,/.exec(url) ?? [];
  const block = fileBlock(media_type, url.slice(start.length), filename ?? undefined);
  if (block) return [block];
  throw invalid(
    'A file must be a JPEG, PNG, GIF, WebP or PDF in a data: URL. Upload others with PUT /sessions/:id/files/PATH.',
  );
}

const orIf = (code: ErrorCode, instead: () => Promise<Changed>) => (error: unknown) => {
  if (hasCode(error, code)) return instead();
  throw error;
};

/** Starts a turn, or steers the one that is active. Both have the message's id as their key, so a repeat finds either. */
function say(req: ChatPost, sessionId: string, messageId: string, content: SentBlock[]): Promise<Changed> {
  const { sessions, bearer, body } = req;
  const { intent, max_wait_ms, persist } = body;
  const words = { content, client_id: CHAT, sender_id: senderOf(bearer), caller: req.caller() };
  const ownKey = requestKey(ownerOf(bearer), `/chat/${sessionId}`, messageId, content);
  const attempt = async (scope: 'turns' | 'steer', command: Command) => {
    await permit(sessions, bearer, scope, sessionId);
    return req.once((key) => sessions.node.send(sessionId, command, key ?? ownKey));
  };
  const queue = () => attempt('turns', { type: 'start_turn', ...words });
  const steer = () =>
    attempt('steer', { type: 'steer', ...words, intent, max_wait_ms, persist }).catch(
      orIf('turn_not_steerable', queue),
    );
  if (!may(bearer, 'turns')) return steer();
  const start: Command = { type: 'start_turn', ...words, if_busy: 'reject', replaces_stalled: true };
  return attempt('turns', start).catch(orIf('session_busy', steer));
}

/** Gives the calls that still wait whatever answers the message has. The stream then tells what became of each. */
async function answer(req: ChatPost, { parts, metadata }: UiMessage): Promise<Response> {
  const { sessions, bearer, body } = req;
  const sessionId = (await findSession(req, body.id)).id ?? notFound('chat', body.id);
  const session = await sessions.read.session(sessionId);
  for (const { call_id, for: wanted } of (await activeTurn(req, session))?.waiting_for ?? []) {
    const part = parts.findLast(({ toolCallId }) => toolCallId && callIdIn(toolCallId) === call_id);
    const command =
      part && (wanted === 'approval' ? approvalIn(part, call_id, senderOf(bearer)) : resultIn(part, call_id));
    if (!command) continue;
    await permit(sessions, bearer, 'approve', sessionId);
    await sessions.node.send(sessionId, command, undefined).catch((error) => {
      if (!hasCode(error, 'tool_call_not_waiting')) throw error;
    });
  }
  const known = isObject(metadata) ? metadata.last_event : undefined;
  return continueReply(req, sessionId, { parts, lastEvent: Number(known ?? session.last_event_id) });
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
