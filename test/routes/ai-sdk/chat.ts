// The class under the AI SDK's `useChat`, in both versions, with its default transport.
import * as six from 'ai';
import * as seven from 'ai7';
import { onTestFinished } from 'vitest';
import { Watch } from '../../support/gate.ts';

export const VERSIONS = [
  ['6', six],
  ['7', seven],
];

/** One word for a part, or for a call its name and state. */
function gistOf({ type, text, state, preliminary, data }) {
  if (type === 'text') return text;
  if (type === 'reasoning') return `(${text})`;
  if (type === 'data-steer') return `<${data.status}>`;
  return type.startsWith('tool-')
    ? `[${type.slice(5)} ${preliminary ? 'running' : state}]`
    : type === 'file'
      ? '[image]'
      : [];
}

export const gist = (messages) => messages.map(({ role, parts }) => `${role}: ${parts.flatMap(gistOf).join(' ')}`);

export function openChat(ai, app, id: string, { token = app.token, messages = [], ...options } = {}) {
  const watch = new Watch();
  const change = (messages) => {
    state.messages = messages;
  };
  const state = new Proxy(
    {
      status: 'ready',
      messages,
      snapshot: structuredClone,
      pushMessage: (message) => change([...state.messages, structuredClone(message)]),
      popMessage: () => change(state.messages.slice(0, -1)),
      replaceMessage: (index, message) => change(state.messages.with(index, structuredClone(message))),
    },
    { set: (...values) => Reflect.set(...values) && !watch.changed() },
  );
  const posts = [];
  const transport = new ai.DefaultChatTransport({
    api: `${app.url}/chat`,
    headers: { authorization: `Bearer ${token}` },
    fetch(url, init) {
      if (init.body) posts.push(JSON.parse(init.body));
      return fetch(url, init);
    },
  });
  const sendAutomaticallyWhen = (all) =>
    ai.lastAssistantMessageIsCompleteWithApprovalResponses(all) || ai.lastAssistantMessageIsCompleteWithToolCalls(all);
  const chat = new (class extends ai.AbstractChat {})({ id, transport, state, sendAutomaticallyWhen, ...options });
  onTestFinished(chat.stop);
  const parts = () => chat.messages.flatMap((message) => message.parts);
  const until = (what: string, isMet) =>
    watch
      .until(what, () => isMet() || chat.error || undefined)
      .then(() => {
        if (chat.error) throw chat.error;
      });
  return Object.assign(chat, {
    posts,
    parts,
    gist: () => gist(chat.messages),
    shows: (text: string) => until(text, () => gist(chat.messages).join('\n').includes(text)),
    /** Waits until the last message's turn has ended, and its stream too. */
    ended: () => until('the end', () => chat.status === 'ready' && chat.lastMessage.parts.at(-1).type === 'data-turn'),
    asked: () =>
      until(
        'a question',
        () => chat.status === 'ready' && chat.lastMessage.parts.some(({ state }) => state === 'approval-requested'),
      ),
    answer: (approved: boolean, reason?: string) =>
      chat.addToolApprovalResponse({
        id: parts().findLast(({ state }) => state === 'approval-requested').approval.id,
        approved,
        reason,
      }),
  });
}

/** A page that is loaded anew. */
export async function reload(ai, app, id: string, options = {}) {
  const { data } = await app.ok('GET', `/chat/${id}/messages`);
  if (data.length > 0) await ai.validateUIMessages({ messages: data });
  return openChat(ai, app, id, { ...options, messages: data });
}
