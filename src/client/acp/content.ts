// Converts between ACP's content blocks and Midturn's.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ContentBlock } from '@agentclientprotocol/sdk';
import * as z from 'zod';
import { fileBlock } from '../../protocol/content.ts';
import { describeIssues } from '../../protocol/errors.ts';
import { textBlock } from '../../protocol/text.ts';
import type { InputBlock, SentBlock } from '../client.ts';
import { hasCode } from '../error.ts';
import { refuse } from './errors.ts';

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

/** Saves an attachment in the workdir. */
type Save = (file: string, bytes: Uint8Array) => Promise<unknown>;

/**
 * Sends a prompt. If it is refused and has attachments, such as an archive or a very tall image, those are saved under
 * new names, and it is sent again with their paths.
 */
export async function sendPrompt<Result>(
  prompt: ContentBlock[],
  send: (content: SentBlock[]) => Promise<Result>,
  save: Save,
): Promise<Result> {
  const content = prompt.map(inputBlockOf);
  try {
    if (content.every((block) => block !== undefined)) return await send(content);
  } catch (error) {
    if (!hasCode(error, 'invalid_request', 'too_large') || !prompt.some(attachmentOf)) throw error;
  }
  const saved = prompt.map(async (block, index) => {
    const { data, name } = attachmentOf(block) ?? {};
    if (data === undefined) return content[index] ?? [];
    const file = `uploads/${randomUUID().slice(0, 8)}-${name}`;
    await save(file, Buffer.from(data, 'base64'));
    return textBlock(`Attached file: ${file}`);
  });
  return send((await Promise.all(saved)).flat());
}

function attachmentOf(block: ContentBlock): { data: string; name: string } | undefined {
  const nameOf = (place: string) =>
    path
      .basename(place)
      .replace(/[^\p{L}\p{N}._-]+/gu, '_')
      .slice(-50);
  if (block.type === 'image') return { data: block.data, name: nameOf(block.mimeType.replace('/', '.')) };
  if (block.type !== 'resource' || !('blob' in block.resource)) return undefined;
  return { data: block.resource.blob, name: nameOf(placeOf(block.resource.uri)) };
}

export const contentBlockOf = (block: InputBlock): ContentBlock =>
  block.type === 'text' ? block : { type: 'image', data: block.source.data, mimeType: block.source.media_type };

/** Returns nothing for a file of a type that the model cannot be sent. */
function inputBlockOf(block: ContentBlock): SentBlock | undefined {
  switch (block.type) {
    case 'text':
      return textBlock(block.text);
    case 'image':
      return fileBlock(block.mimeType, block.data);
    case 'resource_link':
      return textBlock(`[${block.name}](${placeOf(block.uri)})`);
    case 'resource': {
      const { resource } = block;
      const place = placeOf(resource.uri);
      if ('blob' in resource) return fileBlock(resource.mimeType, resource.blob, place);
      return textBlock(`<resource location=${JSON.stringify(place)}>\n${resource.text}\n</resource>`);
    }
    case 'audio':
      return refuse('Midturn takes text and images, and no audio.');
  }
}

/** The model's tools take paths. An editor puts the selected lines in the fragment. */
function placeOf(uri: string): string {
  try {
    return fileURLToPath(uri) + new URL(uri).hash;
  } catch {
    return uri;
  }
}
