import type { UiPart } from '../../protocol/chat.ts';
import type { Message, ToolUseBlock } from '../../protocol/content.ts';
import type { Event, EventOf } from '../../protocol/events.ts';
import type { Feed, Frame, Sendable } from '../../protocol/frame.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import { Breaks } from './breaks.ts';
import { callIdIn, receiptOf, replyIdOf } from './parts.ts';
import { Writer } from './writer.ts';

/** Which message to stream: the one that follows a turn's prompt, or one of its steers. */
export interface Subject {
  turnId: string;
  steerId?: string | undefined;
  /** What the client has of it, if this stream goes on from an earlier one. */
  parts?: UiPart[];
}

/** How the session stood when the stream was opened. */
interface Now {
  lastEvent: number;
  waiting: WaitingCall[];
}

const CUT = 'The server closed the stream before the turn had ended. Resume it to see the rest.';

/** A session's events, from before a turn, as the AI SDK's stream of one message. */
export class UiStream implements Feed<Sendable> {
  done = false;
  readonly #events: Feed;
  readonly #clientTools: Set<string>;
  readonly #subject: Subject;
  readonly #now: Now;
  readonly #writer: Writer;
  readonly #breaks = new Breaks();
  #turnId: string;
  /** The turn that the message's steer became. */
  #nextTurnId: string | undefined;
  #position = 0;
  /** Whether the turn has come to this message. */
  #hasBegun: boolean;
  /** The last call that the client has. Nothing is written until its reply has passed. */
  #resumesAt: string | undefined;
  #uses: ToolUseBlock[] = [];
  #hasThought = false;

  constructor(events: Feed, { id, client_tools }: Session, subject: Subject, now: Now) {
    const { turnId, steerId, parts } = subject;
    this.#events = events;
    this.#clientTools = new Set(client_tools.map(({ name }) => name));
    this.#subject = subject;
    this.#now = now;
    this.#writer = new Writer(id, parts ? undefined : steerId ? replyIdOf({ id: steerId }) : turnId, parts ?? []);
    this.#turnId = turnId;
    this.#hasBegun = steerId === undefined;
    this.#resumesAt = parts && callIdIn(parts.findLast(({ toolCallId }) => toolCallId)?.toolCallId ?? '');
  }

  watch(wake: () => void): () => void {
    return this.#events.watch(wake);
  }

  read(): Sendable[] | Promise<Sendable[]> {
    while (!this.done) {
      const frames = this.#events.read();
      if (frames instanceof Promise) return frames.then((later) => this.#translate(later));
      const text = this.#translate(frames);
      if (text.length > 0 || frames.length === 0) return text;
    }
    return [];
  }

  get #isWriting(): boolean {
    return !this.done && (this.#subject.parts ? this.#resumesAt === undefined : this.#hasBegun);
  }

  #translate(frames: Frame[]): Sendable[] {
    for (const [index, { event, id }] of frames.entries()) {
      if (id) this.#position = Number.parseInt(id, 10);
      const next = frames[index + 1]?.event;
      if (!this.done && this.#isOfTurn(event))
        this.#take(event, next?.type === 'message.completed' ? next.message : undefined);
    }
    // The SDK sends no answer while a stream is open.
    const mustAsk = this.#isWriting && this.#breaks.onlyWaits && this.#position >= this.#now.lastEvent;
    if (mustAsk) this.#end(() => this.#writer.finish('tool-calls'));
    else if (frames.length === 0 && this.#events.done) this.#end(() => this.#writer.fail(CUT));
    const lines = [...this.#writer.flush().map((chunk) => JSON.stringify(chunk)), ...(this.done ? ['[DONE]'] : [])];
    return lines.map((line) => ({ as: () => `data: ${line}\n\n` }));
  }

  #isOfTurn(event: Event): boolean {
    return event.turn_id === this.#turnId || ('steer' in event && event.steer.id === this.#subject.steerId);
  }

  #take(event: Event, following: Message | undefined): void {
    this.#breaks.take(event);
    if (event.type === 'turn.ended') this.#passBreaks();
    if ('steer' in event) this.#takeSteer(event.steer);
    else if (event.type === 'turn.ended' && this.#nextTurnId)
      [this.#turnId, this.#nextTurnId] = [this.#nextTurnId, undefined];
    else if (event.type === 'turn.ended') this.#end(() => this.#writer.endTurn(event.turn));
    else if (this.#isWriting) this.#write(event, following);
    if (event.type === 'message.completed' && event.message.role === 'assistant') {
      this.#uses = event.message.content.filter((block) => block.type === 'tool_use');
      if (this.#uses.some(({ id }) => id === this.#resumesAt)) this.#resumesAt = undefined;
    }
    this.#passBreaks();
  }

  #takeSteer(steer: Steer): void {
    const isOwn = steer.id === this.#subject.steerId;
    if (isOwn && steer.turn_id === null) this.#hasBegun = true;
    else if (isOwn && steer.promoted_turn_id) this.#nextTurnId = steer.promoted_turn_id;
    if (isOwn || (this.#isWriting && !this.#breaks.isDue(steer.id))) this.#writer.data(receiptOf(steer));
  }

  #passBreaks(): void {
    for (let steerId = this.#breaks.next(); steerId; steerId = this.#breaks.next()) {
      if (this.#hasBegun) return this.#end(() => this.#writer.finish('other'));
      this.#hasBegun = steerId === this.#subject.steerId;
      if (this.#hasBegun && this.#isWriting) for (const call of this.#breaks.waiting.values()) this.#ask(call, steerId);
    }
  }

  #write(event: Event, following: Message | undefined): void {
    const writer = this.#writer;
    switch (event.type) {
      case 'thinking.delta':
        this.#hasThought = true;
        return writer.text('reasoning', event.text);
      case 'text.delta':
        if (following?.id === event.message_id) this.#writeThinking(following);
        return writer.text('text', event.text);
      case 'message.completed':
        this.#writeThinking(event.message);
        this.#hasThought = false;
        return event.message.role === 'user' ? writer.endStep() : writer.endText();
      case 'message.discarded':
        return writer.discard();
      case 'tool.started':
        return void writer.announce(event);
      case 'tool.waiting':
        return this.#ask(event);
      case 'tool.output':
        return writer.output(event.call_id, event.text);
      case 'tool.finished':
        return this.#finishCall(event);
      case 'job.started':
      case 'job.ended':
        return writer.data({ type: 'data-job', id: event.job.id, data: event.job });
    }
  }

  /** Thinking is not replayed, so a viewer who missed it gets it from the stored reply. */
  #writeThinking({ content }: Message): void {
    if (this.#hasThought) return;
    for (const block of content)
      if (block.type === 'thinking' && block.thinking) this.#writer.text('reasoning', block.thinking);
    this.#hasThought = true;
  }

  /** A call that has been answered since is only shown, or the app would run its tool again. */
  #ask(call: WaitingCall, steerId?: string): void {
    const { lastEvent, waiting } = this.#now;
    const isOpen =
      this.#position > lastEvent || waiting.some((open) => open.call_id === call.call_id && open.for === call.for);
    if (isOpen) this.#writer.ask(call, steerId);
    else this.#writer.announce(call);
  }

  #finishCall({ call_id, name, outcome, result }: EventOf<'tool.finished'>): void {
    if (this.#breaks.waiting.has(call_id)) return;
    this.#writer.announce({ call_id, name, input: this.#uses.find(({ id }) => id === call_id)?.input ?? {} });
    this.#writer.finishCall(call_id, outcome, result, this.#clientTools.has(name));
  }

  #end(write: () => void): void {
    if (!this.done) write();
    this.done = true;
  }
}
