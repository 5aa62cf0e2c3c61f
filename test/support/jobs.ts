// Steps that tests of jobs share.
import { resultsOf, textOf } from './prompt.ts';

/** A call of the model's `job` tool, for a scripted reply's `tools`. */
export const jobCall = (action: string, id: string, more = {}) => ({ name: 'job', input: { action, id, ...more } });

export const runSkipped = (call_id: string, name = 'run_skipped') => ({ name, input: { call_id } });

/** The ids that a request's results offer to `run_skipped`, oldest first. */
export function skippedIdsIn(request): string[] {
  const text = request.messages.map(({ content }) => textOf(content)).join('\n');
  return [...text.matchAll(/run_skipped with {"call_id":"([^"]+)"}/g)].map(([, id]) => id);
}

/** Whether the last reply's results offer one. */
export const hasJustSkipped = ({ messages }): boolean => skippedIdsIn({ messages: messages.slice(-1) }).length > 0;

export const background = (command: string, more = {}) => ({
  name: 'bash',
  input: { command, background: true, ...more },
});

/** The ids and statuses in a request's notices of ended jobs. */
export function noticesOf(request): string[] {
  const text = request.messages.map(({ content }) => textOf(content)).join('\n');
  const notices = text.matchAll(/<background source="server"[^\n]*\nThe job (\w+) has ended, with the status "(\w+)"/g);
  return [...notices].map(([, id, status]) => `${id} ${status}`);
}

export const firstResultOf = (request): string => textOf(resultsOf(request)[0].content);

/** A turn whose held call a steer has moved. The model has answered the steer, and the turn waits for the job. */
export async function withMovedCall(session, steer = {}) {
  const busy = await session.busy();
  const events = await session.events('?after=now');
  busy.run.context.output('early\n');
  await session.note('meanwhile', { max_wait_ms: 0, ...steer });
  const { job } = await events.next('job.started');
  await events.next('message.completed', ({ message }) => message.role === 'assistant');
  return { ...busy, job, events };
}
