import type { CallEnd, DataPart, FinishReason, PartMetadata, UiChunk, UiPart } from '../../protocol/chat.ts';
import type { Outcome, WaitingCall } from '../../protocol/tools.ts';
import type { Turn } from '../../protocol/turns.ts';
import { callIdIn, callMetadataOf, turnPart } from './parts.ts';

/** Each piece of live output replaces the one before, so only this much of its end is sent. */
const LIVE_CHARACTERS = 8000;

const DISCARDED = '\n\n[This unfinished reply was discarded.]\n\n';

const POLL = 'midturn_poll';

const FINISH_REASONS: Partial<Record<NonNullable<Turn['reason']>, FinishReason>> = {
  answered: 'stop',
  stopped: 'stop',
  max_tokens: 'length',
  refused: 'content-filter',
};

/** How far a call's part has come. The stage never goes back, so nothing is sent that the client already has. */
const STAGES = ['announced', 'approval', 'client', 'finished'] as const;
type Stage = (typeof STAGES)[number];

type Named = Pick<WaitingCall, 'call_id' | 'name' | 'input' | 'child_id' | 'reason'>;

interface CallPart {
  toolCallId: string;
  stage: Stage;
  output: string;
  /** The client ran the call, and has its own result. */
  isAnswered?: boolean;
}

/** The parts that the client already has: of this message, and of the others, which no chunk of this stream can change. */
export interface KnownParts {
  own: UiPart[];
  others: UiPart[];
}

function callPartIn({ toolCallId = '', state = '', providerExecuted, preliminary }: UiPart): CallPart {
  const hasResult = state.startsWith('output-') && !preliminary;
  if (!providerExecuted) return { toolCallId, stage: 'client', output: '', isAnswered: hasResult };
  return {
    toolCallId,
    stage: hasResult ? 'finished' : state.startsWith('approval-') ? 'approval' : 'announced',
    output: '',
  };
}

const callsIn = (parts: UiPart[]): Map<string, CallPart> =>
  new Map(parts.flatMap((part) => (part.toolCallId ? [[callIdIn(part.toolCallId), callPartIn(part)]] : [])));

const hasReached = (shown: CallPart | undefined, stage: Stage): boolean =>
  shown !== undefined && STAGES.indexOf(shown.stage) >= STAGES.indexOf(stage);

/** Writes UI messages as chunks, in the forms and the order that versions 6 and 7 of the SDK both take. */
export class Writer {
  readonly #chunks: UiChunk[] = [];
  readonly #calls: Map<string, CallPart>;
  readonly #callsElsewhere: Map<string, CallPart>;
  #open: { kind: 'text' | 'reasoning'; id: string } | undefined;
  #texts = 0;
  #isInStep = false;
  #endsWithPoll: boolean;
  #hasLastEvent = false;

  constructor({ own, others }: KnownParts) {
    this.#calls = callsIn(own);
    this.#callsElsewhere = callsIn(others);
    this.#endsWithPoll = own.findLast(({ type }) => !type.startsWith('data-'))?.type === `tool-${POLL}`;
  }

