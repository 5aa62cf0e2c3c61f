import * as z from 'zod';
import { InputBlock, inputFields } from './content.ts';
import { Label, Sender } from './labels.ts';
import { WaitingCall } from './tools.ts';
import { Usage } from './usage.ts';

export const StartTurn = z
  .strictObject({
    ...inputFields,
    context: z.string().optional().describe('Background for this turn only. Never stored'),
    ephemeral_system_prompt: z.string().optional().describe('Added to the system prompt for this turn. Never stored'),
    platform: Label.optional(),
    sender_id: Sender,
    client_id: Label.optional(),
    if_busy: z.enum(['queue', 'reject']).optional(),
  })
  .meta({ id: 'StartTurn' });
export type StartTurn = z.infer<typeof StartTurn>;

export const TurnTarget = z
  .strictObject({ expected_turn_id: z.string().optional().describe('Act only if this is the active turn') })
  .meta({ id: 'TurnTarget' });
export type TurnTarget = z.infer<typeof TurnTarget>;

export const Interrupt = z
  .strictObject({
    ...TurnTarget.shape,
    clear_queue: z.boolean().optional(),
    kill_jobs: z.boolean().optional().describe('Kill detached jobs too'),
  })
  .meta({ id: 'Interrupt' });
export type Interrupt = z.infer<typeof Interrupt>;

/** Each final status, with the reasons that it can have. */
export const ENDINGS = {
  completed: ['answered', 'stopped', 'max_steps', 'token_budget'],
  interrupted: ['user', 'server_restart', 'shutdown'],
  failed: ['model_error', 'internal_error', 'blocked'],
  cancelled: ['user'],
} as const;

export const Turn = z
  .object({
    id: z.string(),
    session_id: z.string(),
    client_id: z.string().nullable(),
    sender_id: z.string().nullable(),
    kind: z.enum(['regular', 'compaction']),
    status: z.enum(['queued', 'running', 'waiting', 'paused', 'completed', 'interrupted', 'failed', 'cancelled']),
    reason: z.enum([...ENDINGS.completed, ...ENDINGS.interrupted, ...ENDINGS.failed]).nullable(),
    stop_reason: z.string().nullable().describe("The model's last"),
    stop_details: z
      .object({ category: z.string().nullable(), explanation: z.string().nullable() })
      .nullable()
      .describe('What the provider said of a `stop_reason` of `refusal`'),
    input: z.array(InputBlock).nullable().describe('Its prompt, while it is queued'),
    output: z.string().nullable().describe("The last reply's text"),
    error: z.object({ code: z.string(), message: z.string() }).nullable(),
    waiting_for: z.array(WaitingCall),
    steps: z.int(),
    usage: Usage,
    created_at: z.iso.datetime(),
    started_at: z.iso.datetime().nullable(),
    ended_at: z.iso.datetime().nullable(),
  })
  .meta({ id: 'Turn' });
export type Turn = z.infer<typeof Turn>;
export type TurnError = NonNullable<Turn['error']>;
export type StopDetails = NonNullable<Turn['stop_details']>;
