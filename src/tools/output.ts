import { admitImage } from '../content/images.ts';
import { ImageBlock, type InputBlock } from '../protocol/content.ts';
import { isObject, messageOf, textBlock } from '../protocol/text.ts';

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

const isBlockList = (value: unknown): value is unknown[] =>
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
