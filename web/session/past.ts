import type { Midturn } from '../../src/client/client.ts';
import { backwards } from '../parts/backwards.ts';

export const MESSAGES_PER_PAGE = 60;

/** Returns a function that reads a page of a session's messages, with all that is needed to draw them. */
export function pastReader(client: Midturn, id: string, signal: AbortSignal) {
  const newestFirst = { order: 'desc', signal } as const;
  const readTurns = backwards((cursor) => client.listTurns(id, { ...newestFirst, cursor }));
  const readSteers = backwards((cursor) => client.listSteers(id, { ...newestFirst, cursor }));
  const readCalls = backwards((cursor) => client.listToolCalls(id, { ...newestFirst, cursor }));
  const readJobs = backwards((cursor) => client.listJobs(id, { ...newestFirst, cursor }));
  const readChildren = backwards((cursor) => client.listSessions({ ...newestFirst, parent: id, cursor }));

  return async (cursor: string | undefined) => {
    const page = await client.listMessages(id, { ...newestFirst, limit: MESSAGES_PER_PAGE, cursor });
    const messages = page.data.toReversed();
    const since = (page.next_cursor && messages[0]?.created_at) || '';
    const uses = messages.flatMap(({ content }) => content).filter((block) => block.type === 'tool_use');
    // The lists are read after the messages, so that no change can fall between them and the stream.
    const [turns, steers, calls, jobs] = await Promise.all([
      readTurns((turn) => turn.started_at !== null && turn.started_at < since),
      // Steers settle in the order in which they came, unless they are retracted.
      readSteers((steer) => steer.status !== 'retracted' && steer.settled_at !== null && steer.settled_at < since),
      uses.length ? readCalls((call) => call.call_id === uses[0]?.id) : [],
      // Every job is read, because one of any age may still be running.
      readJobs(),
    ]);
    const hasTasks = uses.some(({ name }) => name === 'task');
    const children = hasTasks ? await readChildren((child) => child.created_at < since) : [];
    const { next_cursor: olderCursor, last_event_id: lastEventId } = page;
    return { messages, turns, steers, calls, jobs, children, olderCursor, lastEventId };
  };
}
