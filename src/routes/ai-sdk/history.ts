// The stored history as UI messages, with the ids that their streams have, so that a resumed one takes its own place.
import type { UiMessage, UiPart } from '../../protocol/chat.ts';
import type { Block, InputBlock, Message, ToolResultBlock, ToolUseBlock } from '../../protocol/content.ts';
import type { ListQuery } from '../../protocol/queries.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import { inputBlocks, textBlock, textOf } from '../../protocol/text.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import { type ApiRequest, json } from '../route.ts';
import { endsStep } from './boundaries.ts';
import { childMetadataOf, isFromChat, outputOf, receiptOf, replyIdOf } from './parts.ts';
import { activeTurn, recentSteers } from './reply.ts';
import { findSession } from './sessions.ts';

export async function history(req: ApiRequest<'chat', Omit<ListQuery, 'order'>>): Promise<Response> {
  const { sessions, params, query } = req;
  const { id } = await findSession(req, params.chat);
  if (!id) return json({ data: [], next_cursor: null });
  const session = await sessions.read.session(id);
  const { data, next_cursor, last_event_id } = await sessions.read.messages(id, { ...query, order: 'desc' });
  const blocks = data.flatMap(({ content }) => content);
  const results = new Map(
    blocks.filter((block) => block.type === 'tool_result').map((block) => [block.tool_use_id, block]),
  );
  const page = new UiPage(await recentSteers(req, id));
  for (const message of data.reverse()) {
    const parts = message.content.flatMap(partsOf);
    for (const use of message.content.filter((block) => block.type === 'tool_use'))
      parts.push(...(await callParts(req, session, use, results.get(use.id))));
    page.add(message, parts);
  }
  if (query.cursor === undefined) {
    page.addUnplaced(session.active_turn_id);
    // As in a stream, children ask one at a time, and after the session's own calls.
    const [first] = (await activeTurn(req, session))?.waiting_for ?? [];
    if (first?.child_id && first.for === 'approval') page.addStep(childApprovalPart(first));
  }
  const metadata = { session_id: id, last_event: Number(last_event_id) };
  return json({ data: page.messages.map((message) => ({ ...message, metadata })), next_cursor });
}

function partsOf(block: Block): UiPart[] {
  if (block.type === 'text') return [{ type: 'text', text: block.text }];
  if (block.type === 'thinking' && block.thinking) return [{ type: 'reasoning', text: block.thinking }];
  if (block.type !== 'image') return [];
  const { media_type, data } = block.source;
  return [{ type: 'file', mediaType: media_type, url: `data:${media_type};base64,${data}` }];
}

/** As in a stream, a call has no part until it starts or waits. */
async function callParts(
  { sessions }: ApiRequest<never>,
  session: Session,
  use: ToolUseBlock,
  stored?: ToolResultBlock,
) {
  const isClientTool = session.client_tools.some(({ name }) => name === use.name);
  const part = { type: `tool-${use.name}`, toolCallId: use.id, input: use.input, providerExecuted: true };
  const succeeded = (result: InputBlock[]) => [
    { ...part, state: 'output-available', output: outputOf(result, isClientTool) },
  ];
  if (stored && !stored.is_error) return succeeded(stored.content);
  const { state, outcome, output, reason } = await sessions.node.call(session.id, use.id);
  if (state === 'planned') return [];
  if (state === 'waiting')
    return [{ ...part, state: 'approval-requested', approval: { id: use.id, requestReason: reason ?? undefined } }];
  if (!outcome)
    return [{ ...part, state: 'input-available', providerExecuted: !(isClientTool && state === 'running') }];
  if (outcome === 'ok' || outcome === 'background') return succeeded([textBlock(output)]);
  if (outcome !== 'denied') return [{ ...part, state: 'output-error', errorText: output }];
  return [{ ...part, state: 'output-denied', approval: { id: use.id, approved: false, reason: output } }];
}

const childApprovalPart = ({ call_id, name, input, reason, child_id }: WaitingCall): UiPart => ({
  type: `tool-${name}`,
  toolCallId: call_id,
  input,
  providerExecuted: true,
  callProviderMetadata: childMetadataOf(child_id),
  state: 'approval-requested',
  approval: { id: call_id, requestReason: reason },
});

/** Joins a turn's replies into one message, and begins another at each of the chat's steers. */
class UiPage {
  readonly messages: UiMessage[] = [];
  readonly #steers: Steer[];
  /** The chat's steers that reached no request. Their streams began at the end of the step that they came in. */
  readonly #unplaced: Set<Steer>;
  #reply: UiMessage | undefined;

  constructor(steers: Steer[]) {
    this.#steers = steers;
    this.#unplaced = new Set(steers.filter((steer) => isFromChat(steer) && !steer.via && !steer.promoted_turn_id));
  }

  add(message: Message, parts: UiPart[]): void {
    const { id, role, content } = message;
    const became = this.#steers.find(({ message_id }) => message_id === id);
    if (role === 'assistant') this.#replyTo(message).parts.push({ type: 'step-start' }, ...parts);
    else if (became) this.#addSteer({ ...became, text: textOf(content, '\n'), content: inputBlocks(content) }, message);
    else if (parts.length > 0) this.#addPrompt(id, parts);
    for (const steer of this.#steers)
      if (steer.via === 'marker' && steer.after_message_id === id) this.#addSteer(steer, message);
    for (const steer of endsStep(message) ? this.#unplaced : [])
      if (steer.turn_id === message.turn_id && steer.created_at <= message.created_at) this.#begin(steer);
  }

  addUnplaced(activeTurnId: string | null): void {
    for (const steer of this.#unplaced) if (steer.turn_id === activeTurnId) this.#begin(steer);
  }

  addStep(part: UiPart): void {
    this.#reply?.parts.push({ type: 'step-start' }, part);
  }

  #addPrompt(id: string, parts: UiPart[]): void {
    this.messages.push({ id, role: 'user', parts });
    this.#reply = undefined;
  }

  #addSteer(steer: Steer, near: Message): void {
    if (isFromChat(steer)) this.#begin(steer);
    else this.#replyTo(near).parts.push(receiptOf(steer));
  }

  /** Unless it was persisted, a steer has no words once its turn has ended, and only its receipt is shown. */
  #begin(steer: Steer): void {
    this.#unplaced.delete(steer);
    if (steer.content) this.#addPrompt(steer.id, steer.content.flatMap(partsOf));
    this.#reply = { id: replyIdOf(steer), role: 'assistant', parts: [receiptOf(steer)] };
    this.messages.push(this.#reply);
  }

  /** A page may begin in the middle of a turn, after some of its steers. */
  #replyTo({ id, turn_id, created_at }: Message): UiMessage {
    if (this.#reply) return this.#reply;
    const isBefore = ({ status, settled_at }: Steer) =>
      status === 'delivered' && settled_at !== null && settled_at < created_at;
    const steer = this.#steers
      .filter(isFromChat)
      .findLast((steer) => steer.promoted_turn_id === turn_id || (steer.turn_id === turn_id && isBefore(steer)));
    const wanted = steer ? replyIdOf(steer) : turn_id;
    const isFree = wanted && this.messages.every((message) => message.id !== wanted);
    this.#reply = { id: isFree ? wanted : `${id}-reply`, role: 'assistant', parts: [] };
    this.messages.push(this.#reply);
    return this.#reply;
  }
}
