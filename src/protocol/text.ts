import type { Block, InputBlock, TextBlock } from './content.ts';

export const textBlock = (text: string): TextBlock => ({ type: 'text', text });

/** One block for each text that is given. */
export const textBlocks = (texts: (string | null | undefined)[]): TextBlock[] =>
  texts.flatMap((text) => (text ? textBlock(text) : []));

/** The text blocks of a message, joined. A reply's blocks join with nothing between them, as its deltas do. */
export function textOf(content: readonly Block[], separator = ''): string {
  return content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join(separator);
}

export const inputBlocks = (content: readonly Block[] = []): InputBlock[] =>
  content.filter((block) => block.type === 'text' || block.type === 'image');

/** Every text in some content, those inside tool results included. */
export const textsIn = (content: readonly Block[]): string[] =>
  content.flatMap((block) => {
    if (block.type === 'tool_result') return textsIn(block.content);
    return block.type === 'text' ? [block.text] : [];
  });

/** The model API refuses blank text, and other languages count a few more characters as space than `trim` does. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: the separators are the point
export const isBlank = (text: string): boolean => !/[^\s\u0085\u001c-\u001f]/.test(text);

export const isThinking = (block: Block): boolean => block.type === 'thinking' || block.type === 'redacted_thinking';

/** Moves a cut back by one if it would split a surrogate pair. */
export function wholeCharacters(text: string, end: number): number {
  const last = text.charCodeAt(end - 1);
  return last >= 0xd800 && last <= 0xdbff ? end - 1 : end;
}

/** Cuts text into slices of at most this length, which is 2 or more, and splits no character. */
export function* slicesOf(text: string, length: number): Generator<string> {
  for (let at = 0, end = 0; at < text.length; at = end) {
    end = at + length < text.length ? wholeCharacters(text, at + length) : text.length;
    yield text.slice(at, end);
  }
}

/** A copy of a JSON value with every lone surrogate replaced, in keys too. The model API refuses them. */
export function wellFormed<T>(value: T): T {
  if (typeof value === 'string') return value.toWellFormed() as T;
  if (Array.isArray(value)) return value.map(wellFormed) as T;
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key.toWellFormed(), wellFormed(inner)])) as T;
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** What was thrown, in words. */
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The whole result of a call that its turn's end kept from running, even if its outcome is `interrupted`. */
export const NEVER_STARTED = 'Skipped: the turn ended before this call started.';
