import { newest } from '../../protocol/pages.ts';
import { callUpdatesIn } from '../calls.ts';
import type { Midturn, Steer } from '../client.ts';
import { isLost, isSettled } from '../steers.ts';
import { applyHistory, EMPTY_TRANSCRIPT } from '../transcript.ts';

const RECENT_MESSAGES = 20;

export type Past = Awaited<ReturnType<typeof recentPast>>;

/** What the chat prints when it attaches to a session, and the event to follow on from. */
export async function recentPast(midturn: Midturn, sessionId: string, signal?: AbortSignal) {
  // The page comes first. Whatever changes after it is in the events that follow its `last_event_id`.
  const page = await midturn.listMessages(sessionId, { order: 'desc', limit: RECENT_MESSAGES, signal });
  const [session, turns, steers, calls, jobs, children] = await Promise.all([
    midturn.getSession(sessionId, { signal }),
    newest(100, (query) => midturn.listTurns(sessionId, { ...query, signal })),
    newest(100, (query) => midturn.listSteers(sessionId, { ...query, signal })),
    newest(100, (query) => midturn.listToolCalls(sessionId, { ...query, signal })),
    newest(1000, (query) => midturn.listJobs(sessionId, { ...query, signal })),
    newest(100, (query) => midturn.listSessions({ ...query, parent: sessionId, signal })),
  ]);
  const { active_turn_id } = session;
  if (active_turn_id) turns.push(await midturn.getTurn(sessionId, active_turn_id, { signal }));
  // Whatever has ended since the page was read is left to its event, which would otherwise change and print nothing.
  const isShown = (steer: Steer) =>
    !isSettled(steer) ||
    (isLost(steer) && steer.turn_id === active_turn_id) ||
    page.data.some((message) => message.id === steer.after_message_id);
  const uses = new Set(page.data.flatMap(callUpdatesIn).map(({ call_id }) => call_id));
  const transcript = applyHistory(EMPTY_TRANSCRIPT, {
    messages: page.data.toReversed(),
    turns: turns.filter(({ ended_at }) => !ended_at),
    steers: steers.filter(isShown).reverse(),
    // In a child's own history, its calls are not another's.
    calls: calls.flatMap((call) => (uses.has(call.call_id) ? { ...call, child_id: undefined } : [])).reverse(),
    jobs: jobs.filter(({ ended_at }) => !ended_at).reverse(),
    children,
  });
  return { session, transcript, lastEventId: page.last_event_id, hasOlder: page.next_cursor !== null };
}
