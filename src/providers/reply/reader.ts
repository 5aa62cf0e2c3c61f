import { randomUUID } from 'node:crypto';
import type { Block, ToolUseBlock } from '../../protocol/content.ts';
import { measureJson } from '../../protocol/json.ts';
import { isBlank, isObject, isThinking, textBlock, wellFormed, wholeCharacters } from '../../protocol/text.ts';
import type { StopDetails } from '../../protocol/turns.ts';
import { NO_USAGE, type Usage } from '../../protocol/usage.ts';
import type { Counts, Fault, ModelEvent } from '../provider.ts';

/** Deeper input would overflow the stack of whatever copies or stores it. */
const MAX_INPUT_DEPTH = 200;

/** Some gateways keep a signature in a call's id. The id still has to fit in a URL. */
const MAX_ID_LENGTH = 4000;

/** Gateways also end whole calls with these. After any other stop reason, the reply may lack part of its plan. */
const STOPS_FOR_CALLS = ['tool_use', 'end_turn', 'stop_sequence', null];

export const isCutOff = (stopReason: string | null): boolean =>
  stopReason === 'max_tokens' || stopReason === 'model_context_window_exceeded';

export interface Reply {
  /** Fit to be stored and sent back, and perhaps empty. */
  content: Block[];
  /** Ids of calls whose input did not parse, and which get an error in place of running. */
  malformed: Set<string>;
}

/** What an event adds to the reply as viewers see it. */
interface Delta {
  kind: 'text' | 'thinking';
  text: string;
}

interface OpenBlock {
  start: Block | null;
  /** Pieces of text, thinking or input JSON, which are joined once, at the end. */
  parts: string[];
  signature: string;
  /** Text that cannot be shown yet: all of it while it is blank, and half a character at its end. */
  blank: string;
  buffered: string;
  /** Whether a lone surrogate in the text had to be replaced. */
  altered: boolean;
}

/** Puts a reply together from its events. The text of its deltas is exactly the text of the reply that it returns. */
export class ReplyReader {
  readonly #blocks = new Map<number, OpenBlock>();
  usage: Usage = NO_USAGE;
  stopReason: string | null = null;
  stopDetails: StopDetails | null = null;
  complete = false;
  hasBegun = false;
  hasText = false;
  fault: Fault | undefined;

  take(event: ModelEvent): Delta | undefined {
    switch (event.type) {
      case 'block_start':
        return this.#open(event.index, event.block);
      case 'delta':
      case 'signature':
        return this.#extend(this.#blocks.get(event.index), event);
      case 'block_end':
        return this.#addText(this.#blocks.get(event.index), '', true);
      case 'begin':
        this.hasBegun = true;
        this.#count(event.usage);
        break;
      case 'stop':
        this.stopReason = event.reason ?? null;
        this.stopDetails = event.details ?? null;
        this.#count(event.usage);
        break;
      case 'end':
        this.complete = true;
        break;
      case 'fault':
        this.fault = event.fault;
    }
    return undefined;
  }

  /** How much the model has written, whether or not it will be kept. */
  get bytes(): number {
    return [...this.#blocks.values()].reduce((sum, { parts }) => sum + Buffer.byteLength(parts.join('')), 0);
  }

  /** Whether the model ended its reply with neither words nor calls, and no stop reason explains that. */
  get saidNothing(): boolean {
    const isExplained = isCutOff(this.stopReason) || this.stopReason === 'refusal' || this.stopReason === 'pause_turn';
    const hasCalls = this.#keepsCalls && [...this.#blocks.values()].some(({ start }) => start?.type === 'tool_use');
    return this.complete && !this.hasText && !hasCalls && !isExplained;
  }

  get #keepsCalls(): boolean {
    return this.complete && STOPS_FOR_CALLS.includes(this.stopReason);
  }