  /** Without an id, the client's message goes on. Only in a resumed stream does the SDK take a second message. */
  start(session_id: string, messageId: string | undefined): void {
    this.endStep();
    if (messageId) {
      for (const [callId, shown] of this.#calls) this.#callsElsewhere.set(callId, shown);
      this.#calls.clear();
    }
    this.#chunks.push({ type: 'start', messageId, messageMetadata: { session_id } });
  }

  /** Returns what has been written since the last call. */
  flush(): UiChunk[] {
    return this.#chunks.splice(0);
  }

  data(part: DataPart): void {
    this.#chunks.push(part);
  }

  text(kind: 'text' | 'reasoning', delta: string): void {
    if (this.#open?.kind !== kind) {
      this.#beginPart();
      this.#open = { kind, id: String(++this.#texts) };
      this.#chunks.push({ type: `${kind}-start`, id: this.#open.id });
    }
    this.#chunks.push({ type: `${kind}-delta`, id: this.#open.id, delta });
  }

  endText(providerMetadata?: PartMetadata): void {
    if (this.#open) this.#chunks.push({ type: `${this.#open.kind}-end`, id: this.#open.id, providerMetadata });
    this.#open = undefined;
  }

  wholeText({ text, providerMetadata }: { text: string; providerMetadata: PartMetadata }): void {
    this.endText();
    this.text('text', text);
    this.endText(providerMetadata);
  }

  /** No chunk that both versions know takes text back, so it is marked, for a page that hides it and for one that does not. */
  discard(): void {
    if (this.#open?.kind === 'text') this.text('text', DISCARDED);
    this.endText({ midturn: { discarded: true } });
  }

  /** The SDK sends a message back whenever its last step has only answered calls, so new ones go in a step of their own. */
  endStep(): void {
    this.endText();
    if (this.#isInStep) this.#chunks.push({ type: 'finish-step' });
    this.#isInStep = false;
  }

  /** Whether any of the client's messages has a part for the call. */
  hasCall(callId: string): boolean {
    return this.#calls.has(callId) || this.#callsElsewhere.has(callId);
  }

  announce(call: Named): void {
    if (!this.hasCall(call.call_id)) this.#addCall(call, call.call_id);
  }

  /** Asks for an approval, or has the app run its tool. Returns false when the client has been asked already. */
  ask(call: WaitingCall, id: string, lastEvent: number): boolean {
    const stage = call.for === 'approval' ? 'approval' : 'client';
    const own = this.#calls.get(call.call_id);
    if (hasReached(own ?? this.#callsElsewhere.get(call.call_id), stage)) return false;
    const shown = own ?? this.#addCall(call, id);
    const { toolCallId } = shown;
    shown.stage = stage;
    if (stage === 'approval') this.#chunks.push({ type: 'tool-approval-request', toolCallId, approvalId: toolCallId });
    else {
      // If a steer's stream has begun by the time that the app has its result, any later change to this message erases that.
      this.#writeLastEvent(lastEvent);
      this.#chunks.push(inputChunk(call, toolCallId, false));
    }
    return true;
  }

  /**
   * Makes the SDK post its messages again. It does that only when the last step of the last one has a client's call with
   * a result, so this writes such a call, with chunks that do not reach `onToolCall`.
   */
  poll(position: number): void {
    if (this.#endsWithPoll) return;
    const toolCallId = `${POLL}_${position}`;
    this.endStep();
    this.#beginPart();
    this.#chunks.push(
      { type: 'tool-input-start', toolCallId, toolName: POLL },
      { type: 'tool-input-delta', toolCallId, inputTextDelta: '{}' },
      { type: 'tool-output-available', toolCallId, output: 'Waiting for the answer to an earlier call.' },
    );
  }

  output(callId: string, text: string): void {
    const shown = this.#calls.get(callId);
    if (!shown || shown.stage === 'finished') return;
    const { toolCallId } = shown;
    shown.output = (shown.output + text).slice(-LIVE_CHARACTERS).toWellFormed();
    const last = this.#chunks.at(-1);
    if (last?.type === 'tool-output-available' && last.preliminary && last.toolCallId === toolCallId)
      this.#chunks.pop();
    this.#chunks.push({ type: 'tool-output-available', toolCallId, output: shown.output, preliminary: true });
  }

  finishCall(callId: string, outcome: Outcome, end: CallEnd): void {
    const shown = this.#calls.get(callId) ?? this.#callsElsewhere.get(callId);
    if (!shown || shown.stage === 'finished' || (shown.isAnswered && ['ok', 'error'].includes(outcome))) return;
    const { toolCallId } = shown;
    // The SDK takes a denial only for a part that has an approval.
    const isDenied = outcome === 'denied' && shown.stage === 'approval';
    shown.stage = 'finished';
    if (!this.#calls.has(callId))
      this.data({ type: 'data-call', id: toolCallId, data: isDenied ? { state: 'output-denied' } : end });
    else if (isDenied) this.#chunks.push({ type: 'tool-output-denied', toolCallId });
    else if (end.errorText === undefined)
      this.#chunks.push({ type: 'tool-output-available', toolCallId, output: end.output });
    else this.#chunks.push({ type: 'tool-output-error', toolCallId, errorText: end.errorText });
  }

  /** Ends the message with an empty step, or the SDK would send its answered calls again and again. */
  closeCalls(): void {
    if (this.#calls.size === 0) return;
    this.endStep();
    this.#beginPart();
  }

  finish(finishReason: FinishReason, lastEvent: number): void {
    this.endStep();
    this.#writeLastEvent(lastEvent);
    this.#chunks.push({ type: 'finish', finishReason });
  }

  fail(errorText: string): void {
    this.endStep();
    this.#chunks.push({ type: 'error', errorText });
  }

  endTurn(turn: Turn, lastEvent: number): void {
    const { reason, error } = turn;
    this.closeCalls();
    this.data(turnPart(turn));
    if (error) this.fail(error.message);
    else this.finish((reason && FINISH_REASONS[reason]) ?? 'other', lastEvent);
  }

  /** The client sends `last_event` back with its answers, and the next stream goes on from there. */
  #writeLastEvent(last_event: number): void {
    if (!this.#hasLastEvent) this.#chunks.push({ type: 'message-metadata', messageMetadata: { last_event } });
    this.#hasLastEvent = true;
  }

  #addCall(call: Named, toolCallId: string): CallPart {
    const shown: CallPart = { toolCallId, stage: 'announced', output: '' };
    this.#calls.set(call.call_id, shown);
    this.#beginPart();
    this.#chunks.push(inputChunk(call, toolCallId, true));
    return shown;
  }

  #beginPart(): void {
    this.endText();
    if (!this.#isInStep) this.#chunks.push({ type: 'start-step' });
    this.#isInStep = true;
    this.#endsWithPoll = false;
  }
}

function inputChunk(call: Named, toolCallId: string, providerExecuted: boolean): UiChunk {
  const { name: toolName, input } = call;
  const providerMetadata = callMetadataOf(call);
  return { type: 'tool-input-available', toolCallId, toolName, input, providerExecuted, providerMetadata };
}
