import type { MessageMetadata, UiMessage, UiPart } from '../../protocol/chat.ts';
import type { InputBlock, Message } from '../../protocol/content.ts';
import type { Steer } from '../../protocol/steers.ts';
import { inputBlocks, textOf } from '../../protocol/text.ts';
import type { Turn } from '../../protocol/turns.ts';
import { userPartsOf } from './attachments.ts';
import { isFromChat, receiptPart, replyIdOf, turnPart } from './parts.ts';
import { endsStep } from './waits.ts';

type Listed = UiMessage & { metadata?: MessageMetadata };

/** Unless it was persisted, a steer has no words once its turn has ended. */
const FORGOTTEN: UiPart = {
  type: 'text',
  text: '(A message sent while the agent worked. Its words were not kept.)',
  providerMetadata: { midturn: { forgotten: true } },
};

/**
 * Joins a turn's replies into one message, and begins another at each of the chat's steers. Each has the id that its
 * stream has, so that a resumed one takes its own place.
 */
export class UiPage {
  readonly messages: Listed[] = [];
  readonly #turns: Map<string | null, Turn>;
  readonly #steers: Steer[];
  /** The steers that each stored message became, or that follow it. */
  readonly #placed = new Map<string | null, Steer[]>();
  /** The chat's steers that reached no request. Their streams began at the end of the step that they came in. */
  readonly #unplaced: Set<Steer>;
  /** The chat's steers that answered a question, and have yet to be added. */
  readonly #answers: Set<Steer>;
  #last: Message | undefined;
  #reply: Listed | undefined;

  constructor(turns: Turn[], steers: Steer[]) {
    this.#turns = new Map(turns.map((turn) => [turn.id, turn]));
    this.#steers = steers.filter(isFromChat);
    this.#unplaced = new Set(this.#steers.filter((steer) => !steer.via && !steer.promoted_turn_id));
    this.#answers = new Set(this.#steers.filter(({ via }) => via === 'answer'));
    for (const steer of steers) {
      const messageId = steer.message_id ?? steer.after_message_id;
      if (messageId) this.#placed.set(messageId, [...(this.#placed.get(messageId) ?? []), steer]);
    }
  }

  add(message: Message, parts: UiPart[]): void {
    const { id, role, content, turn_id, created_at } = message;
    if (turn_id !== this.#last?.turn_id) this.endTurn();
    this.#last = message;
    const placed = this.#placed.get(id) ?? [];
    if (role === 'assistant') this.#replyTo(message).parts.push({ type: 'step-start' }, ...parts);
    else if (parts.length > 0 && !placed.some(({ message_id }) => message_id)) this.#addPrompt(message, parts);
    const words = { text: textOf(content, '\n'), content: inputBlocks(content) };
    for (const steer of placed) this.#addSteer(steer.message_id ? { ...steer, ...words } : steer, message);
    for (const steer of endsStep(message) ? this.#unplaced : [])
      if (steer.turn_id === turn_id && steer.created_at <= created_at) this.#addSteer(steer, message);
  }

  /** Adds what follows the last stored message of a turn. */
  endTurn(): void {
    const last = this.#last;
    if (!last) return;
    for (const steer of this.#unplaced) if (steer.turn_id === last.turn_id) this.#addSteer(steer, last);
    const turn = this.#turns.get(last.turn_id);
    if (turn?.ended_at) this.#replyTo(last).parts.push(turnPart(turn));
    this.#reply = undefined;
  }

  /** Adds to the last message. */
  addParts(parts: UiPart[]): void {
    this.messages.at(-1)?.parts.push(...parts);
  }

  /** Adds the answer to a question of the last reply as a user's message, if the chat sent it. Returns whether it did. */
  addAnswer(content: InputBlock[], nextMessage: Message | undefined): boolean {
    const reply = this.#last;
    const isInStep = ({ created_at: time }: Steer) =>
      reply && time >= reply.created_at && time <= (nextMessage?.created_at ?? time);
    const steer = content.length > 0 && [...this.#answers].find(isInStep);
    if (!reply || !steer) return false;
    this.#answers.delete(steer);
    this.#addSteer({ ...steer, content }, reply);
    return true;
  }

  #isActive(turnId: string | null): boolean {
    return this.#turns.get(turnId)?.ended_at === null;
  }

  #addPrompt({ id, turn_id }: Message, parts: UiPart[]): void {
    const sent_as = this.#steers.findLast(({ promoted_turn_id }) => promoted_turn_id === turn_id)?.id ?? turn_id;
    this.messages.push({
      id,
      role: 'user',
      parts,
      ...(sent_as && this.#isActive(turn_id) && { metadata: { sent_as } }),
    });
    this.#reply = undefined;
  }

  #addSteer(steer: Steer, after: Message): void {
    if (!isFromChat(steer)) return void this.#replyTo(after).parts.push(receiptPart(steer));
    const isActive = this.#isActive(steer.turn_id);
    // The reply that the steer came in may not be stored yet, and a resumed stream can only fill a place that is there.
    if (isActive && !this.#reply) this.#replyTo(after).parts.push({ type: 'step-start' });
    this.#unplaced.delete(steer);
    const parts = steer.content?.flatMap(userPartsOf) ?? [FORGOTTEN];
    this.#reply = { id: replyIdOf(steer.id), role: 'assistant', parts: [receiptPart(steer)] };
    this.messages.push({ id: steer.id, role: 'user', parts, ...(isActive && { metadata: { sent_as: steer.id } }) });
    this.messages.push(this.#reply);
  }

  /** A page may begin in the middle of a very large turn, after some of its steers. */
  #replyTo({ id, turn_id, created_at }: Message): Listed {
    if (this.#reply) return this.#reply;
    const isBefore = ({ status, settled_at }: Steer) =>
      status === 'delivered' && settled_at !== null && settled_at < created_at;
    const steer = this.#steers.findLast(
      (steer) => steer.promoted_turn_id === turn_id || (steer.turn_id === turn_id && isBefore(steer)),
    );
    const wanted = steer ? replyIdOf(steer.id) : turn_id;
    const isFree = wanted && this.messages.every((message) => message.id !== wanted);
    this.#reply = { id: isFree ? wanted : `${id}-reply`, role: 'assistant', parts: [] };
    this.messages.push(this.#reply);
    return this.#reply;
  }
}
