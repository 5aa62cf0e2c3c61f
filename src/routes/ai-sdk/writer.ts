import type { UiPart } from '../../protocol/chat.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { textOf } from '../../protocol/text.ts';
import type { Outcome, WaitingCall } from '../../protocol/tools.ts';
import type { Turn } from '../../protocol/turns.ts';
import { callIdIn, childMetadataOf, outputOf } from './parts.ts';

/** Each piece of live output replaces the one before, so only this much of its end is sent. */
const LIVE_CHARACTERS = 8000;

const DISCARDED = '\n\n[This unfinished reply was discarded.]\n\n';

const FINISH_REASONS: Partial<Record<NonNullable<Turn['reason']>, string>> = {
  answered: 'stop',
  stopped: 'stop',
  max_tokens: 'length',
  refused: 'content-filter',
};

/** How far a call's part has come. The stage never goes back, so nothing is sent that the client already has. */
const STAGES = ['announced', 'approval', 'client', 'finished'] as const;
type Stage = (typeof STAGES)[number];

type Chunk = { type: string; [field: string]: unknown };
type Named = Pick<WaitingCall, 'call_id' | 'name' | 'input' | 'child_id'>;

interface CallPart {
  toolCallId: string;
  stage: Stage;
  output: string;
  /** The client ran the call, and has its own result. */
  isAnswered?: boolean;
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

/** Writes one UI message as chunks, in the forms and the order that versions 6 and 7 of the SDK both take. */
export class Writer {
  readonly #chunks: Chunk[] = [];
  readonly #calls = new Map<string, CallPart>();
  #open: { kind: 'text' | 'reasoning'; id: string } | undefined;
  #texts = 0;
  #isInStep = false;

  /** `parts` are those that the client already has. */
  constructor(session_id: string, messageId: string | undefined, parts: UiPart[]) {
    for (const part of parts) if (part.toolCallId) this.#calls.set(callIdIn(part.toolCallId), callPartIn(part));
    this.#chunks.push({ type: 'start', messageId, messageMetadata: { session_id } });
  }

  /** Returns what has been written since the last call. */
  flush(): Chunk[] {
    return this.#chunks.splice(0);
  }

  data(part: UiPart): void {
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

  endText(providerMetadata?: object): void {
    if (this.#open) this.#chunks.push({ type: `${this.#open.kind}-end`, id: this.#open.id, providerMetadata });
    this.#open = undefined;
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

  hasCall(callId: string): boolean {
    return this.#calls.has(callId);
  }

  announce(call: Named, toolCallId = call.call_id): CallPart {
    const { call_id } = call;
    const known = this.#calls.get(call_id);
    if (known) return known;
    const shown: CallPart = { toolCallId, stage: 'announced', output: '' };
    this.#calls.set(call_id, shown);
    this.#beginPart();
    this.#chunks.push(inputChunk(call, toolCallId, true));
    return shown;
  }

  /** Asks for an approval, or has the app run its tool. Returns false when this message has asked already. */
  ask(call: WaitingCall, id = call.call_id): boolean {
    const { call_id, reason } = call;
    const isApproval = call.for === 'approval';
    const shown = this.announce(call, isApproval ? call_id : id);
    const { toolCallId } = shown;
    if (!advance(shown, isApproval ? 'approval' : 'client')) return false;
    if (isApproval) this.#chunks.push({ type: 'tool-approval-request', toolCallId, approvalId: id, reason });
    else this.#chunks.push(inputChunk(call, toolCallId, false));
    return true;
  }

  output(callId: string, text: string): void {
    const shown = this.#calls.get(callId);
    if (!shown || shown.stage === 'finished') return;
    const { toolCallId } = shown;
    shown.output = (shown.output + text).slice(-LIVE_CHARACTERS).toWellFormed();
    const last = this.#chunks.at(-1);
    if (last?.preliminary && last.toolCallId === toolCallId) this.#chunks.pop();
    this.#chunks.push({ type: 'tool-output-available', toolCallId, output: shown.output, preliminary: true });
  }

  finishCall(callId: string, outcome: Outcome, result: InputBlock[], isClientTool: boolean): void {
    const shown = this.#calls.get(callId);
    const wasAsked = shown?.stage === 'approval';
    if (!shown || !advance(shown, 'finished') || (shown.isAnswered && ['ok', 'error'].includes(outcome))) return;
    const { toolCallId } = shown;
    // The SDK takes a denial only for a part that has an approval.
    if (outcome === 'denied' && wasAsked) this.#chunks.push({ type: 'tool-output-denied', toolCallId });
    else if (outcome === 'ok' || outcome === 'background')
      this.#chunks.push({ type: 'tool-output-available', toolCallId, output: outputOf(result, isClientTool) });
    else this.#chunks.push({ type: 'tool-output-error', toolCallId, errorText: textOf(result, '\n') });
  }

  /** Ends the message with an empty step, or the SDK would send its answered calls again and again. */
  closeCalls(): void {
    if (this.#calls.size === 0) return;
    this.endStep();
    this.#beginPart();
  }

  /** The client sends `last_event` back with its answers, and the next stream goes on from there. */
  finish(finishReason: string, last_event: number): void {
    this.endStep();
    this.#chunks.push({ type: 'finish', finishReason, messageMetadata: { last_event } });
  }

  fail(errorText: string): void {
    this.endStep();
    this.#chunks.push({ type: 'error', errorText });
  }

  endTurn({ id, status, reason, error, usage }: Turn, lastEvent: number): void {
    this.closeCalls();
    this.data({ type: 'data-turn', id, data: { id, status, reason, usage } });
    if (error) this.fail(error.message);
    else this.finish((reason && FINISH_REASONS[reason]) ?? 'other', lastEvent);
  }

  #beginPart(): void {
    this.endText();
    if (!this.#isInStep) this.#chunks.push({ type: 'start-step' });
    this.#isInStep = true;
  }
}

function inputChunk({ name, input, child_id }: Named, toolCallId: string, providerExecuted: boolean): Chunk {
  const providerMetadata = childMetadataOf(child_id);
  return { type: 'tool-input-available', toolCallId, toolName: name, input, providerExecuted, providerMetadata };
}

function advance(shown: CallPart, stage: Stage): boolean {
  if (STAGES.indexOf(stage) <= STAGES.indexOf(shown.stage)) return false;
  shown.stage = stage;
  return true;
}
