import { inputBlocks, textBlock } from '../../protocol/text.ts';
import type { InputBlock, Message, MidturnEvent, Steer, Turn } from '../client.ts';
import { noticeOf } from '../notices.ts';
import { WHY_DROPPED } from '../steers.ts';
import type { Calls } from './calls.ts';
import { contentBlockOf } from './content.ts';
import type { Editor } from './editor.ts';

const FORGOTTEN = textBlock('(A steer was delivered here. Its words were not kept.)');

/** Turns a session's events into an editor's updates: first those of its past, and then live ones. */
export class Transcript {
  readonly #editor: Editor;
  readonly #calls: Calls;
  #isLive = false;
  #turn: Turn | undefined;
  #hasPrompt = false;
  /** A steer that was stored as a message. The next event says whose it is. */
  #steerMessage: Message | undefined;
  /** The reply being written. A replay holds its text back, since its thinking comes only with the stored message. */
  #reply: { id: string; held: string } | undefined;

  constructor(editor: Editor, calls: Calls) {
    this.#editor = editor;
    this.#calls = calls;
  }

  goLive(): void {
    this.#isLive = true;
    if (this.#reply) this.#chunk('agent_message_chunk', this.#reply.held, this.#reply.id);
    if (this.#turn?.status === 'paused') this.#editor.say(pauseNotice(this.#turn));
  }

  async show(event: MidturnEvent): Promise<void> {
    if (event.type === 'turn.started') this.#hasPrompt = false;
    if ('turn' in event && event.turn.started_at) this.#turn = event.turn;
    switch (event.type) {
      case 'text.delta':
        return this.#text(event.message_id, event.text);
      case 'thinking.delta':
        return this.#chunk('agent_thought_chunk', event.text);
      case 'message.completed':
        return this.#message(event.message);
      case 'message.discarded':
        if (this.#isLive && this.#reply) this.#notice(event);
        this.#reply = undefined;
        return;
      case 'steer.delivered':
        return this.#steer(event.steer);
      case 'turn.ended':
        return this.#ending(event);
      default:
        if (this.#isLive) this.#notice(event);
        return this.#calls.apply(event);
    }
  }

  #text(id: string, text: string): void {
    if (this.#reply?.id !== id) this.#reply = { id, held: '' };
    if (this.#isLive) this.#chunk('agent_message_chunk', text, id);
    else this.#reply.held += text;
  }

  #message(message: Message): void {
    const { id, role, content } = message;
    if (role === 'user') this.#userMessage(message);
    else this.#reply = undefined;
    const isUnseen = role === 'assistant' && !this.#isLive;
    for (const block of content) {
      if (isUnseen && block.type === 'thinking') this.#chunk('agent_thought_chunk', block.thinking);
      else if (isUnseen && block.type === 'text') this.#chunk('agent_message_chunk', block.text, id);
      else this.#calls.read(block);
    }
  }

  #userMessage(message: Message): void {
    const words = inputBlocks(message.content);
    if (words.length === 0) return;
    const turn = message.turn_id === this.#turn?.id ? this.#turn : undefined;
    if (turn && this.#hasPrompt) this.#steerMessage = message;
    else if (turn?.client_id !== this.#editor.clientId) this.#userSaid(words, message.id);
    this.#hasPrompt = true;
  }

  #steer({ id, client_id, content, message_id }: Steer): void {
    if (client_id === this.#editor.clientId) return;
    const stored = message_id === this.#steerMessage?.id ? inputBlocks(this.#steerMessage.content) : undefined;
    this.#userSaid(stored ?? content ?? [FORGOTTEN], id);
  }

  #ending(event: MidturnEvent & { type: 'turn.ended' }): void {
    const { client_id, status, started_at } = event.turn;
    // The answer to its prompt tells the editor that its own turn was cut short.
    const isTold = client_id === this.#editor.clientId && status !== 'completed';
    if (started_at && !isTold) this.#notice(event);
  }

  #notice(event: MidturnEvent): void {
    const notice = wordsFor(event);
    if (notice) this.#editor.say(notice);
  }

  #userSaid(blocks: InputBlock[], messageId: string): void {
    for (const block of blocks)
      this.#editor.send({ sessionUpdate: 'user_message_chunk', messageId, content: contentBlockOf(block) });
  }

  #chunk(sessionUpdate: 'agent_message_chunk' | 'agent_thought_chunk', text: string, messageId?: string): void {
    if (text) this.#editor.send({ sessionUpdate, messageId, content: textBlock(text) });
  }
}

function wordsFor(event: MidturnEvent): string | undefined {
  if (event.type === 'turn.paused') return pauseNotice(event.turn);
  if (event.type === 'turn.recovered' && event.lost_steers.length > 0)
    return `A restart lost steers that were not persisted, so send them again. ${pauseNotice(event.turn)}`;
  if (event.type === 'steer.dropped' && event.steer.reason)
    return `The model did not read a steer, because ${WHY_DROPPED[event.steer.reason]}.`;
  return noticeOf(event)?.[0];
}

/** The protocol cannot resume a turn. */
const pauseNotice = ({ session_id }: Turn): string =>
  `The turn is paused. Stop it here, or resume it in the dashboard or with \`midturn chat ${session_id}\`.`;
