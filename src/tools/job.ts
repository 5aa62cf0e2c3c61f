import * as z from 'zod';
import type { ToolDefinition } from '../protocol/tools.ts';

const DEFAULT_WAIT_MS = 600_000;

export const JobInput = z.object({
  action: z.enum(['read', 'wait', 'kill']),
  id: z.string(),
  timeout_ms: z.number().min(0).max(86_400_000).default(DEFAULT_WAIT_MS).describe('The longest that a wait takes'),
});
export type JobInput = z.infer<typeof JobInput>;

const DESCRIPTION =
  'A job is a call that goes on in the background. Each action gives its status and the output that you have not ' +
  'read yet: read at once, wait when the job ends or the user writes, and kill after ending it. Do not poll. You get ' +
  'a notice when a job ends. If you have nothing to do until a call that was moved to the background has ended, ' +
  'just reply: you will be asked again then.';

const { $schema: _, ...input_schema } = z.toJSONSchema(JobInput, { io: 'input' });

/** The session answers this tool's calls itself, so it has no `run`. */
export const jobTool = (name: string) => ({ name, description: DESCRIPTION, input_schema }) as ToolDefinition;
