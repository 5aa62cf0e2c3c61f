import { admitImage } from '../content/images.ts';
import { ImageBlock, type InputBlock, type ToolResultBlock } from '../protocol/content.ts';
import { isBlank, isObject, messageOf, textBlock } from '../protocol/text.ts';
import { cutContent, RESULT_BUDGET } from './budget.ts';

const MAX_IMAGES = 20;

/** Makes blocks of whatever a tool returned. Plugins are plain JavaScript, so their types are not taken on trust. */
export async function admitOutput(returned: unknown): Promise<{ content: InputBlock[]; isError: boolean }> {
  const isWrapped = isObject(returned) && (typeof returned.content === 'string' || isBlockList(returned.content));
  const given = isWrapped ? returned.content : returned;
  const content: InputBlock[] = [];
  let images = 0;
  for (const item of isBlockList(given) ? given : [given]) {
    if (!isObject(item) || item.type !== 'image') content.push(textBlock(asText(item)));
    else content.push(++images > MAX_IMAGES ? leftOut(`a result holds at most ${MAX_IMAGES}`) : await asImage(item));
  }
  return { content, isError: isWrapped && returned.is_error === true };
}

export const isBlockList = (value: unknown): value is unknown[] =>
  Array.isArray(value) && value.every((item) => isObject(item) && (item.type === 'text' || item.type === 'image'));

function asText(item: unknown): string {
  if (typeof item === 'string') return item;
  if (isObject(item) && item.type === 'text' && typeof item.text === 'string') return item.text;
  return JSON.stringify(item) ?? '';
}

const leftOut = (why: string) => textBlock(`[An image was left out: ${why}]`);

async function asImage({ type, source }: Record<string, unknown>): Promise<InputBlock> {
  const image = ImageBlock.safeParse({ type, source });
  if (!image.success) return leftOut('it is not a base64 JPEG, PNG, GIF or WebP');
  return admitImage(image.data, 'tool').catch((error) => leftOut(messageOf(error)));
}

/** A result that the API takes: within its budget, with no blank text, and only text if it is an error. */
export function resultOf(tool_use_id: string, given: InputBlock[], is_error: boolean): ToolResultBlock {
  const blocks = given.flatMap((block): InputBlock[] => {
    if (block.type === 'image') return [is_error ? textBlock('[an image, which an error result cannot hold]') : block];
    return isBlank(block.text) ? [] : [textBlock(block.text.toWellFormed())];
  });
  const content = blocks.length > 0 ? cutContent(blocks, RESULT_BUDGET) : [textBlock('(no output)')];
  return { type: 'tool_result', tool_use_id, content, ...(is_error && { is_error }) };
}
