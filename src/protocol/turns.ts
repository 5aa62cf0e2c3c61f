import * as z from 'zod';
import { InputBlock, inputFields } from './content.ts';
import { Label, Sender } from './labels.ts';
import { WaitingCall } from './tools.ts';
import { Cost, Usage } from './usage.ts';

const OutputSchema = z.record(z.string(), z.unknown());
export type OutputSchema = z.infer<typeof OutputSchema>;

export const StartTurn = z
  .strictObject({
    ...inputFields,
    context: z.string().optional().describe('Background for this turn only. It is never cut, and never stored'),
    ephemeral_system_prompt: z.string().optional().describe('Added to the system prompt for this turn. Never stored'),
    output_schema: OutputSchema.optional().describe(
      "JSON Schema 2020-12 for the last reply, whose value becomes the turn's `output_json`. The reply may be in a code fence. An integer that JavaScript would round does not fit",
    ),
    platform: Label.optional().describe('Passed to plugins'),
    sender_id: Sender,
    client_id: Label.optional().describe('Your own label, which the turn and its events carry'),
    if_busy: z.enum(['queue', 'reject']).optional().describe('What to do if a turn is active. By default, queue'),
  })
  .meta({ id: 'StartTurn' });
export type StartTurn = z.infer<typeof StartTurn>;

/** A turn's steps are counted from 1. */
export const Step = z.int().min(1);

export const TurnTarget = z
  .strictObject({ expected_turn_id: z.string().optional().describe('Act only if this is the active turn') })
  .meta({ id: 'TurnTarget' });
export type TurnTarget = z.infer<typeof TurnTarget>;

export const Interrupt = z
  .strictObject({
    ...TurnTarget.shape,
    clear_queue: z.boolean().optional().describe('Cancel the queued turns too. Otherwise the next one starts'),
    kill_jobs: z.boolean().optional().describe('Kill detached jobs too'),
  })
  .meta({ id: 'Interrupt' });
export type Interrupt = z.infer<typeof Interrupt>;

/** Each final status, with the reasons that it can have. */
export const ENDINGS = {
  completed: ['answered', 'max_tokens', 'refused', 'no_answer', 'stopped', 'max_steps', 'token_budget'],
  interrupted: ['user', 'server_restart', 'shutdown'],
  failed: ['model_error', 'internal_error', 'blocked', 'invalid_output'],
  cancelled: ['user'],
} as const;

export const Turn = z
  .object({
    id: z.string(),
    session_id: z.string(),
    client_id: z.string().nullable(),
    sender_id: z.string().nullable(),
    kind: z.enum(['regular', 'compaction']),
    status: z
      .enum(['queued', 'running', 'waiting', 'paused', 'completed', 'interrupted', 'failed', 'cancelled'])
      .describe(
        '`waiting` means that a call needs an approval, a result or an answer. `cancelled` means taken off the queue',
      ),
    reason: z
      .enum([...ENDINGS.completed, ...ENDINGS.interrupted, ...ENDINGS.failed])
      .nullable()
      .describe(
        'Why it ended. Completed: `answered`; a last reply that was cut off (`max_tokens`), `refused`, or empty ' +
          'each time it was asked for (`no_answer`); `stopped` by a `stop` steer; or out of `max_steps` or ' +
          '`token_budget`. Interrupted: by a `user`, a `shutdown`, or a crash (`server_restart`). Failed: ' +
          '`model_error`, `blocked` by a plugin, a last reply that never fitted the schema (`invalid_output`), or ' +
          '`internal_error`. Cancelled: `user`',
      ),
    stop_reason: z.string().nullable().describe("The model's last, such as `end_turn`, `max_tokens` or `refusal`"),
    stop_details: z
      .object({ category: z.string().nullable(), explanation: z.string().nullable() })
      .nullable()
      .describe('What the provider said of a `stop_reason` of `refusal`'),
    input: z.array(InputBlock).nullable().describe('Its prompt, while it is queued or a plugin is checking it'),
    output: z.string().nullable().describe("The last reply's text"),
    output_schema: OutputSchema.nullable().describe('In an event, null until its prompt has entered the history'),
    output_json: z.unknown().describe('The value that fits `output_schema`. Null unless the turn was `answered`'),
    error: z
      .object({ code: z.string(), message: z.string() })
      .nullable()
      .describe(
        "Why it failed. The code is the provider's, or one such as `connection_error`, `storage_failed` or " +
          '`crash_loop`',
      ),
    waiting_for: z.array(WaitingCall),
    paused_by_restart: z
      .boolean()
      .optional()
      .describe('Set from when a restart loses a steer, of the turn or of a child, until the turn is resumed'),
    steps: z.int().describe('The number of replies so far. A retry is not a step'),
    usage: Usage,
    cost: Cost,
    created_at: z.iso.datetime(),
    started_at: z.iso.datetime().nullable(),
    ended_at: z.iso.datetime().nullable(),
  })
  .meta({ id: 'Turn' });
export type Turn = z.infer<typeof Turn>;
export type TurnError = NonNullable<Turn['error']>;
export type StopDetails = NonNullable<Turn['stop_details']>;
