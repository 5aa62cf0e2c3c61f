import { digest } from '../ids.ts';
import type { Block, ImageBlock, InputBlock } from '../protocol/content.ts';
import { textBlock } from '../protocol/text.ts';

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
 * Gives a function that takes a request's contents in order, and puts a note in place of each image that a tool has
 * returned before. It is the first that stays, so a request still extends the one before it.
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
