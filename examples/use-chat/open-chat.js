// One chat, kept in step with the server through reloads, other tabs and lost connections.
import { Chat } from '@ai-sdk/react';
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from 'ai';

const headers = { authorization: `Bearer ${location.hash.slice(1)}` };

export async function request(method, path, body) {
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** The SDK's errors, and those of `request`, have the whole body of a refusal as their message. */
export function explain({ message }) {
  try {
    return JSON.parse(message).detail;
  } catch {
    return message || 'The server cannot be reached.';
  }
}

async function loadHistory(id, cursor) {
  const path = `/chat/${encodeURIComponent(id)}/messages`;
  const { data, next_cursor } = await request('GET', cursor ? `${path}?cursor=${cursor}` : path);
  return next_cursor ? [...(await loadHistory(id, next_cursor)), ...data] : data;
}

const transport = new DefaultChatTransport({
  api: '/chat',
  headers,
  // The server has the history, and reads these only for their answers to calls.
  prepareSendMessagesRequest: ({ body, id, messages, trigger, messageId }) => ({
    body: { ...body, id, trigger, messageId, messages: messages.slice(-20) },
  }),
});

export async function openChat(id) {
  const chat = new Chat({
    id,
    transport,
    messages: await loadHistory(id),
    sendAutomaticallyWhen: (all) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(all) || lastAssistantMessageIsCompleteWithToolCalls(all),
    onFinish({ message, isDisconnect, finishReason }) {
      const goesOnElsewhere = finishReason === 'other' && !message.parts.some(({ type }) => type === 'data-turn');
      if (message.id === chat.lastMessage.id && (isDisconnect || goesOnElsewhere)) void catchUp(chat);
    },
  });
  void resume(chat);
  return chat;
}

/** Loads what has happened while the page had no stream. */
export async function catchUp(chat) {
  const { messages, lastMessage: last } = chat;
  const loaded = await loadHistory(chat.id).catch(() => void setTimeout(catchUp, 1000, chat));
  if (!loaded || ['submitted', 'streaming'].includes(chat.status)) return;
  if (chat.messages !== messages) return catchUp(chat);
  const isUnsent = last?.role === 'user' && !last.metadata;
  const isCurrent = loaded.at(-1)?.id === last?.id && loaded.at(-1)?.metadata.last_event === last?.metadata?.last_event;
  if (isUnsent || (isCurrent && !chat.error)) return;
  // The server forgets a steer's words, and a restart may have lost them, so the page keeps those that it has.
  const wordsBefore = new Map(messages.slice(1).map(({ id }, index) => [id, messages[index].parts]));
  chat.messages = loaded.map((message, index) => {
    const words = message.parts[0]?.providerMetadata?.midturn?.forgotten && wordsBefore.get(loaded[index + 1].id);
    return words ? { ...message, parts: words } : message;
  });
  await resume(chat);
}

/** A turn may end between the loading of its messages and the request for its stream, which then has nothing. */
async function resume(chat) {
  const { messages } = chat;
  await chat.resumeStream();
  if (chat.messages === messages && messages.some(({ metadata }) => metadata?.sent_as)) await catchUp(chat);
}
