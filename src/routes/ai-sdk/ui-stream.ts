import type { UiPart } from '../../protocol/chat.ts';
import type { Message, ToolUseBlock } from '../../protocol/content.ts';
import type { Event, EventOf } from '../../protocol/events.ts';
import { type Feed, type Frame, type Sendable, toSend } from '../../protocol/frame.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import type { Turn } from '../../protocol/turns.ts';
import { endsStep, MessageBoundaries } from './boundaries.ts';
import { receiptOf, replyIdOf, secondIdOf } from './parts.ts';
import { Writer } from './writer.ts';

/** Which message to stream: the one that follows a turn's prompt, or one of its steers. */
export interface StreamTarget {
  turnId: string;
  steerId?: string | undefined;
  /** If this stream goes on from an earlier one: what the client has, and the last event that went into that. */
  earlier?: { parts: UiPart[]; lastEvent: number };
}

const CUT = 'The server closed the stream before the turn had ended. Resume it to see the rest.';
const STALLED = 'A restart lost a message that was sent while the agent worked, so it has stopped. Send that again.';

/** A session's events, from before a turn, as the AI SDK's stream of one message. */
export class UiStream implements Feed<Sendable> {
  done = false;
  readonly #events: Feed;
  /** The session as it was when the stream was opened. */
  readonly #session: Session;
  readonly #target: StreamTarget;
  readonly #writer: Writer;
  readonly #boundaries = new MessageBoundaries();
  /** A client's calls that were moved to the background, and wait for a result while the turn goes on. */
  readonly #moved = new Map<string, WaitingCall>();
  /** The ids to use for calls that an earlier message may have asked about. */
  readonly #secondIds = new Map<string, string>();
  #turnId: string;
  /** The turn that the message's steer became. */
  #nextTurnId: string | undefined;
  #position = 0;
  /** Whether the turn has come to this message. */
  #hasBegun: boolean;
  /** Whether the model has nothing to do but wait for jobs. */
  #isIdle = false;
  /** Whether a restart has paused the turn, which this protocol cannot resume. */
  #isStalled = false;
  #uses: ToolUseBlock[] = [];
  #hasThought = false;

