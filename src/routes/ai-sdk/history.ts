// Reads a page of the stored history, with the turns, steers, calls and children that belong in it.
import { allBytes, sizeOfAll } from '../../content/size.ts';
import type { UiPart } from '../../protocol/chat.ts';
import type { Block, Message, ToolResultBlock, ToolUseBlock } from '../../protocol/content.ts';
import { newestSince } from '../../protocol/pages.ts';
import type { ListQuery } from '../../protocol/queries.ts';
import type { Session } from '../../protocol/sessions.ts';
import { textBlock } from '../../protocol/text.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import { type ApiRequest, json } from '../route.ts';
import { userPartsOf } from './attachments.ts';
import { callEndOf, callMetadataOf, isClientTool, isQuestion, questionParts, taskPart } from './parts.ts';
import { steersSince } from './reply.ts';
import { findSession } from './sessions.ts';
import { UiPage } from './ui-page.ts';

type HistoryRequest = ApiRequest<'chat', Omit<ListQuery, 'order'>>;

/** Past this size, a page ends even in the middle of a turn. */
const PAGE_BYTES = 8 * 2 ** 20;

export async function history(req: HistoryRequest): Promise<Response> {
  const { sessions, params, query } = req;
  const { id } = await findSession(req, params.chat);
  if (!id) return json({ data: [], next_cursor: null });
  const session = await sessions.read.session(id);
  const { messages, next_cursor, last_event } = await readTurns(req, id);
  const since = messages[0]?.created_at ?? session.updated_at;
  const turns = await newestSince(since, (list) => sessions.read.turns(id, list));
  const children = await newestSince(since, (list) =>
    sessions.read.sessions(list, { parent: id, metadata: [], byUpdate: false }),
  );
  const childIds = new Map(children.map((child) => [child.parent?.call_id, child.id]));
  const blocks = messages.flatMap(({ content }) => content);
  const results = new Map(
    blocks.filter((block) => block.type === 'tool_result').map((block) => [block.tool_use_id, block]),
  );
  const page = new UiPage(turns, await steersSince(req, id, since));
  for (const [index, message] of messages.entries()) {
    page.add(message, message.content.flatMap(message.role === 'user' ? userPartsOf : replyPartsOf));
    for (const use of message.content.filter((block) => block.type === 'tool_use')) {
      const [stored, childId] = [results.get(use.id), childIds.get(use.id)];
      const parts = await callParts(req, session, use, stored);
      const [part] = parts;
      if (part && isQuestion(session, use.name)) {
        const answer = part.state === 'output-available' ? (stored?.content ?? [textBlock(String(part.output))]) : [];
        page.addParts(questionParts(use.input));
        if (part.state === 'input-available' || page.addAnswer(answer, messages[index + 1])) continue;
      }
      page.addParts(childId ? [...parts, taskPart(use.id, childId)] : parts);
    }
  }
  page.endTurn();
  // As in a stream, children ask one at a time, and after the session's own calls.
  const [first] = turns.find(({ id }) => id === session.active_turn_id)?.waiting_for ?? [];
  if (!query.cursor && first?.child_id && first.for === 'approval')
    page.addParts([{ type: 'step-start' }, approvalPart(first)]);
  const data = page.messages.map(({ metadata, ...rest }) => ({
    ...rest,
    metadata: { ...metadata, session_id: id, last_event },
  }));
  return json({ data, next_cursor });
}

/** Reads back by `limit` messages and on to the start of that turn, so that no UI message is in two pages. */
async function readTurns({ sessions, query }: HistoryRequest, id: string) {
  const read = (cursor: string | undefined) => sessions.read.messages(id, { limit: 100, cursor, order: 'desc' });
  const newestFirst: Message[] = [];
  let page = await read(query.cursor);
  const last_event = Number(page.last_event_id);
  const pageOf = (count: number, next_cursor: string | null) => ({
    messages: newestFirst.slice(0, count).reverse(),
    next_cursor,
    last_event,
  });
  const isTurnStart = (count: number) => newestFirst[count]?.turn_id !== newestFirst[count - 1]?.turn_id;
  let [bytes, wholeTurns] = [0, 0];
  for (; ; page = await read(page.next_cursor)) {
    for (const message of page.data) {
      const count = newestFirst.push(message) - 1;
      if (wholeTurns < query.limit && count > 0 && (isTurnStart(count) || !message.turn_id)) wholeTurns = count;
    }
    bytes += allBytes(sizeOfAll(page.data.map(({ content }) => content)));
    if (wholeTurns >= query.limit || (page.next_cursor && bytes >= PAGE_BYTES)) {
      const count = wholeTurns || newestFirst.length;
      // A cursor is the position of a page's oldest message, and positions count from 1.
      return pageOf(count, String(Number(page.next_cursor ?? 1) + newestFirst.length - count));
    }
    if (!page.next_cursor) return pageOf(newestFirst.length, null);
  }
}

function replyPartsOf(block: Block): UiPart[] {
  if (block.type === 'text') return [{ type: 'text', text: block.text }];
  return block.type === 'thinking' && block.thinking ? [{ type: 'reasoning', text: block.thinking }] : [];
}

/** As in a stream, a call has no part until it starts or waits, and a child's is answered in its root's chat. */
async function callParts(
  { sessions }: HistoryRequest,
  session: Session,
  { id, name, input }: ToolUseBlock,
  stored?: ToolResultBlock,
): Promise<UiPart[]> {
  const isClients = isClientTool(session, name);
  const part = { type: `tool-${name}`, toolCallId: id, input, providerExecuted: true };
  if (stored && !stored.is_error) return [{ ...part, ...callEndOf('ok', stored.content, isClients) }];
  const { state, outcome, output, reason } = await sessions.node.call(session.id, id);
  if (outcome === 'denied')
    return [{ ...part, state: 'output-denied', approval: { id, approved: false, reason: output } }];
  if (outcome) return [{ ...part, ...callEndOf(outcome, [textBlock(output)], isClients) }];
  if (state === 'planned' || (session.parent && state === 'waiting')) return [];
  if (state === 'waiting') return [approvalPart({ call_id: id, name, input, reason: reason ?? undefined })];
  const isForApp = isClients && state === 'running' && !session.parent;
  return [{ ...part, state: 'input-available', providerExecuted: !isForApp }];
}

const approvalPart = (call: Omit<WaitingCall, 'for'>): UiPart => ({
  type: `tool-${call.name}`,
  toolCallId: call.call_id,
  input: call.input,
  providerExecuted: true,
  callProviderMetadata: callMetadataOf(call),
  state: 'approval-requested',
  approval: { id: call.call_id },
});
