import type { FinishReason } from '../../protocol/chat.ts';
import type { Message, ToolUseBlock } from '../../protocol/content.ts';
import type { Event, EventOf } from '../../protocol/events.ts';
import { type Feed, type Frame, type Sendable, toSend } from '../../protocol/frame.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import type { Turn } from '../../protocol/turns.ts';
import { MessageBoundaries } from './boundaries.ts';
import {
  callEndOf,
  isClientTool,
  isFromChat,
  isQuestion,
  questionParts,
  receiptPart,
  replyIdOf,
  secondIdOf,
  taskPart,
  turnPart,
} from './parts.ts';
import { Receipts } from './receipts.ts';
import { markShown } from './shown-turns.ts';
import { Waits } from './waits.ts';
import { type KnownParts, Writer } from './writer.ts';

/** Which message to stream: the one that follows a turn's prompt, or one of its steers. */
export interface StreamTarget {
  turnId: string;
  steerId?: string | undefined;
  /** The later messages are streamed too, through the one that follows this steer. */
  throughSteerId?: string | undefined;
  known?: KnownParts | undefined;
  /** If this stream goes on from an earlier one, the last event that went into that. */
  lastEvent?: number | undefined;
}

/** How long a stream stays open before it has the client post its messages, to see if a call has its answer. */
const POLL_MS = 1000;

const CUT = 'The server closed the stream before the turn had ended. Resume it to see the rest.';
const STALLED = 'A restart lost a message that was sent while the agent worked, so it has stopped. Send that again.';

/** A session's events, from before a turn, as a stream of the AI SDK. */
export class UiStream implements Feed<Sendable> {
  done = false;
  readonly #events: Feed;
  /** The session as it was when the stream was opened. */
  readonly #session: Session;
  readonly #target: StreamTarget;
  readonly #writer: Writer;
  readonly #waits = new Waits();
  readonly #boundaries = new MessageBoundaries();
  readonly #receipts = new Receipts();
  /** The calls that waited when the target's steer came, which an earlier message may have asked about. */
  #waitedBefore: Set<string> | undefined;
  #turnId: string;
  /** The steer that the message being written follows. */
  #steerId: string | undefined;
  #position = 0;
  /** Whether the turn has come to the target's message. */
  #hasBegun: boolean;
  #uses: ToolUseBlock[] = [];
  #hasThought = false;
  /** The last question whose answer is a user's message, and so needs no part. */
  #answeredByMessage: string | undefined;
  #wake = () => {};
  #pollTimer: NodeJS.Timeout | undefined;
  #isPollDue = false;

  constructor(events: Feed, session: Session, target: StreamTarget) {
    const { turnId, steerId, known = { own: [], others: [] }, lastEvent } = target;
    this.#events = events;
    this.#session = session;
    this.#target = target;
    this.#writer = new Writer(known);
    this.#writer.start(session.id, lastEvent === undefined ? (steerId ? replyIdOf(steerId) : turnId) : undefined);
    this.#turnId = turnId;
    this.#steerId = steerId;
    this.#hasBegun = steerId === undefined;
  }

