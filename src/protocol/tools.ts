import * as z from 'zod';
import { inputFields } from './content.ts';
import { Sender } from './labels.ts';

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
      )
      .describe('JSON Schema 2020-12. Each property name is 1 to 64 letters, digits, `_`, `.` or `-`'),
  })
  .meta({ id: 'ToolDefinition' });
export type ToolDefinition = z.infer<typeof ToolDefinition>;

export const Outcome = z
  .enum(['ok', 'error', 'skipped', 'denied', 'interrupted', 'background'])
  .describe(
    '`error` includes bad input and time-outs. `skipped`: a steer or the end of the turn came before it ' +
      'started. `denied`: a plugin or a person refused it, or nobody answered in time. `interrupted`: it was ' +
      'killed or its wait was ended. `background`: it goes on as a job',
  )
  .meta({ id: 'Outcome' });
export type Outcome = z.infer<typeof Outcome>;

const input = z.record(z.string(), z.unknown());

export const child_id = z
  .string()
  .optional()
  .describe('Set if a child session made the call. It is answered at the root');

export const WaitingCall = z
  .object({
    call_id: z.string(),
    name: z.string(),
    input,
    child_id,
    for: z
      .enum(['approval', 'result', 'answer'])
      .describe(
        'The route that it waits for. A question takes its `answer` as a result, or as a steer with no `intent`',
      ),
    reason: z
      .string()
      .optional()
      .describe('Why it needs an approval, if it names new hosts, a plugin asks or there is no sandbox'),
    can_remember: z
      .boolean()
      .optional()
      .describe('True if an approval with `remember` would spare later commands this wait'),
  })
  .meta({ id: 'WaitingCall' });
export type WaitingCall = z.infer<typeof WaitingCall>;

export const ToolCall = z
  .object({
    call_id: z.string(),
    turn_id: z.string(),
    child_id,
    name: z.string(),
    input,
    state: z
      .enum(['planned', 'waiting', 'approved', 'running', 'finished'])
      .describe("`waiting` is for an approval. A client's call, or a question, is `running` until its result comes"),
    outcome: Outcome.nullable().describe('Null until the call has finished'),
    reason: z
      .string()
      .nullable()
      .describe('Why it needed an approval, if it named new hosts, a plugin asked or there was no sandbox'),
    approved_by: z.string().nullable().describe('The `sender_id` of whoever approved it'),
  })
  .meta({ id: 'ToolCall' });
export type ToolCall = z.infer<typeof ToolCall>;

export const ToolCallWithOutput = z
  .object({ ...ToolCall.shape, output: z.string().describe("What it has printed so far, and then its result's text") })
  .meta({ id: 'ToolCallWithOutput' });
export type ToolCallWithOutput = z.infer<typeof ToolCallWithOutput>;

export const Approval = z
  .strictObject({
    approved: z.boolean(),
    reason: z.string().optional().describe('Shown to the model on a denial'),
    remember: z
      .boolean()
      .optional()
      .describe("Let this session's later commands run with no sandbox and no approval. For the operator alone"),
    sender_id: Sender,
  })
  .refine(({ approved, remember }) => approved || !remember, {
    path: ['remember'],
    error: 'only an approval can be remembered, and this is a denial',
  })
  .meta({ id: 'Approval' });
export type Approval = z.infer<typeof Approval>;

export const CallResult = z
  .strictObject({ ...inputFields, is_error: z.boolean().optional() })
  .meta({ id: 'CallResult' });
export type CallResult = z.infer<typeof CallResult>;
