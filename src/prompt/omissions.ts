// What requests leave out, because the provider would not take it or has it already. The stored messages keep it.
import { allBytes, MAX_REQUEST_BYTES, sizeOf } from '../content/size.ts';
import type { HistoryState, MessageRow } from '../db/schema.ts';
import { digest } from '../ids.ts';
import type { Block, ImageBlock, InputBlock } from '../protocol/content.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import { textBlock } from '../protocol/text.ts';
import { modelKey } from '../providers/provider.ts';

/** A position that no message reaches. */
export const ALWAYS = Number.MAX_SAFE_INTEGER;

const NO_IMAGE = textBlock('[Notice from the server: an image is left out here, because the model could not take it.]');
const REFUSED = textBlock('[Notice from the server: the provider refused what was here, so it is left out.]');

/** The first messages that keep their thinking and their images. What one model rejected, another may take. */
export function keptFrom({ thinking_from, omitted }: HistoryState, choice: ModelChoice) {
  const own = omitted?.model === modelKey(choice) ? omitted : undefined;
  return { thinking: own?.thinking ? ALWAYS : thinking_from, images: own?.images_from ?? 1 };
}

export const isRefused = ({ refused }: HistoryState, position: number | null): boolean =>
  position !== null && !!refused?.some(([from, to]) => from <= position && position <= to);

/** A note in place of a user's message. Each call still needs its result. */
export function asRefused(content: readonly Block[]): Block[] {
  const results = content.filter((block) => block.type === 'tool_result');
  return results.length > 0 ? results.map((result) => ({ ...result, content: [REFUSED] })) : [REFUSED];
}

const unlessImage = (block: InputBlock): InputBlock => (block.type === 'image' ? NO_IMAGE : block);

export const withoutImages = (content: readonly Block[]): Block[] =>
  content.map((block) => {
    if (block.type === 'tool_result') return { ...block, content: block.content.map(unlessImage) };
    return block.type === 'image' ? NO_IMAGE : block;
  });

/**
 * Returns a function that takes a window's messages in order, and drops the images of those that have a whole request's
 * worth after them. Such messages are about to be summarised, which needs no image, and together they might not fit in memory.
 */
export function withoutUnsendableImages({ bytes }: HistoryState): (message: MessageRow) => MessageRow {
  let later = bytes;
  return (message) => {
    if (later > MAX_REQUEST_BYTES) later -= allBytes(sizeOf(message.content));
    return later > MAX_REQUEST_BYTES ? { ...message, content: withoutImages(message.content) } : message;
  };
}

/** A note saves too little on an image that is shorter than this in base64. */
const SMALL = 16 * 1024;

const digests = new WeakMap<ImageBlock, string>();

function digestOf(image: ImageBlock): string {
  const known = digests.get(image) ?? digest(image.source.data);
  digests.set(image, known);
  return known;
}

const isLargeImage = (block: InputBlock): block is ImageBlock =>
  block.type === 'image' && block.source.data.length >= SMALL;

/**
 * Returns a function that takes a request's contents in order, and puts a note in place of each image that a tool has
 * returned before. The first copy stays, so a request still extends the one before it.
 */
export function withoutRepeatedImages(): (content: readonly Block[]) => readonly Block[] {
  const firstCalls = new Map<string, string>();
  const once = (block: InputBlock, callId: string): InputBlock => {
    if (!isLargeImage(block)) return block;
    const first = firstCalls.get(digestOf(block));
    if (first !== undefined)
      return textBlock(`[Notice from the server: this image is identical to one above, from the call ${first}.]`);
    firstCalls.set(digestOf(block), callId);
    return block;
  };
  return (content) =>
    content.some((block) => block.type === 'tool_result' && block.content.some(isLargeImage))
      ? content.map((block) =>
          block.type === 'tool_result'
            ? { ...block, content: block.content.map((inner) => once(inner, block.tool_use_id)) }
            : block,
        )
      : content;
}
