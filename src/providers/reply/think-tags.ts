// A server with no parser for a model's reasoning leaves it at the start of the text, between tags.
import { textBlock } from '../../protocol/text.ts';
import type { ModelEvent, RequestMessage } from '../provider.ts';

const [OPEN, CLOSE] = ['<think>', '</think>'];

/** The index of the thinking block. No server uses it. */
const THINKING = -1;

/** Text that is still blank at this length is not searched any further. */
const MAX_HELD = 100;

/** Turns such reasoning into a thinking block, whose signature is the tag. Tags later in a reply are ordinary text. */
export class ThinkTags {
  #state: 'before_text' | 'undecided' | 'thinking' | 'after_tag' | 'done' = 'before_text';
  /** The index of the reply's first text block. */
  #index = 0;
  /** Text that may be the start of a tag. */
  #held = '';

  take(event: ModelEvent): ModelEvent[] {
    if (this.#state === 'done') return [event];
    if (this.#state === 'before_text') {
      if (event.type !== 'block_start' || event.block?.type !== 'text') return [event];
      [this.#state, this.#index] = ['undecided', event.index];
      return this.#add(event.block.text);
    }
    if (event.type === 'delta') return event.index === this.#index ? this.#add(event.text) : [event];
    if (event.type === 'block_start' && event.block?.type === 'thinking') return [event];
    return [...this.#finish(), event];
  }

  #add(more: string): ModelEvent[] {
    const text = this.#held + more;
    this.#held = '';
    if (this.#state === 'thinking') return this.#think(text);
    const trimmed = text.trimStart();
    if (this.#state === 'after_tag') return trimmed ? this.#openText(trimmed) : [];
    if (trimmed.startsWith(OPEN)) {
      this.#state = 'thinking';
      const block = { type: 'thinking', thinking: '', signature: OPEN } as const;
      return [{ type: 'block_start', index: THINKING, block }, ...this.#think(trimmed.slice(OPEN.length))];
    }
    if (!OPEN.startsWith(trimmed) || text.length > MAX_HELD) return this.#openText(text);
    this.#held = text;
    return [];
  }

  #think(text: string): ModelEvent[] {
    const thought = (end: number): ModelEvent => ({ type: 'delta', index: THINKING, text: text.slice(0, end) });
    const close = text.indexOf(CLOSE);
    if (close >= 0) {
      this.#state = 'after_tag';
      return [thought(close), ...this.#add(text.slice(close + CLOSE.length))];
    }
    const last = text.lastIndexOf('<');
    if (last >= 0 && CLOSE.startsWith(text.slice(last))) this.#held = text.slice(last);
    return [thought(text.length - this.#held.length)];
  }

  #finish(): ModelEvent[] {
    const isText = this.#state === 'undecided';
    return isText
      ? this.#openText(this.#held)
      : [{ type: 'delta', index: THINKING, text: this.#held }, ...this.#openText('')];
  }

  #openText(text: string): ModelEvent[] {
    this.#state = 'done';
    return [{ type: 'block_start', index: this.#index, block: textBlock(text) }];
  }
}

type Content = RequestMessage['content'];

const isTagged = (block: Content[number]) => block.type === 'thinking' && block.signature === OPEN;

/** Puts such reasoning back between its tags, which is where its server looks for it. */
export const withThinkTags = (content: Content): Content =>
  content.some(isTagged)
    ? content.map((block) =>
        block.type === 'thinking' && isTagged(block) ? textBlock(OPEN + block.thinking + CLOSE) : block,
      )
    : content;