  watch(wake: () => void): () => void {
    this.#wake = wake;
    const release = this.#events.watch(wake);
    return () => {
      clearTimeout(this.#pollTimer);
      release();
    };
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
    return !this.done && this.#hasBegun && this.#position > (this.#target.lastEvent ?? -1);
  }

  #translate(frames: Frame[]): Sendable[] {
    const waits = this.#waits;
    for (const [index, { event, id }] of frames.entries()) {
      if (id) this.#position = Number.parseInt(id, 10);
      const isOurs = event.turn_id === this.#turnId || ('steer' in event && event.steer.id === this.#steerId);
      if (isOurs && !this.done) this.#take(event, frames[index + 1]?.event);
      // An empty reply has no event of its own, so only the session's status tells of it.
      if (event.type === 'session.updated') waits.isIdle ||= event.session.status === 'waiting';
      else if (id === this.#session.last_event_id) waits.isIdle ||= this.#session.status === 'waiting';
    }
    const hasCaughtUp = !this.done && this.#position >= Number(this.#session.last_event_id);
    if (hasCaughtUp && waits.isStalled) this.#stall();
    // A child's calls are asked about in its root's chat.
    else if (hasCaughtUp && waits.needsAnswer && this.#hasBegun && !this.#session.parent) this.#ask();
    if (frames.length === 0 && this.#events.done) this.#end(() => this.#writer.fail(CUT));
    const lines = [...this.#writer.flush().map((chunk) => JSON.stringify(chunk)), ...(this.done ? ['[DONE]'] : [])];
    return lines.map((line) => toSend(`data: ${line}\n\n`)).map((data) => ({ as: () => data }));
  }

  #take(event: Event, following: Event | undefined): void {
    const waits = this.#waits;
    waits.take(event);
    this.#boundaries.take(event);
    if ('steer' in event && event.steer.id === this.#target.steerId)
      this.#waitedBefore ??= new Set([...waits.own, ...waits.ofChildren].map(({ call_id }) => call_id));
    if (event.type === 'message.completed' && event.message.role === 'assistant')
      this.#uses = event.message.content.filter((block) => block.type === 'tool_use');
    const steer = this.#receipts.take(event);
    if (steer?.via === 'answer' && isFromChat(steer)) this.#answeredByMessage = waits.question?.call_id;
    if (steer) this.#writeReceipt(steer);
    else if (this.#isWriting) this.#write(event, following);
    this.#passBoundaries();
    if (event.type === 'turn.ended' && !this.done) this.#endTurn(event.turn);
  }

  #writeReceipt(steer: Steer): void {
    const isOwn = steer.id === this.#steerId;
    if (isOwn && steer.turn_id === null) this.#hasBegun = true;
    if (isOwn || (this.#isWriting && !this.#boundaries.isDue(steer.id))) this.#writer.data(receiptPart(steer));
  }

  #passBoundaries(): void {
    const next = () => this.#boundaries.next(this.#waits.isStepBlocked);
    for (let steerId = next(); steerId && !this.done; steerId = next()) {
      const { throughSteerId = this.#steerId } = this.#target;
      if (!this.#hasBegun) this.#hasBegun = steerId === this.#steerId;
      else if (this.#steerId !== throughSteerId) this.#startMessage(steerId);
      else this.#finish('other');
    }
  }

  #startMessage(steerId: string): void {
    this.#steerId = steerId;
    this.#writer.start(this.#session.id, replyIdOf(steerId));
    const steer = this.#receipts.get(steerId);
    if (steer) this.#writeReceipt(steer);
  }

  /** A message goes on in the turn that its steer became. */
  #endTurn(turn: Turn): void {
    const nextTurnId = this.#receipts.get(this.#steerId)?.promoted_turn_id;
    markShown(turn.id);
    if (!nextTurnId || nextTurnId === turn.id) return this.#end(() => this.#writer.endTurn(turn, this.#position));
    this.#writer.data(turnPart(turn));
    this.#turnId = nextTurnId;
  }

  #stall(): void {
    markShown(this.#turnId);
    this.#end(() => this.#writer.fail(STALLED));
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
        if (!isClientTool(this.#session, event.name) && !isQuestion(this.#session, event.name)) writer.announce(event);
        return;
      case 'tool.waiting':
        for (const part of event.for === 'answer' ? questionParts(event.input) : []) writer.wholeText(part);
        return;
      case 'tool.output':
        return writer.output(event.call_id, event.text);
      case 'tool.finished':
        return this.#finishCall(event);
      case 'task.started':
        return writer.data(taskPart(event.call_id, event.child_id));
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
    if (this.#waits.isMoved(call_id) || call_id === this.#answeredByMessage) return;
    // A child's call has a part only if the client was asked about it.
    if (!child_id)
      this.#writer.announce({ call_id, name, input: this.#uses.find(({ id }) => id === call_id)?.input ?? {} });
    this.#writer.finishCall(call_id, outcome, callEndOf(outcome, result, isClientTool(this.#session, name)));
  }

  /** The SDK sends no answer while a stream is open, so calls are asked about last. A replay thus repeats none that is past. */
  #ask(): void {
    const { own, question } = this.#waits;
    const calls = own.length > 0 ? own : this.#nextOfChildren();
    const approvals = calls.filter((call) => call.for === 'approval' && this.#askAbout(call));
    // Nothing may follow a call that the app runs, so there is one at most.
    const hasAsked = calls.some((call) => call.for === 'result' && this.#askAbout(call)) || approvals.length > 0;
    if (!hasAsked && question) return this.#finish('stop');
    if (!hasAsked && !this.#isPollDue) return this.#schedulePoll();
    if (!hasAsked) this.#writer.poll(this.#position);
    this.#end(() => this.#writer.finish('tool-calls', this.#position));
  }

  #askAbout(call: WaitingCall): boolean {
    const { steerId, lastEvent, known } = this.#target;
    const ask = (id: string) => this.#writer.ask(call, id, this.#position);
    if (!steerId || !known || !this.#waitedBefore?.has(call.call_id)) return ask(call.call_id);
    // The client may have been told to run the call while its steer was on the way. Only its next request shows that.
    if (call.for === 'result' && lastEvent === undefined) return false;
    return ask(secondIdOf(call.call_id, steerId));
  }

  /** Waiting first keeps the stream of a message that a steer has just ended from starting a second round of polls. */
  #schedulePoll(): void {
    this.#pollTimer ??= setTimeout(() => {
      this.#isPollDue = true;
      this.#wake();
    }, POLL_MS);
  }

  /**
   * The SDK sends answers only when the last step has no open part, and a client's result without waiting for approvals.
   * So children ask one at a time, in a step apart from their tasks. A call that has been shown keeps its place.
   */
  #nextOfChildren(): WaitingCall[] {
    const calls = this.#waits.ofChildren;
    this.#writer.endStep();
    const next = calls.find(({ call_id }) => this.#writer.hasCall(call_id)) ?? calls[0];
    return next ? [next] : [];
  }

  #finish(reason: FinishReason): void {
    this.#writer.closeCalls();
    this.#end(() => this.#writer.finish(reason, this.#position));
  }

  #end(write: () => void): void {
    if (!this.done) write();
    this.done = true;
  }
}
