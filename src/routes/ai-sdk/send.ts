// Turns a user's message into a turn or a steer. The history that comes with it is never stored, or shown to the model.

import { isChildId } from '../../ids.ts';
import type { ChatRequest, UiMessage } from '../../protocol/chat.ts';
import type { SentBlock } from '../../protocol/content.ts';
import { type ErrorCode, hasCode, invalid } from '../../protocol/errors.ts';
import { isObject } from '../../protocol/text.ts';
import type { Changed, Command, RequestKey } from '../../sessions/service.ts';
import { may, ownerOf, permit, senderOf } from '../auth.ts';
import { addFile } from '../resources/files.ts';
import { type ApiRequest, requestKey } from '../route.ts';
import { answer } from './answers.ts';
import { readMessage } from './attachments.ts';
import { CHAT } from './parts.ts';
import { activeTurn, replyToSteer, streamReply } from './reply.ts';
import { findOrCreateSession } from './sessions.ts';
import { wasShown } from './shown-turns.ts';

type ChatPost = ApiRequest<never, unknown, ChatRequest>;

const NO_EDITS =
  'A message cannot be edited. Send another, or fork the session from an earlier turn with POST /sessions/:id/fork, ' +
  "and use the fork's id as the chat's.";

export async function send(req: ChatPost): Promise<Response> {
  const { sessions, bearer, body } = req;
  const isRegenerating = body.trigger === 'regenerate-message';
  const namedId = isRegenerating ? undefined : body.messageId;
  const message = messageIn(body.messages, namedId);
  if (message.role === 'assistant') return answer(req, message);
  // A named message is a retry or an edit. Its key tells which, unless the message came from the history.
  if (namedId && /^(msg|steer)_/.test(namedId) && !sentAs(message)) throw invalid(NO_EDITS);

  const { content, uploads } = readMessage(message, may(bearer, 'files'));
  const sessionId = await findOrCreateSession(req, body.id);
  const keyAfter = (attemptId?: string) =>
    requestKey(ownerOf(bearer), `/chat/${sessionId}`, attemptId ? `${message.id} ${attemptId}` : message.id, content);
  const lastId = isRegenerating ? await lastAttempt(req, sentAs(message), keyAfter) : sentAs(message);
  const last = lastId ? await replyTo(req, sessionId, lastId) : undefined;
  if (last && !(isRegenerating && wasShown(last.endingTurnId))) return streamReply(req, sessionId, last);

  await permit(sessions, bearer, may(bearer, 'turns') ? 'turns' : 'steer', sessionId);
  for (const { path, bytes } of uploads) await addFile(req, sessionId, path, bytes);
  const { id } = await say(req, sessionId, content, keyAfter(lastId)).catch((error) => {
    throw namedId && hasCode(error, 'idempotency_conflict') ? invalid(NO_EDITS) : error;
  });
  if (id.startsWith('turn_')) req.turnRequests.add(id, req.requestId);
  return streamReply(req, sessionId, await replyTo(req, sessionId, id));
}

function messageIn(messages: UiMessage[], namedId: string | undefined): UiMessage {
  const message = namedId === undefined ? messages.at(-1) : messages.findLast(({ id }) => id === namedId);
  if (!message) throw invalid(`messages: there is no ${namedId === undefined ? '' : 'such '}message.`);
  if (message.role === 'system') throw invalid("messages: the last one's role must be user or assistant.");
  if (!message.id) throw invalid('messages: the last one needs an id.');
  return message;
}

/** The turn or steer that a message from the history was sent as, if that was active when it was listed. */
const sentAs = ({ metadata }: UiMessage): string | undefined =>
  isObject(metadata) && typeof metadata.sent_as === 'string' ? metadata.sent_as : undefined;

/** The last turn or steer that a message was sent as. The key of each attempt follows from the attempt before. */
async function lastAttempt(
  req: ChatPost,
  attemptId: string | undefined,
  keyAfter: (attemptId?: string) => RequestKey,
): Promise<string | undefined> {
  const nextId = await req.sessions.read.madeWith(keyAfter(attemptId).key);
  return nextId ? lastAttempt(req, nextId, keyAfter) : attemptId;
}

/** The message that follows a turn's prompt or a steer, and the turn whose end is that message's. */
async function replyTo({ sessions, body }: ChatPost, sessionId: string, id: string) {
  if (!id.startsWith('steer_')) return { turnId: id, endingTurnId: id };
  const steer = await sessions.node.steer(sessionId, id);
  const target = { ...replyToSteer(steer), known: { own: [], others: body.messages.flatMap(({ parts }) => parts) } };
  return { ...target, endingTurnId: steer.promoted_turn_id ?? target.turnId };
}

/** A note leaves a question waiting, so an app that sends every message as one could never answer. */
async function intentOf(req: ChatPost, sessionId: string): Promise<ChatRequest['intent']> {
  const { intent } = req.body;
  const turn = intent === 'note' ? await activeTurn(req, await req.sessions.read.session(sessionId)) : undefined;
  return turn?.waiting_for.some((call) => call.for === 'answer') ? undefined : intent;
}

const orIf = (code: ErrorCode, instead: () => Promise<Changed>) => (error: unknown) => {
  if (hasCode(error, code)) return instead();
  throw error;
};

/** Starts a turn, or steers the one that is active. Both have one key, so a repeat finds either. */
async function say(req: ChatPost, sessionId: string, content: SentBlock[], ownKey: RequestKey): Promise<Changed> {
  const { sessions, bearer, body } = req;
  const { max_wait_ms, persist, undo_from_step } = body;
  const intent = await intentOf(req, sessionId);
  const words = { content, client_id: CHAT, sender_id: senderOf(bearer), caller: req.caller() };
  const attempt = async (scope: 'turns' | 'steer', command: Command) => {
    await permit(sessions, bearer, scope, sessionId);
    return req.once((key) => sessions.node.send(sessionId, command, key ?? ownKey));
  };
  const queue = () => attempt('turns', { type: 'start_turn', ...words });
  const steer = () => attempt('steer', { type: 'steer', ...words, intent, max_wait_ms, persist, undo_from_step });
  if (undo_from_step) await permit(sessions, bearer, 'files', sessionId);
  // Words that were meant to follow an undo, or to reach a child, must not start a turn.
  if (undo_from_step || isChildId(sessionId)) return steer();
  const steerOrQueue = () => steer().catch(orIf('turn_not_steerable', queue));
  if (!may(bearer, 'turns')) return steerOrQueue();
  const start: Command = { type: 'start_turn', ...words, if_busy: 'reject', replaces_stalled: true };
  return attempt('turns', start).catch(orIf('session_busy', steerOrQueue));
}
