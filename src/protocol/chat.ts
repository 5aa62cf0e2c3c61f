// The AI SDK's wire types. Midturn refuses no field that the SDK adds as it grows, and sends none that 6.0.0 refuses.
import * as z from 'zod';
import { Job } from './jobs.ts';
import { SendSteer, Steer } from './steers.ts';
import { Turn } from './turns.ts';

const toolCallId = z.string();

export const Question = z.object({
  question: z.string(),
  options: z.array(z.string()).nullish(),
  multiple: z.boolean().nullish(),
});

export const PartMetadata = z
  .object({
    midturn: z
      .object({
        child_id: z.string().describe('On a call: the child session that made it'),
        reason: z.string().describe('On a call: why it needs an approval'),
        discarded: z.boolean().describe('On text: a retry has taken it back'),
        question: Question.describe('On text: it is a question, which the next message answers'),
        forgotten: z.boolean().describe('On text: it stands in for the words of a steer, which were not kept'),
      })
      .partial()
      .optional(),
  })
  .meta({ id: 'UiPartMetadata' });
export type PartMetadata = z.infer<typeof PartMetadata>;

const MessageMetadata = z
  .object({
    session_id: z.string(),
    last_event: z.int().describe('Where the message goes on from, once its calls are answered'),
    sent_as: z.string().describe("On a user's message in the active turn: its turn or its steer"),
  })
  .partial()
  .meta({ id: 'UiMessageMetadata' });
export type MessageMetadata = z.infer<typeof MessageMetadata>;

export const UiPart = z
  .looseObject({
    type: z
      .string()
      .describe(
        'From a user, `text` or `file`. From the server also `step-start`, `reasoning`, `tool-NAME`, and the ' +
          '`data-NAME` parts of `UiChunk`',
      ),
    text: z.string().optional(),
    url: z.string().optional().describe("A file's bytes, as a `data:` URL in base64"),
    mediaType: z.string().optional(),
    filename: z.string().nullish(),
    toolCallId: toolCallId.optional(),
    state: z.string().optional(),
    input: z.unknown().optional(),
    output: z.unknown().optional(),
    errorText: z.string().nullish(),
    providerExecuted: z.boolean().nullish().describe('True unless the app has to run the call'),
    preliminary: z.boolean().nullish().describe('The call is still running'),
    approval: z
      .looseObject({ id: z.string(), approved: z.boolean().optional(), reason: z.string().nullish() })
      .nullish(),
    providerMetadata: PartMetadata.nullish(),
    callProviderMetadata: PartMetadata.nullish(),
    id: z.string().nullish(),
    data: z.unknown().optional(),
  })
  .meta({ id: 'UiPart' });
export type UiPart = z.infer<typeof UiPart>;

export const UiMessage = z
  .looseObject({
    id: z.string().describe('It serves as the idempotency key'),
    role: z.enum(['system', 'user', 'assistant']),
    parts: z.array(UiPart),
    metadata: z.unknown().optional().describe('From the server, a `UiMessageMetadata`. Send it back with the message'),
  })
  .meta({ id: 'UiMessage' });
export type UiMessage = z.infer<typeof UiMessage>;

export const ChatRequest = z
  .looseObject({
    id: z.string().min(1).max(256).describe("A session's id, or one of your own. Each owner's own ids are separate"),
    messages: z
      .array(UiMessage)
      .describe('Words are taken only from the last. The others are read for their answers to calls that wait'),
    trigger: z.string().optional().describe('`submit-message` or `regenerate-message`'),
    messageId: z.string().optional().describe("The assistant's message to go on with, if it is not the last"),
    ...SendSteer.pick({ intent: true, max_wait_ms: true, persist: true, undo_from_step: true }).shape,
  })
  .meta({
    id: 'ChatRequest',
    examples: [{ id: 'my-chat', messages: [{ id: 'm1', role: 'user', parts: [{ type: 'text', text: 'Hello' }] }] }],
  });
export type ChatRequest = z.infer<typeof ChatRequest>;

/** The schema of `text-start` is named `UiTextStartChunk`. */
const chunk = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape, description?: string) =>
  z
    .object({ type: z.literal(type), ...shape })
    .meta({ id: `Ui${type.replace(/(?:^|-)(\w)/g, (_, letter) => letter.toUpperCase())}Chunk`, description });

const data = <Name extends string, Data extends z.ZodType>(name: Name, meaning: string, schema: Data) =>
  chunk(`data-${name}`, { id: z.string(), data: schema }, meaning);

const [id, messageMetadata, providerMetadata] = [z.string(), MessageMetadata, PartMetadata.optional()];

const FinishReason = z.enum(['stop', 'length', 'content-filter', 'tool-calls', 'other']);
export type FinishReason = z.infer<typeof FinishReason>;

const CallEnd = z.object({
  state: z.enum(['output-available', 'output-error', 'output-denied']),
  output: z.unknown().optional(),
  errorText: z.string().optional(),
});
export type CallEnd = z.infer<typeof CallEnd>;

export const UiChunk = z
  .discriminatedUnion('type', [
    chunk('start', { messageId: id.optional(), messageMetadata }, 'A resumed stream may have several.'),
    chunk('start-step', {}),
    chunk('text-start', { id, providerMetadata }),
    chunk('text-delta', { id, delta: z.string() }),
    chunk('text-end', { id, providerMetadata }),
    chunk('reasoning-start', { id, providerMetadata }),
    chunk('reasoning-delta', { id, delta: z.string() }),
    chunk('reasoning-end', { id, providerMetadata }),
    chunk('tool-input-start', { toolCallId, toolName: z.string() }),
    chunk('tool-input-delta', { toolCallId, inputTextDelta: z.string() }),
    chunk('tool-input-available', {
      toolCallId,
      toolName: z.string(),
      input: z.unknown(),
      providerExecuted: z.boolean(),
      providerMetadata,
    }),
    chunk('tool-approval-request', { toolCallId, approvalId: id }),
    chunk('tool-output-available', { toolCallId, output: z.unknown(), preliminary: z.boolean().optional() }),
    chunk('tool-output-error', { toolCallId, errorText: z.string() }),
    chunk('tool-output-denied', { toolCallId }),
    data('steer', "A steer's receipt. Its `relays` are its children's receipts.", Steer.omit({ content: true })),
    data('task', 'The child session of the `task` call with this id.', z.object({ child_id: id })),
    data('call', 'The end of the call with this id, whose part is in an earlier message. In streams only.', CallEnd),
    data('job', 'A call that goes on in the background. In streams only.', Job),
    data(
      'turn',
      'How a turn ended.',
      Turn.pick({ id: true, status: true, reason: true, error: true, usage: true, cost: true }),
    ),
    chunk('finish-step', {}),
    chunk('message-metadata', { messageMetadata }),
    chunk('finish', { finishReason: FinishReason }),
    chunk('error', { errorText: z.string() }),
  ])
  .meta({ id: 'UiChunk', description: "One `data:` line of a chat's stream. The last line is `[DONE]`" });
export type UiChunk = z.infer<typeof UiChunk>;
export type DataPart = Extract<UiChunk, { type: `data-${string}` }>;
