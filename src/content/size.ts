import type { Block } from '../protocol/content.ts';

/** About what a picture of 2000 px a side costs. */
const IMAGE_TOKENS = 4000;

/** Bytes in a token: as the limits on input count them, and as current models do. */
const FOR_LIMITS = 4;
export const TYPICAL_BYTES_PER_TOKEN = 2.5;

/** About the most content that fits in the 32 MB that the model API takes in one request. */
export const MAX_REQUEST_BYTES = 30_000_000;

export interface Size {
  /** The bytes of everything but images. */
  bytes: number;
  images: number;
  imageBytes: number;
  thinking: number;
}

const noSize = (): Size => ({ bytes: 0, images: 0, imageBytes: 0, thinking: 0 });

export function sizeOf(content: readonly Block[], size = noSize()): Size {
  for (const block of content) {
    if (block.type === 'text') size.bytes += Buffer.byteLength(block.text);
    else if (block.type === 'image') {
      size.images++;
      size.imageBytes += block.source.data.length;
    } else if (block.type === 'tool_use') size.bytes += Buffer.byteLength(JSON.stringify(block.input));
    else if (block.type === 'tool_result') sizeOf(block.content, size);
    else {
      // The model reads all of its thinking, which a signature has in encrypted form.
      size.bytes +=
        block.type === 'thinking' ? Math.max(block.thinking.length, block.signature.length) : block.data.length;
      size.thinking++;
    }
  }
  return size;
}

/** Content never changes, and the same messages and steers are counted again and again. */
const sizes = new WeakMap<readonly Block[], Size>();

export function sizeOfAll(contents: Iterable<readonly Block[]>): Size {
  const total = noSize();
  for (const content of contents) {
    let size = sizes.get(content);
    if (!size) {
      size = sizeOf(content);
      sizes.set(content, size);
    }
    total.bytes += size.bytes;
    total.images += size.images;
    total.imageBytes += size.imageBytes;
    total.thinking += size.thinking;
  }
  return total;
}

/** The bytes that content takes in memory, or in a request. */
export const allBytes = ({ bytes, imageBytes }: Size): number => bytes + imageBytes;

export const tokensFor = ({ bytes, images }: Size, bytesPerToken = FOR_LIMITS): number =>
  Math.ceil(bytes / bytesPerToken) + images * IMAGE_TOKENS;

/** A rough count, for content that the model has not counted. */
export const tokensIn = (content: readonly Block[], bytesPerToken = FOR_LIMITS): number =>
  tokensFor(sizeOf(content), bytesPerToken);

export const tokensInText = (text: string, bytesPerToken = FOR_LIMITS): number =>
  Math.ceil(Buffer.byteLength(text) / bytesPerToken);

/** No tokenizer is outside this range on ordinary text, so a count that is has been reported wrongly. */
const [FEWEST_BYTES, MOST_BYTES] = [1, 8];

/** A request's size in tokens, and what that says of a token's size. The provider's count is used if it can be true. */
export function measure(size: Size, counted: number, bytesPerToken: number): { tokens: number; bytesPerToken: number } {
  const isPossible = counted >= size.bytes / MOST_BYTES && counted <= tokensFor(size, FEWEST_BYTES);
  if (!isPossible) return { tokens: tokensFor(size, bytesPerToken), bytesPerToken };
  // Nothing says which part of the count is for the images.
  return {
    tokens: counted,
    bytesPerToken: size.images > 0 ? bytesPerToken : Number((size.bytes / counted).toFixed(2)),
  };
}
