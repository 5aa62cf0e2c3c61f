import { admitImage } from '../content/images.ts';
import { admitDocument, MAX_DOCUMENTS } from '../content/pdf/document.ts';
import type { Reader } from '../content/pdf/parse.ts';
import { DocumentBlock, ImageBlock, type InputBlock, type ToolResultBlock } from '../protocol/content.ts';
import { describeIssues } from '../protocol/errors.ts';
import { isBlank, isObject, messageOf, textBlock } from '../protocol/text.ts';
import { cutContent, RESULT_BUDGET } from './budget.ts';

const MAX_IMAGES = 20;

/** Makes blocks of whatever a tool returned. Plugins are plain JavaScript, so their types are not taken on trust. */
export async function admitOutput(
  returned: unknown,
  reader?: Reader,
): Promise<{ content: InputBlock[]; isError: boolean }> {
  const isWrapped = isObject(returned) && (typeof returned.content === 'string' || isBlockList(returned.content));
  const given = isWrapped ? returned.content : returned;
  const content: InputBlock[] = [];
  let [images, documents] = [0, 0];
  for (const item of isBlockList(given) ? given : [given]) {
    if (isBlock(item, 'image')) content.push(await asImage(item, ++images));
    else if (isPdf(item)) content.push(await asDocument(item, ++documents, reader));
    else content.push(textBlock(asText(item)));
  }
  return { content, isError: isWrapped && returned.is_error === true };
}

const isBlock = (item: unknown, ...types: string[]): item is Record<string, unknown> =>
  isObject(item) && types.some((type) => type === item.type);

/** A tool's own data may have the type "document" too. */
const isPdf = (item: unknown): item is Record<string, unknown> =>
  isBlock(item, 'document') && isObject(item.source) && item.source.media_type === 'application/pdf';

export const isBlockList = (value: unknown): value is unknown[] =>
  Array.isArray(value) && value.every((item) => isBlock(item, 'text', 'image') || isPdf(item));

function asText(item: unknown): string {
  if (typeof item === 'string') return item;
  if (isObject(item) && item.type === 'text' && typeof item.text === 'string') return item.text;
  return JSON.stringify(item) ?? '';
}

const leftOut = (why: string, what = 'An image') => textBlock(`[${what} was left out: ${why}]`);

async function asDocument({ type, source, title }: Record<string, unknown>, number: number, reader?: Reader) {
  if (!reader) return leftOut('a hook can give only text and images', 'A PDF');
  if (number > MAX_DOCUMENTS) return leftOut(`a result holds at most ${MAX_DOCUMENTS}`, 'A PDF');
  const document = DocumentBlock.safeParse({ type, source, title });
  if (!document.success) return leftOut(describeIssues(document.error), 'A PDF');
  return admitDocument(document.data, reader).catch((error) => leftOut(messageOf(error), 'A PDF'));
}

async function asImage({ type, source }: Record<string, unknown>, number: number): Promise<InputBlock> {
  if (number > MAX_IMAGES) return leftOut(`a result holds at most ${MAX_IMAGES}`);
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
