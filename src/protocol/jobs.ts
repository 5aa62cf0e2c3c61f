import * as z from 'zod';
import { WaitingCall } from './tools.ts';

export const Job = z
  .object({
    id: z.string(),
    session_id: z.string(),
    turn_id: z.string().describe('The turn that made the call'),
    call_id: z.string(),
    name: z.string(),
    input: WaitingCall.shape.input,
    child_id: z.string().nullable().describe('The session that does the work of a `task`'),
    detached: z.boolean().describe('True if the model started it in the background, and false if a steer moved it'),
    status: z
      .enum(['running', 'ok', 'error', 'killed', 'lost'])
      .describe('A job is `lost` in a crash, and in a fork made while it ran'),
    started_at: z.iso.datetime().describe('When it became a job'),
    ended_at: z.iso.datetime().nullable(),
  })
  .meta({ id: 'Job' });
export type Job = z.infer<typeof Job>;

export const JobWithOutput = z
  .object({ ...Job.shape, output: z.string().describe('All of it so far. Past 50,000 characters it loses its middle') })
  .meta({ id: 'JobWithOutput' });
export type JobWithOutput = z.infer<typeof JobWithOutput>;
