// The class under the AI SDK's `useChat`, in the oldest and the newest versions, with its default transport.
import * as six from 'ai';
import * as first from 'ai6-first';
import * as oldestSix from 'ai6-oldest';
import * as seven from 'ai7';
import * as oldestSeven from 'ai7-oldest';
import { expect, onTestFinished } from 'vitest';
import { UiChunk } from '../../../src/protocol/chat.ts';
import { Watch } from '../../support/gate.ts';

/** The oldest version that the manual names, and the newest. */
export const VERSIONS = [
  ['6.0.304', oldestSix],
  ['7', seven],
];

export const ALL_VERSIONS = [...VERSIONS, ['6', six], ['7.0.138', oldestSeven]];

/** Fails the stream at a chunk that the OpenAPI document lacks, or that has a field which version 6.0.0 refuses. */
function checked(response: Response): Response {
  let unread = '';
  const check = new TransformStream({
    async transform(text, output) {
      const lines = (unread + text).split('\n');
      unread = lines.pop();
      for (const line of lines.filter((line) => line.startsWith('data: {'))) {
        const chunk = JSON.parse(line.slice(6));
        expect(UiChunk.parse(chunk)).toEqual(chunk);
        expect((await first.uiMessageChunkSchema().validate(chunk)).error).toBeUndefined();
      }
      output.enqueue(new TextEncoder().encode(text));
    },
  });
  return new Response(response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(check), response);
}

/** One word for a part, or for a call its name and state. */
function gistOf({ type, text, state, preliminary, data, providerMetadata, filename }) {
  if (providerMetadata?.midturn?.forgotten) return '(forgotten)';
  if (type === 'tool-midturn_poll') return '(poll)';
  if (type === 'data-call') return `(earlier call ${data.state})`;
  if (type === 'text') return text;
  if (type === 'reasoning') return `(${text})`;
  if (type === 'data-steer') return `<${data.status}>`;
  return type.startsWith('tool-')
    ? `[${type.slice(5)} ${preliminary ? 'running' : state}]`
    : type === 'file'
      ? `[${filename ?? 'image'}]`
      : [];
}

export const gist = (messages) => messages.map(({ role, parts }) => `${role}: ${parts.flatMap(gistOf).join(' ')}`);

export function openChat(
  ai,
  app,
  id: string,
  { token = app.token, messages = [], send = fetch, transport: more = {}, ...options } = {},
) {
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
      return send(url, init).then(checked);
    },
    ...more,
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
