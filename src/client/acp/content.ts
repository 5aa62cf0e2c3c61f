// Converts between ACP's content blocks and Midturn's.
import { fileURLToPath } from 'node:url';
import { type ContentBlock, RequestError } from '@agentclientprotocol/sdk';
import * as z from 'zod';
import { fileBlock } from '../../protocol/content.ts';
import { describeIssues } from '../../protocol/errors.ts';
import { textBlock } from '../../protocol/text.ts';
import type { InputBlock, SentBlock } from '../client.ts';
import { INVALID_PARAMS } from './errors.ts';

/** The SDK parses only the protocol's own methods, and does not export its schemas. */
const Steering = z.object({
  sessionId: z.string(),
  prompt: z.array(
    z.discriminatedUnion('type', [
      z.object({ type: z.literal('text'), text: z.string() }),
      z.object({ type: z.literal('image'), data: z.string(), mimeType: z.string() }),
      z.object({ type: z.literal('resource_link'), name: z.string(), uri: z.string() }),
      z.object({
        type: z.literal('resource'),
        resource: z.union([
          z.object({ uri: z.string(), text: z.string() }),
          z.object({ uri: z.string(), blob: z.string(), mimeType: z.string().nullish() }),
        ]),
      }),
    ]),
  ),
  _meta: z.object({ steering: z.object({ idleBehavior: z.string().nullish() }).nullish() }).nullish(),
});

export function parseSteering(params: unknown): z.infer<typeof Steering> {
  const parsed = Steering.safeParse(params);
  return parsed.success ? parsed.data : refuse(describeIssues(parsed.error));
}

export const inputOf = (prompt: ContentBlock[]): SentBlock[] => prompt.map(inputBlockOf);

export const contentBlockOf = (block: InputBlock): ContentBlock =>
  block.type === 'text' ? block : { type: 'image', data: block.source.data, mimeType: block.source.media_type };

function inputBlockOf(block: ContentBlock): SentBlock {
  switch (block.type) {
    case 'text':
      return textBlock(block.text);
    case 'image':
      return fileOf(block.data, block.mimeType, 'An image');
    case 'resource_link':
      return textBlock(`[${block.name}](${placeOf(block.uri)})`);
    case 'resource': {
      const { resource } = block;
      const place = placeOf(resource.uri);
      if ('blob' in resource) return fileOf(resource.blob, resource.mimeType, place);
      return textBlock(`<resource location=${JSON.stringify(place)}>\n${resource.text}\n</resource>`);
    }
    case 'audio':
      return refuse('Midturn takes text and images, and no audio.');
  }
}

function fileOf(data: string, media_type: string | null | undefined, name: string): SentBlock {
  const type = media_type ?? 'of no known type';
  return (
    fileBlock(media_type, data, name) ??
    refuse(`${name} is ${type}. Midturn takes text, PDFs, and JPEG, PNG, GIF or WebP images.`)
  );
}

/** The model's tools take paths. An editor puts the selected lines in the fragment. */
function placeOf(uri: string): string {
  try {
    return fileURLToPath(uri) + new URL(uri).hash;
  } catch {
    return uri;
  }
}

function refuse(why: string): never {
  throw new RequestError(INVALID_PARAMS, why);
}
