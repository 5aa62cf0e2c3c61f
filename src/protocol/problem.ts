import * as z from 'zod';
import { type ErrorCode, STATUS_OF } from './errors.ts';
import { Steer } from './steers.ts';
import { Outcome } from './tools.ts';

export const Problem = z
  .object({
    type: z.string(),
    title: z.string(),
    status: z.int(),
    code: z
      .enum(Object.keys(STATUS_OF) as ErrorCode[])
      .describe(
        'Branch on this. `not_found` also covers a session that the token does not reach. `child_session` means that only its root can do that. `file_conflict` means ' +
          'that a link, a folder, a special file or permissions are in the way. `idempotency_conflict` means that ' +
          'the key was used with another body. `sandbox_required` means that `bash` has no sandbox. `session_busy` ' +
          'means that a turn or a rewind has yet to end, and `turn_not_steerable` that it is a compaction. `unavailable` means ' +
          'that the server is shutting down, or cannot reach its disk, database or peer',
      ),
    detail: z.string().describe('What to change. It is for people, and may be reworded'),
    active_turn_id: z.string().optional().describe('With `turn_mismatch` and `session_busy`'),
    steer: Steer.optional().describe('With `steer_not_pending`'),
    outcome: Outcome.optional().describe('With `tool_call_not_waiting`, if the call has finished'),
  })
  .meta({ id: 'Problem' });
export type Problem = z.infer<typeof Problem>;
