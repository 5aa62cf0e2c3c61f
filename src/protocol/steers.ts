import * as z from 'zod';
import { InputBlock, inputFields } from './content.ts';
import { Label, Sender } from './labels.ts';
import { TurnTarget } from './turns.ts';

export const Intent = z.enum(['note', 'constraint', 'correction', 'stop', 'redirect']);
export type Intent = z.infer<typeof Intent>;

export const MaxWait = z.int().min(0);

const max_wait_ms = MaxWait.optional().describe('The longest that it waits for calls, which then become jobs');

export const SendSteer = z
  .strictObject({
    ...inputFields,
    intent: Intent.optional(),
    ...TurnTarget.shape,
    client_id: Label.optional(),
    sender_id: Sender,
    persist: z.boolean().optional().describe('Store the words, and show them to the model in later turns too'),
    max_wait_ms,
  })
  .meta({ id: 'SendSteer' });
export type SendSteer = z.infer<typeof SendSteer>;

export const EditSteer = z.strictObject({ ...inputFields, max_wait_ms }).meta({ id: 'EditSteer' });
export type EditSteer = z.infer<typeof EditSteer>;

export const Steer = z
  .object({
    id: z.string(),
    session_id: z.string(),
    turn_id: z.string().nullable().describe('The turn that was active. Null if none was'),
    client_id: z.string().nullable(),
    sender_id: z.string().nullable(),
    intent: Intent,
    persist: z.boolean(),
    max_wait_ms: MaxWait.nullable().describe('Null if it waits for calls however long they take'),
    status: z.enum(['pending', 'sending', 'delivered', 'promoted', 'dropped', 'retracted']),
    text: z.string().nullable().describe("Null once an unpersisted steer's turn has ended"),
    content: z.array(InputBlock).nullable(),
    via: z.enum(['marker', 'message']).nullable(),
    step: z.int().nullable().describe('The number of the reply that it reached, from 1'),
    after_message_id: z.string().nullable(),
    message_id: z.string().nullable().describe('With `via: message`, the user message that it became'),
    reason: z.enum(['interrupted', 'server_restart', 'shutdown', 'turn_ended', 'token_budget']).nullable(),
    promoted_turn_id: z.string().nullable(),
    created_at: z.iso.datetime(),
    settled_at: z.iso.datetime().nullable(),
  })
  .meta({ id: 'Steer' });
export type Steer = z.infer<typeof Steer>;
