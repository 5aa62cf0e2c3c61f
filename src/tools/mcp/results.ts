import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import { fileBlock, type SentBlock } from '../../protocol/content.ts';
import { textBlock } from '../../protocol/text.ts';
import { tableOf } from '../schema.ts';
import type { ToolOutput } from '../tool.ts';

/** Text, images and PDFs pass through. Anything else is named, so that the rest of the result is not lost over it. */
export function toOutput({ content, structuredContent, isError }: CallToolResult): ToolOutput {
  const blocks = content.map(toBlock);
  if (structuredContent !== undefined && !content.some((block) => repeats(block, structuredContent))) {
    blocks.push(textBlock(JSON.stringify(structuredContent)));
  }
  return { content: blocks, is_error: isError === true };
}

/** The spec asks servers to repeat structured data as text, and the model need not read it twice. Many only sum it up. */
function repeats(block: ContentBlock, data: unknown): boolean {
  if (block.type !== 'text') return false;
  // Servers wrap a value that is not an object in one of these.
  const { result, content } = tableOf(data);
  const forms = Object.keys(tableOf(data)).length === 1 ? [data, result ?? content ?? data] : [data];
  if (forms.includes(block.text)) return true;
  try {
    const parsed: unknown = JSON.parse(block.text);
    return forms.some((form) => isDeepStrictEqual(form, parsed));
  } catch {
    return false;
  }
}

function toBlock(block: ContentBlock): SentBlock {
  switch (block.type) {
    case 'text':
      return textBlock(block.text);
    case 'image':
    case 'audio':
      return binaryBlock(block.data, block.mimeType);
    case 'resource_link':
      return textBlock([`[link to ${block.name}: ${block.uri}]`, block.description].filter(Boolean).join(' '));
    case 'resource': {
      const { resource } = block;
      if ('text' in resource) return textBlock(`[${resource.uri}]\n${resource.text}`);
      if (!resource.mimeType?.startsWith('text/')) return binaryBlock(resource.blob, resource.mimeType);
      return textBlock(`[${resource.uri}]\n${Buffer.from(resource.blob, 'base64')}`);
    }
  }
}

function binaryBlock(data: string, mimeType = 'binary data'): SentBlock {
  const media_type = mimeType.toLowerCase().replace('image/jpg', 'image/jpeg');
  const size = Buffer.byteLength(data, 'base64');
  return (
    fileBlock(media_type, data) ??
    textBlock(`[${size} bytes of ${mimeType} left out: not text, a PDF or a supported image]`)
  );
}