  constructor(events: Feed, session: Session, target: StreamTarget) {
    const { turnId, steerId, earlier } = target;
    const messageId = steerId ? replyIdOf({ id: steerId }) : turnId;
    this.#events = events;
    this.#session = session;
    this.#target = target;
    this.#writer = new Writer(session.id, earlier ? undefined : messageId, earlier?.parts ?? []);
    this.#turnId = turnId;
    this.#hasBegun = steerId === undefined;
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

  /** A stream that goes on from an earlier one writes all that is new, even into a message before the last. */
  get #isWriting(): boolean {
    const { earlier } = this.#target;
    return !this.done && (earlier ? this.#position > earlier.lastEvent : this.#hasBegun);
  }

  #translate(frames: Frame[]): Sendable[] {
    for (const [index, { event, id }] of frames.entries()) {
      if (id) this.#position = Number.parseInt(id, 10);
      const isOurs = event.turn_id === this.#turnId || ('steer' in event && event.steer.id === this.#target.steerId);
      if (isOurs && !this.done) this.#take(event, frames[index + 1]?.event);
      // An empty reply has no event of its own, so only the session's status tells of it.
      if (event.type === 'session.updated') this.#isIdle ||= event.session.status === 'waiting';
      else if (id === this.#session.last_event_id) this.#isIdle ||= this.#session.status === 'waiting';
    }
    const { onlyWaits, waitingInChildren } = this.#boundaries;
    const needsAnswer = onlyWaits || (this.#moved.size + waitingInChildren.size > 0 && this.#isIdle);
    const hasCaughtUp = this.#position >= Number(this.#session.last_event_id);
    if (this.#isStalled && hasCaughtUp) this.#end(() => this.#writer.fail(STALLED));
    else if (needsAnswer && hasCaughtUp && this.#hasBegun) this.#end(() => this.#ask());
    else if (frames.length === 0 && this.#events.done) this.#end(() => this.#writer.fail(CUT));
    const lines = [...this.#writer.flush().map((chunk) => JSON.stringify(chunk)), ...(this.done ? ['[DONE]'] : [])];
    return lines.map((line) => toSend(`data: ${line}\n\n`)).map((data) => ({ as: () => data }));
  }

  #take(event: Event, following: Event | undefined): void {
    this.#track(event);
    this.#boundaries.take(event);
    if (event.type === 'turn.ended') this.#endTurn(event.turn);
    else if ('steer' in event) this.#takeSteer(event.steer);
    else if (this.#isWriting) this.#write(event, following);
    if (event.type === 'job.ended') this.#moved.delete(event.job.call_id);
    this.#passBoundaries();
  }

  #track(event: Event): void {
    if (event.type === 'job.started') {
      const call = this.#boundaries.waiting.get(event.job.call_id);
      if (call) this.#moved.set(call.call_id, call);
    } else if (event.type === 'message.completed') {
      const { role, content } = event.message;
      if (role === 'assistant') this.#uses = content.filter((block) => block.type === 'tool_use');
      this.#isIdle = role === 'assistant' && endsStep(event.message);
    } else if (event.type === 'tool.started') this.#isIdle = event.name === 'job' && event.input.action === 'wait';
    else if (event.type === 'steer.pending' || event.type === 'job.ended') this.#isIdle = false;
    else if (event.type === 'turn.recovered') this.#isStalled ||= event.lost_steers.length > 0;
    else if (event.type === 'turn.resumed' || event.type === 'turn.ended') this.#isStalled = false;
  }

  #takeSteer(steer: Steer): void {
    const isOwn = steer.id === this.#target.steerId;
    if (isOwn && steer.turn_id === null) this.#hasBegun = true;
    else if (isOwn && steer.promoted_turn_id) this.#nextTurnId = steer.promoted_turn_id;
    if (isOwn || (this.#isWriting && !this.#boundaries.isDue(steer.id))) this.#writer.data(receiptOf(steer));
  }

  #passBoundaries(): void {
    for (let steerId = this.#boundaries.next(); steerId; steerId = this.#boundaries.next()) {
      if (this.#hasBegun) return this.#end(() => this.#writer.finish('other', this.#position));
      this.#hasBegun = steerId === this.#target.steerId;
      for (const { call_id } of [...this.#openCalls, ...this.#boundaries.waitingInChildren.values()])
        this.#secondIds.set(call_id, secondIdOf(call_id, steerId));
    }
  }

  #endTurn(turn: Turn): void {
    this.#passBoundaries();
    if (!this.#nextTurnId) return this.#end(() => this.#writer.endTurn(turn, this.#position));
    this.#turnId = this.#nextTurnId;
    this.#nextTurnId = undefined;
  }

  #write(event: Event, following: Event | undefined): void {
    const writer = this.#writer;
    switch (event.type) {
      case 'thinking.delta':
        this.#hasThought = true;
        return writer.text('reasoning', event.text);
      case 'text.delta':
        if (following?.type === 'message.completed') this.#writeThinking(following.message);
        return writer.text('text', event.text);
      case 'message.completed':
        this.#writeThinking(event.message);
        this.#hasThought = false;
        return event.message.role === 'user' ? writer.endStep() : writer.endText();
      case 'message.discarded':
        return writer.discard();
      case 'tool.started':
        return void (this.#isClientTool(event.name) || writer.announce(event));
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

  #finishCall({ call_id, name, outcome, result, child_id }: EventOf<'tool.finished'>): void {
    if (this.#moved.has(call_id)) return;
    // A child's call has a part only if this message asked about it.
    if (!child_id)
      this.#writer.announce({ call_id, name, input: this.#uses.find(({ id }) => id === call_id)?.input ?? {} });
    this.#writer.finishCall(call_id, outcome, result, this.#isClientTool(name));
  }

  /** The SDK sends no answer while a stream is open, so questions come last. A replay thus repeats none that is past. */
  #ask(): void {
    const calls = this.#openCalls.length > 0 ? this.#openCalls : this.#nextOfChildren();
    const asked = calls.filter((call) => this.#writer.ask(call, this.#secondIds.get(call.call_id)));
    if (asked.length === 0) this.#writer.closeCalls();
    this.#writer.finish('tool-calls', this.#position);
  }

  /**
   * The SDK sends answers only when the last step has no open part, and a client's result without waiting for approvals.
   * So children ask one at a time, in a step apart from their tasks. A call that has been shown keeps its place.
   */
  #nextOfChildren(): WaitingCall[] {
    const calls = [...this.#boundaries.waitingInChildren.values()];
    this.#writer.endStep();
    const next = calls.find(({ call_id }) => this.#writer.hasCall(call_id)) ?? calls[0];
    return next ? [next] : [];
  }

  get #openCalls(): WaitingCall[] {
    return [...this.#moved.values(), ...this.#boundaries.waiting.values()];
  }

  #isClientTool(name: string): boolean {
    return this.#session.client_tools.some((tool) => tool.name === name);
  }

  #end(write: () => void): void {
    if (!this.done) write();
    this.done = true;
  }
}
