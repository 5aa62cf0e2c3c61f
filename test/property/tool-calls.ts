// The tool call that the model makes for each kind in sequences.ts.
import { hasJustSkipped, runSkipped, skippedIdsIn } from '../support/jobs.ts';
import type { ModelRequest } from '../support/model.ts';
import type { Call } from '../support/reply.ts';
import { newWord, quoted } from './words.ts';

export const TOOLS = {
  tools: ['work', 'risky', 'bash'],
  approval: ['risky'],
  client_tools: [{ name: 'scan', input_schema: { type: 'object' } }],
};

const TOOL_OF = { held: 'work', quick: 'work', bulky: 'work', approval: 'risky', client: 'scan' };

const JOB_INPUT_OF = {
  read: { action: 'read' },
  wait: { action: 'wait' },
  brief_wait: { action: 'wait', timeout_ms: 0 },
  kill: { action: 'kill' },
};

/** What a detached command does after it has printed. */
const REST_OF = { short_command: 'true', endless_command: 'exec tail -f /dev/null' };

/**
 * A kind that the session cannot use yet becomes a held call, which may bring about a job. With `isWrong`, the job
 * tool is given `foreignJobId`. A skipped call that is run again gets a new id, so `input.call` keeps the first.
 */
export function callOf(id: string, { kind, back, isWrong }, request: ModelRequest, { foreignJobId, hasJobs }): Call {
  // A skipped call's id may be used up, or of an earlier turn.
  const skipped = skippedIdsIn(request);
  if (kind === 'skipped' ? skipped.length > 0 : hasJustSkipped(request) && !isWrong)
    return { id, ...runSkipped(skipped.at(-1 - back) ?? skipped.at(-1)) };
  const known = [...new Set(request.raw.match(/job_[\w-]{12,}/g))].filter((jobId) => jobId !== foreignJobId);
  const jobId = isWrong ? foreignJobId : (known.at(-1 - back) ?? known.at(-1));
  if (kind in JOB_INPUT_OF && jobId) return { id, name: 'job', input: { ...JOB_INPUT_OF[kind], id: jobId } };
  if (kind in REST_OF && hasJobs) {
    // The word is put together by the command, so that the call's input does not hold it.
    const command = `printf '<%s>' ${quoted([newWord('output')])}; ${REST_OF[kind]}`;
    return { id, name: 'bash', input: { command, background: true } };
  }
  return { id, name: TOOL_OF[kind] ?? 'work', input: { call: id, kind: kind in TOOL_OF ? kind : 'held' } };
}
