import * as z from 'zod';
import { inputFields } from './content.ts';

/** A tool as the model is told of it. The rules are the model API's, which would refuse every request otherwise. */
export const ToolDefinition = z
  .strictObject({
    name: z.string().regex(/^[a-zA-Z0-9_-]{1,128}$/, 'use 1 to 128 letters, digits, "_" or "-"'),
    description: z.string().optional(),
    input_schema: z
      .looseObject({
        type: z.literal('object', 'the root of the schema must have "type": "object"'),
        properties: z.record(z.string(), z.union([z.looseObject({}), z.boolean()])).optional(),
        required: z.array(z.string()).optional(),
      })
      .refine(
        (schema) => !('oneOf' in schema || 'anyOf' in schema || 'allOf' in schema),
        'the root of the schema cannot have oneOf, anyOf or allOf',
      ),
  })
  .meta({ id: 'ToolDefinition' });
export type ToolDefinition = z.infer<typeof ToolDefinition>;

export const Outcome = z.enum(['ok', 'error', 'skipped', 'denied', 'interrupted', 'background']);
export type Outcome = z.infer<typeof Outcome>;

export const WaitingCall = z
  .object({
    call_id: z.string(),
    name: z.string(),
    input: z.record(z.string(), z.unknown()),
    for: z.enum(['approval', 'result']),
  })
  .meta({ id: 'WaitingCall' });
export type WaitingCall = z.infer<typeof WaitingCall>;

export const ToolCall = z
  .object({
    call_id: z.string(),
    turn_id: z.string(),
    name: z.string(),
    outcome: Outcome.nullable().describe('Null until the call has finished'),
  })
  .meta({ id: 'ToolCall' });
export type ToolCall = z.infer<typeof ToolCall>;

export const Approval = z
  .strictObject({ approved: z.boolean(), reason: z.string().optional().describe('Shown to the model on a denial') })
  .meta({ id: 'Approval' });
export type Approval = z.infer<typeof Approval>;

export const CallResult = z
  .strictObject({ ...inputFields, is_error: z.boolean().optional() })
  .meta({ id: 'CallResult' });
export type CallResult = z.infer<typeof CallResult>;
