import * as z from 'zod';
import { Cost, Usage } from './usage.ts';

export const TextBlock = z.strictObject({ type: z.literal('text'), text: z.string() }).meta({ id: 'TextBlock' });
export type TextBlock = z.infer<typeof TextBlock>;

export const ImageBlock = z
  .strictObject({
    type: z.literal('image'),
    source: z.strictObject({
      type: z.literal('base64'),
      media_type: z.enum(['image/jpeg', 'image/png', 'image/gif', 'image/webp']),
      data: z
        .string()
        .describe('A whole image of that type, and not a `data:` URL. It is decoded before it is accepted'),
    }),
  })
  .meta({ id: 'ImageBlock' });
export type ImageBlock = z.infer<typeof ImageBlock>;

const MAX_TITLE = 500;

export const DocumentBlock = z
  .strictObject({
    type: z.literal('document'),
    source: z.strictObject({
      type: z.literal('base64'),
      media_type: z.enum(['application/pdf', 'text/plain']),
      data: z.string().describe('A whole PDF or UTF-8 text, and not a `data:` URL'),
    }),
    title: z.string().max(MAX_TITLE).nullish().describe('The model is told it'),
  })
  .meta({ id: 'DocumentBlock', description: 'It is accepted as a text block with its text. The file is not kept' });
export type DocumentBlock = z.infer<typeof DocumentBlock>;

/** What a person or a tool can send. Admission makes an `InputBlock` of it. */
export const SentBlock = z.discriminatedUnion('type', [TextBlock, ImageBlock, DocumentBlock]);
export type SentBlock = z.infer<typeof SentBlock>;

/** Returns the image or document block for a file, or undefined if its media type is neither. */
export function fileBlock(media_type: unknown, data: string, title?: string): SentBlock | undefined {
  if (media_type === 'application/pdf') return documentBlock(media_type, data, title);
  return ImageBlock.safeParse({ type: 'image', source: { type: 'base64', media_type, data } }).data;
}

export const documentBlock = (
  media_type: DocumentBlock['source']['media_type'],
  data: string,
  title?: string,
): DocumentBlock => ({
  type: 'document',
  source: { type: 'base64', media_type, data },
  ...(title && { title: title.slice(-MAX_TITLE) }),
});

/** What a person or a tool has said. */
export const InputBlock = z.discriminatedUnion('type', [TextBlock, ImageBlock]);
export type InputBlock = z.infer<typeof InputBlock>;

export const ToolUseBlock = z
  .object({ type: z.literal('tool_use'), id: z.string(), name: z.string(), input: z.record(z.string(), z.unknown()) })
  .meta({ id: 'ToolUseBlock' });
export type ToolUseBlock = z.infer<typeof ToolUseBlock>;

export const ToolResultBlock = z
  .object({
    type: z.literal('tool_result'),
    tool_use_id: z.string(),
    content: z.array(InputBlock),
    is_error: z.boolean().optional(),
  })
  .meta({ id: 'ToolResultBlock' });
export type ToolResultBlock = z.infer<typeof ToolResultBlock>;

export const Block = z
  .discriminatedUnion('type', [
    TextBlock,
    ImageBlock,
    ToolUseBlock,
    ToolResultBlock,
    z
      .object({ type: z.literal('thinking'), thinking: z.string(), signature: z.string() })
      .meta({ id: 'ThinkingBlock' }),
    z.object({ type: z.literal('redacted_thinking'), data: z.string() }).meta({ id: 'RedactedThinkingBlock' }),
  ])
  .meta({ id: 'Block' });
export type Block = z.infer<typeof Block>;

export const Message = z
  .object({
    id: z.string(),
    turn_id: z.string().nullable().describe('Null for a message that was injected without a turn'),
    role: z
      .enum(['user', 'assistant'])
      .describe('Tool results are in `user` messages. Two messages in a row may have one role'),
    content: z.array(Block),
    model: z.string().nullable().describe('The model that wrote a reply. This and the next two are null for a `user`'),
    usage: Usage.nullable(),
    cost: Cost,
    step: z.int().nullable().describe("A reply's number in its turn, as changes and rewinds take it"),
    stop_reason: z
      .string()
      .nullable()
      .describe("Why a reply ended: as a turn's `stop_reason`, or `cut` by a steer or by the end of its turn"),
    created_at: z.iso.datetime(),
  })
  .meta({ id: 'Message' });
export type Message = z.infer<typeof Message>;

/** The fields of every request that carries words. Exactly one of the two must be given. */
export const inputFields = {
  text: z.string().optional().describe('Give either this or `content`'),
  content: z.array(SentBlock).optional().describe('Text, and base64 images and PDFs'),
};

export const Input = z.strictObject(inputFields).meta({ id: 'Input' });
export type Input = z.infer<typeof Input>;

export const NoFields = z.strictObject({});
