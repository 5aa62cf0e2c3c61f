import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import { ImageBlock, type InputBlock } from '../../protocol/content.ts';
import { textBlock } from '../../protocol/text.ts';
import type { ToolOutput } from '../tool.ts';

/** Text and images pass through. Anything else is named, so that the rest of the result is not lost over it. */
export function toOutput({ content, structuredContent, isError }: CallToolResult): ToolOutput {
  const blocks = content.map(toBlock);
  if (structuredContent !== undefined && !content.some((block) => block.type === 'text')) {
    blocks.push(textBlock(JSON.stringify(structuredContent)));
  }
  return { content: blocks, is_error: isError === true };
}

function toBlock(block: ContentBlock): InputBlock {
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

function binaryBlock(data: string, mimeType = 'binary data'): InputBlock {
  const media_type = mimeType.toLowerCase().replace('image/jpg', 'image/jpeg');
  const image = ImageBlock.safeParse({ type: 'image', source: { type: 'base64', media_type, data } });
  const size = Buffer.byteLength(data, 'base64');
  return image.data ?? textBlock(`[${size} bytes of ${mimeType} left out: not text or a supported image]`);
}
