// The AI SDK's wire types, as far as Midturn reads them. The SDK adds fields as it grows, so none is refused.
import * as z from 'zod';
import { SendSteer } from './steers.ts';

export const UiPart = z.looseObject({
  type: z.string(),
  text: z.string().optional(),
  url: z.string().optional(),
  filename: z.string().nullish(),
  toolCallId: z.string().optional(),
  state: z.string().optional(),
  providerExecuted: z.boolean().nullish(),
  preliminary: z.boolean().nullish(),
  errorText: z.string().nullish(),
  approval: z.looseObject({ id: z.string(), approved: z.boolean().optional(), reason: z.string().nullish() }).nullish(),
});
export type UiPart = z.infer<typeof UiPart>;

export const UiMessage = z
  .looseObject({
    id: z.string().min(1).describe('It serves as the idempotency key'),
    role: z.enum(['user', 'assistant']),
    parts: z
      .array(UiPart)
      .describe(
        "A user's message may have text, and images and PDFs as `data:` URLs. The server sends `text`, `reasoning` and " +
          '`tool-NAME`, whose output is `preliminary` while it runs. It adds `data-steer` (a Steer), and in streams ' +
          '`data-job` (a Job) and `data-turn` (how the turn ended). Version 6 of the SDK cannot take text back, so ' +
          'text that a retry discards has `providerMetadata.midturn.discarded`',
      ),
    metadata: z
      .unknown()
      .optional()
      .describe('From the server, `{session_id, last_event}`. Send it back with the message'),
  })
  .meta({ id: 'UiMessage' });
export type UiMessage = z.infer<typeof UiMessage>;

export const ChatRequest = z
  .looseObject({
    id: z.string().min(1).max(256).describe("A session's id, or one of your own. Each owner's own ids are separate"),
    messages: z.array(z.looseObject({})).describe('Only the last is read, or the one that `messageId` names'),
    trigger: z.string().optional(),
    messageId: z.string().optional(),
    ...SendSteer.pick({ intent: true, max_wait_ms: true, persist: true }).shape,
  })
  .meta({
    id: 'ChatRequest',
    examples: [{ id: 'my-chat', messages: [{ id: 'm1', role: 'user', parts: [{ type: 'text', text: 'Hello' }] }] }],
  });
export type ChatRequest = z.infer<typeof ChatRequest>;
