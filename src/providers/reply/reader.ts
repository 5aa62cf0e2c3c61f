import type { Block } from '../../protocol/content.ts';
import { isBlank, isThinking, textBlock, wholeCharacters } from '../../protocol/text.ts';
import type { StopDetails } from '../../protocol/turns.ts';
import { NO_USAGE, type Usage } from '../../protocol/usage.ts';
import { type Fault, type ModelEvent, withCounts } from '../provider.ts';
import { joinFragments } from './call-input.ts';
import { readCalls } from './calls.ts';
import { signedIn } from './signed.ts';
import { faultIn, isCutOff, STOPS_FOR_CALLS, stopReasonOf } from './stop-reasons.ts';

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
  /** What the server signed of a text or a call. */
  signed?: string;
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
  #fault: Fault | undefined;
  /** What the server signed of the whole reply. */
  #signed: string | undefined;

  take(event: ModelEvent): Delta | undefined {
    switch (event.type) {
      case 'block_start':
        return this.#open(event.index, event.block);
      case 'delta':
      case 'signature':
        return this.#extend(this.#blocks.get(event.index), event);
      case 'signed': {
        const block = event.index === null ? undefined : this.#blocks.get(event.index);
        if (block) block.signed = event.text;
        else if (event.index === null) this.#signed = event.text;
        break;
      }
      case 'block_end':
        return this.#addText(this.#blocks.get(event.index), '', true);
      case 'begin':
        this.hasBegun = true;
        this.usage = withCounts(this.usage, event.usage);
        break;
      case 'stop':
        this.stopReason = stopReasonOf(event.reason) ?? this.stopReason;
        this.stopDetails = event.details ?? this.stopDetails;
        this.usage = withCounts(this.usage, event.usage);
        break;
      case 'end':
        this.complete = true;
        break;
      case 'fault':
        this.#fault = event.fault;
    }
    return undefined;
  }

  /** What the provider reported, or what the reply's end shows. Calls are taken with no stop reason, but words are not. */
  get fault(): Fault | undefined {
    return this.#fault ?? (this.complete && !this.#hasCalls ? faultIn(this.stopReason) : undefined);
  }

  /** How much the model has written, whether or not it will be kept. */
  get bytes(): number {
    return [...this.#blocks.values()].reduce((sum, { parts }) => sum + Buffer.byteLength(parts.join('')), 0);
  }

  /** Whether the model ended its reply with neither words nor calls, and no stop reason explains that. */
  get saidNothing(): boolean {
    const isExplained = isCutOff(this.stopReason) || this.stopReason === 'refusal' || this.stopReason === 'pause_turn';
    return this.complete && !this.hasText && !this.#hasCalls && !isExplained;
  }

  get #hasCalls(): boolean {
    return this.#keepsCalls && [...this.#blocks.values()].some(({ start }) => start?.type === 'tool_use');
  }

  get #keepsCalls(): boolean {
    return this.complete && STOPS_FOR_CALLS.includes(this.stopReason);
  }

  /** The reply so far. Calls are kept only if it is whole. */
  reply(isTaken: (callId: string) => boolean = () => false, allowsCalls = true): Reply {
    const reply: Reply = { content: [], malformed: new Set() };
    if (this.stopReason === 'refusal') return reply;
    const blocks = [...this.#blocks.values()];
    const sent = blocks.flatMap(({ start, parts }) =>
      start?.type === 'tool_use' ? { start, json: joinFragments(parts) } : [],
    );
    const calls = (allowsCalls && this.#keepsCalls ? readCalls(sent, isTaken) : []).values();
    // Thinking is signed over all that came before it, so none survives a block that was changed or left out.
    let [intact, keepsThinking] = [true, true];
    for (const { start, parts, signature, signed, altered } of blocks) {
      const read = start?.type === 'tool_use' ? calls.next().value : undefined;
      const body = read ? '' : parts.join('');
      if (start?.type === 'text' && body) {
        reply.content.push(...redacted(signed), textBlock(body));
        intact &&= !altered;
      } else if (read) {
        reply.content.push(...redacted(signed), read.call);
        if (read.isMalformed) reply.malformed.add(read.call.id);
        intact &&= read.isIntact;
      } else if (start && isThinking(start)) {
        reply.content.push(start.type === 'thinking' ? { ...start, thinking: body, signature } : start);
        // Some servers sign nothing, and still want their thinking back.
        keepsThinking &&= intact && body.isWellFormed() && (start.type !== 'thinking' || !!signature || !isBlank(body));
      } else intact = false;
    }
    // The API takes all of a reply's thinking or none, and no reply that ends in thinking.
    const last = reply.content.at(-1);
    if (!keepsThinking || (last && isThinking(last)))
      reply.content = reply.content.filter((block) => !isThinking(block) || signedIn(block));
    if (reply.content.length > 0) reply.content.unshift(...redacted(this.#signed));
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
    if (block.start?.type === 'text') return type === 'delta' ? this.#addText(block, text) : undefined;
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
}

const redacted = (data: string | undefined): Block[] => (data ? [{ type: 'redacted_thinking', data }] : []);
