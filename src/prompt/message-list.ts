import type { BlockRef } from '../db/schema.ts';
import type { Block, InputBlock, Message } from '../protocol/content.ts';
import type { RequestMessage } from '../providers/provider.ts';
import { withoutImages, withoutRepeatedImages } from './omissions.ts';

export const withBreakpoint = <Kind extends Block>(block: Kind) => ({
  ...block,
  cache_control: { type: 'ephemeral' as const },
});

/**
 * A request's messages as they are being put together, each with its position in the history. The list copies content
 * before changing it, and notes where the first ephemeral block went.
 */
export class MessageList {
  readonly messages: RequestMessage[] = [];
  /** The last block that the next turn will still send unchanged. Undefined while nothing is ephemeral. */
  lastStable: BlockRef | undefined;
  readonly #positions: number[] = [];
  readonly #preface: readonly Block[];

  /** `preface` opens the first message, whichever that is. */
  constructor(preface: readonly Block[]) {
    this.#preface = preface;
  }

  get tail(): BlockRef {
    return this.#before(0);
  }

  open(position: number, role: Message['role'], content: readonly Block[]): void {
    this.#positions.push(position);
    this.messages.push({ role, content: this.messages.length === 0 ? [...this.#preface, ...content] : content });
  }

  /** Adds blocks to the end of the newest message. */
  add(blocks: readonly Block[], ephemeral: boolean): void {
    const message = this.messages.at(-1);
    if (!message || blocks.length === 0) return;
    if (ephemeral) this.lastStable ??= this.tail;
    message.content = [...message.content, ...blocks];
  }

  /** Adds blocks to the end of the newest message's last tool result, or after it where it cannot contain them. */
  addToResult(blocks: readonly InputBlock[], ephemeral: boolean): void {
    const message = this.messages.at(-1);
    const index = message?.content.findLastIndex((block) => block.type === 'tool_result') ?? -1;
    const result = message?.content[index];
    if (!message || result?.type !== 'tool_result') return this.add(blocks, ephemeral);
    if (ephemeral) this.lastStable ??= this.#before(message.content.length - index);
    const fits = (block: InputBlock) => block.type === 'text' || !result.is_error;
    message.content = message.content.with(index, { ...result, content: [...result.content, ...blocks.filter(fits)] });
    const rest = blocks.filter((block) => !fits(block));
    this.add(rest, ephemeral);
  }

  /** Leaves out all images before a position, and repeated ones from there on. */
  keepImagesFrom(position: number): void {
    const withoutRepeats = withoutRepeatedImages();
    for (const [i, message] of this.messages.entries())
      message.content = ((this.#positions[i] ?? 0) < position ? withoutImages : withoutRepeats)(message.content);
  }

  /** Sets a cache breakpoint, if the request still has that block. */
  mark(ref: BlockRef | null | undefined): void {
    const message = ref && this.messages[this.#positions.lastIndexOf(ref.position)];
    const block = ref && message?.content.at(ref.block);
    if (message && block) message.content = message.content.with(ref.block, withBreakpoint(block));
  }

  /** The block before the last `count` of the newest message. A reply's is counted from its end, past any thinking. */
  #before(count: number): BlockRef {
    const position = this.#positions.at(-1) ?? 0;
    const message = this.messages.at(-1);
    if (message?.role !== 'user') return { position, block: -1 };
    const block = message.content.length - count - 1;
    return block >= 0 ? { position, block } : { position: this.#positions.at(-2) ?? 0, block: -1 };
  }
}