  /** The reply so far. Calls are kept only if it is whole. */
  reply(isTaken: (callId: string) => boolean = () => false, allowsCalls = true): Reply {
    const keepsCalls = allowsCalls && this.#keepsCalls;
    const reply: Reply = { content: [], malformed: new Set() };
    if (this.stopReason === 'refusal') return reply;
    // Thinking is signed over all that came before it, so none survives a block that was changed or left out.
    let [intact, keepsThinking] = [true, true];
    for (const { start, parts, signature, altered } of this.#blocks.values()) {
      const body = parts.join('');
      if (start?.type === 'text' && body) {
        reply.content.push(textBlock(body));
        intact &&= !altered;
      } else if (start?.type === 'tool_use' && keepsCalls) intact = addCall(reply, start, body, isTaken) && intact;
      else if (start && isThinking(start)) {
        reply.content.push(start.type === 'thinking' ? { ...start, thinking: body, signature } : start);
        // Some servers sign nothing, and still want their thinking back.
        keepsThinking &&= intact && body.isWellFormed() && (start.type !== 'thinking' || !!signature || !isBlank(body));
      } else intact = false;
    }
    // The API takes all of a reply's thinking or none, and no reply that ends in thinking.
    const last = reply.content.at(-1);
    if (!keepsThinking || (last && isThinking(last)))
      reply.content = reply.content.filter((block) => !isThinking(block));
    return reply;
  }

  #open(index: number, start: Block | null): Delta | undefined {
    const block: OpenBlock = { start, parts: [], signature: '', blank: '', buffered: '', altered: false };
    this.#blocks.set(index, block);
    if (start?.type === 'thinking') Object.assign(block, { parts: [start.thinking], signature: start.signature });
    return start?.type === 'text' ? this.#addText(block, start.text) : undefined;
  }

  #extend(block: OpenBlock | undefined, { type, text }: { type: string; text: string }): Delta | undefined {
    if (!block || !text) return undefined;
    if (block.start?.type === 'text') return this.#addText(block, text);
    if (type === 'signature') block.signature += text;
    else block.parts.push(text);
    return type === 'delta' && block.start?.type === 'thinking' ? { kind: 'thinking', text } : undefined;
  }

  /** A blank block is left out of the reply, so a block's text is shown only once it is known not to be one. */
  #addText(block: OpenBlock | undefined, more: string, isEnd = false): Delta | undefined {
    if (block?.start?.type !== 'text') return undefined;
    const all = block.buffered + more;
    const end = isEnd ? all.length : wholeCharacters(all, all.length);
    const ready = all.slice(0, end);
    block.buffered = all.slice(end);
    if (!ready || (block.parts.length === 0 && isBlank(ready))) {
      block.blank += ready;
      return undefined;
    }
    const text = block.blank + ready.toWellFormed();
    block.blank = '';
    block.altered ||= !ready.isWellFormed();
    block.parts.push(text);
    this.hasText = true;
    return { kind: 'text', text };
  }

  #count(counts: Counts): void {
    const usage = { ...this.usage };
    for (const kind of Object.keys(usage) as (keyof Usage)[]) {
      // Counts only grow, and some gateways send zeros at the end.
      const count = counts?.[kind];
      if (count && Number.isSafeInteger(count) && count > 0) usage[kind] = count;
    }
    this.usage = usage;
  }
}

/** Adds a call in a form that the API will take back, and says whether that is the form that it came in. */
function addCall(reply: Reply, start: ToolUseBlock, json: string, isTaken: (callId: string) => boolean): boolean {
  const repeats =
    isTaken(start.id) || reply.content.some((block) => block.type === 'tool_use' && block.id === start.id);
  const isUsable = /\w/.test(start.id) && start.id.length <= MAX_ID_LENGTH && start.id.isWellFormed();
  const id = isUsable && !repeats ? start.id : `${legal(start.id, 30) || 'call'}_${randomUUID().slice(-8)}`;
  // No tool has an illegal name. The prefix keeps what is left of one from being taken for a tool's.
  const name = /^[\w-]{1,128}$/.test(start.name) ? start.name : `invalid_${legal(start.name, 56)}`;
  const parsed = parseObject(json || JSON.stringify(start.input));
  const call: ToolUseBlock = { type: 'tool_use', id, name, input: wellFormed(parsed ?? {}) };
  reply.content.push(call);
  if (!parsed) reply.malformed.add(id);
  return id === start.id && name === start.name && JSON.stringify(call.input) === JSON.stringify(parsed);
}

const legal = (text: string, length: number): string => text.slice(0, length).replace(/[^\w-]/g, '_');

function parseObject(json: string): Record<string, unknown> | undefined {
  if (measureJson(json).depth > MAX_INPUT_DEPTH) return undefined;
  try {
    const value: unknown = JSON.parse(json);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
