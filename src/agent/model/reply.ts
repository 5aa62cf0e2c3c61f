import { randomUUID } from 'node:crypto';
import type Anthropic from '@anthropic-ai/sdk';
import type { Block, ToolUseBlock } from '../../protocol/content.ts';
import { measureJson } from '../../protocol/json.ts';
import { isBlank, isObject, isThinking, textBlock, wellFormed, wholeCharacters } from '../../protocol/text.ts';
import { NO_USAGE, type Usage } from '../../protocol/usage.ts';

/** Deeper input would overflow the stack of whatever copies or stores it. */
const MAX_INPUT_DEPTH = 200;

export interface Reply {
  /** Fit to be stored and sent back, and perhaps empty. */
  content: Block[];
  /** Ids of calls whose input did not parse. They are answered with an error, and not run. */
  malformed: Set<string>;
  /** The size of the request and the reply together, as the model counted it. */
  tokens: number;
}

interface Listener {
  begin(): Promise<void>;
  text(text: string): void;
  thinking(text: string): void;
}

interface OpenBlock {
  start: Anthropic.RawContentBlockStartEvent['content_block'];
  /** Text, thinking or input JSON. They are joined once, at the end. */
  parts: string[];
  signature: string;
  /** Text that is held back: blank so far, or ending in half a character. */
  held: string;
  /** Whether a lone surrogate in it had to be replaced. */
  mended: boolean;
}

/** Reads the raw events of one reply. The text that it passes on is exactly the text of the reply that it gives. */
export class ReplyReader {
  readonly #listener: Listener | undefined;
  readonly #blocks = new Map<number, OpenBlock>();
  usage: Usage = NO_USAGE;
  stopReason: string | null = null;
  /** Whether `message_stop` came. A stream that breaks off ends silently. */
  complete = false;

  constructor(listener?: Listener) {
    this.#listener = listener;
  }

  /** Gives a promise when the next event must wait for it. */
  take(event: Anthropic.RawMessageStreamEvent): Promise<void> | undefined {
    switch (event.type) {
      case 'message_start':
        this.#count(event.message.usage);
        return this.#listener?.begin();
      case 'content_block_start':
        this.#open(event.index, event.content_block);
        break;
      case 'content_block_delta':
        this.#extend(this.#blocks.get(event.index), event.delta);
        break;
      case 'content_block_stop':
        this.#addText(this.#blocks.get(event.index), '', true);
        break;
      case 'message_delta':
        this.stopReason = event.delta.stop_reason;
        this.#count(event.usage);
        break;
      case 'message_stop':
        this.complete = true;
    }
    return undefined;
  }

  /** The reply so far. Calls are kept only if the model stopped in order to make them. */
  reply(isTaken: (callId: string) => boolean = () => false, allowsCalls = true): Reply {
    const keepsCalls = allowsCalls && this.complete && this.stopReason === 'tool_use';
    const reply: Reply = {
      content: [],
      malformed: new Set(),
      tokens: Object.values(this.usage).reduce((a, b) => a + b),
    };
    if (this.stopReason === 'refusal') return { ...reply, tokens: 0 };
    // Thinking is signed over all that came before it, so none survives a block that was changed or left out.
    let intact = true;
    for (const { start, parts, signature, mended } of this.#blocks.values()) {
      const body = parts.join('');
      if (start.type === 'text' && body) {
        reply.content.push(textBlock(body));
        intact &&= !mended;
      } else if (start.type === 'tool_use' && keepsCalls) intact = addCall(reply, start, body, isTaken) && intact;
      else if (start.type === 'thinking' && intact && signature && body.isWellFormed()) {
        reply.content.push({ type: 'thinking', thinking: body, signature });
      } else if (start.type === 'redacted_thinking' && intact)
        reply.content.push({ type: start.type, data: start.data });
      else intact = false;
    }
    reply.content.length = reply.content.findLastIndex((block) => !isThinking(block)) + 1;
    return reply;
  }

  #open(index: number, start: OpenBlock['start']): void {
    const block: OpenBlock = { start, parts: [], signature: '', held: '', mended: false };
    this.#blocks.set(index, block);
    if (start.type === 'text' && start.text) this.#addText(block, start.text);
    if (start.type === 'thinking') Object.assign(block, { parts: [start.thinking], signature: start.signature ?? '' });
  }

  #extend(block: OpenBlock | undefined, delta: Anthropic.RawContentBlockDelta): void {
    if (!block) return;
    if (delta.type === 'text_delta') this.#addText(block, delta.text);
    else if (delta.type === 'input_json_delta') block.parts.push(delta.partial_json);
    else if (delta.type === 'signature_delta') block.signature += delta.signature;
    else if (delta.type === 'thinking_delta' && delta.thinking) {
      block.parts.push(delta.thinking);
      this.#listener?.thinking(delta.thinking);
    }
  }

  /** A blank block is left out of the reply, so a block's text is passed on only once it is known not to be one. */
  #addText(block: OpenBlock | undefined, more: string, isEnd = false): void {
    if (block?.start.type !== 'text') return;
    const text = block.held + more;
    const end = isEnd ? text.length : wholeCharacters(text, text.length);
    const ready = text.slice(0, end);
    if (!ready || (block.parts.length === 0 && isBlank(ready))) {
      block.held = text;
      return;
    }
    const sound = ready.toWellFormed();
    block.held = text.slice(end);
    block.mended ||= sound !== ready;
    block.parts.push(sound);
    this.#listener?.text(sound);
  }

  /** The counts are cumulative, and any may be missing. */
  #count(counts: { [Kind in keyof Usage]?: number | null } | undefined): void {
    this.usage = {
      input_tokens: counts?.input_tokens ?? this.usage.input_tokens,
      output_tokens: counts?.output_tokens ?? this.usage.output_tokens,
      cache_creation_input_tokens: counts?.cache_creation_input_tokens ?? this.usage.cache_creation_input_tokens,
      cache_read_input_tokens: counts?.cache_read_input_tokens ?? this.usage.cache_read_input_tokens,
    };
  }
}

/** Adds a call in a form that the API will take back, and says whether that is the form that it came in. */
function addCall(
  reply: Reply,
  start: Anthropic.ToolUseBlock,
  json: string,
  isTaken: (callId: string) => boolean,
): boolean {
  const repeats =
    isTaken(start.id) || reply.content.some((block) => block.type === 'tool_use' && block.id === start.id);
  const id = repeats ? `${start.id}_${randomUUID().slice(-8)}` : start.id;
  const parsed = parseObject(json || JSON.stringify(start.input ?? {}));
  const call: ToolUseBlock = { type: 'tool_use', id, name: start.name.toWellFormed(), input: wellFormed(parsed ?? {}) };
  reply.content.push(call);
  if (!parsed) reply.malformed.add(id);
  return !repeats && JSON.stringify(call.input) === JSON.stringify(parsed);
}

function parseObject(json: string): Record<string, unknown> | undefined {
  if (measureJson(json).depth > MAX_INPUT_DEPTH) return undefined;
  try {
    const value: unknown = JSON.parse(json);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
