import { tokensInText } from '../../content/size.ts';
import type { CutShort } from '../../db/schema.ts';
import { HEAVY_BYTES } from '../../event-loop.ts';
import { now } from '../../time.ts';
import { killJobs } from '../calls/jobs.ts';
import { abandonCalls } from '../calls/results.ts';
import { keepReply } from '../model/replies.ts';
import { bytesPerToken } from '../model/when-to-compact.ts';
import { emitTurn, recordUsage, setEffect, updateHistory, updateTurn } from '../outputs.ts';
import { movedJobs } from '../selectors.ts';
import type { SessionState, TurnEnd, TurnState } from '../state.ts';
import { emptySlot } from '../steers/slot.ts';
import { reportToRoot, waiterFor } from '../tasks/results.ts';
import { queuedBytes } from './queue.ts';

/**
 * The one way that a turn ends, active or queued, whatever the cause. Ending waits for no tool and no model, and leaves
 * every call with a result, every moved call ended and every steer settled.
 */
export function endTurn(session: SessionState, turn: TurnState, end: TurnEnd): void {
  // The children go first, so that the turn's usage is whole when it ends.
  if (session.turn === turn)
    for (const child of session.children) endChild(child, end.status === 'interrupted' ? end : KILLED);
  if (turn.activity?.type === 'writing') keepReply(session, turn, turn.activity);
  if (turn.activity?.type === 'summarising') recordUsage(session, turn, turn.activity);
  for (const key of turn.effects) setEffect(session, turn, key, null);
  abandonCalls(session, turn, end);
  killJobs(session, session.root ? session.jobs.values() : movedJobs(turn, session.jobs));
  emptySlot(session, turn, end);

  if (turn.row.prompt !== null) updateHistory(session, { cut_short: cutShortBy(end) });
  uncountContext(session, turn);
  const history = turn.row.started_at === null ? null : session.counters.history;
  const cleared = { input: null, recovery: null, skipped_calls: null, misfits: null, waiting_for: [] };
  updateTurn(session, turn, { ...end, ...cleared, ended_at: now(), history });
  emitTurn(session, turn, 'turn.ended');
  if (session.turn === turn) session.turn = undefined;
  else session.queue = session.queue.filter((other) => other !== turn);
  reportToRoot(session, turn);
}

const KILLED: TurnEnd = { status: 'interrupted', reason: 'user' };
export const CANCELLED: TurnEnd = { status: 'cancelled', reason: 'user' };

/** Ends the children whose call or job has been killed, whatever killed it. */
export function endUnwantedChildren(root: SessionState): void {
  for (const child of root.children) {
    const { call, job } = waiterFor(root, child);
    if (!call && !job) endChild(child, KILLED);
  }
}

/** Ends a child with no result for its root. */
function endChild(child: SessionState, end: TurnEnd): void {
  child.root?.children.delete(child);
  if (child.turn) endTurn(child, child.turn, end);
}

/** Ends the active turn and every job. */
export function endAll(session: SessionState, reason: 'user' | 'shutdown'): void {
  killJobs(session, session.jobs.values());
  if (session.turn) endTurn(session, session.turn, { status: 'interrupted', reason });
}

export function clearQueue(session: SessionState): void {
  for (const turn of session.queue) endTurn(session, turn, CANCELLED);
}

/** Cancels the last queued turn if the prompts are too large to be erased in one commit. Returns whether it did. */
export function shortenHeavyQueue(session: SessionState): boolean {
  const last = queuedBytes(session) > HEAVY_BYTES && session.queue.at(-1);
  if (last) endTurn(session, last, CANCELLED);
  return !!last;
}

/** The last request's size stands for the next one's, which will lack this turn's context. That may be most of it. */
function uncountContext(session: SessionState, { row }: TurnState): void {
  const { history } = session.counters;
  const context = session.ephemeral.turns.get(row.id)?.context;
  if (!context || row.steps === 0) return;
  updateHistory(session, { tokens: Math.max(0, history.tokens - tokensInText(context, bytesPerToken(history))) });
}

function cutShortBy({ status, reason }: TurnEnd): CutShort | null {
  if (status === 'failed' && reason !== 'invalid_output') return 'failure';
  if (status === 'interrupted') return reason === 'user' ? 'user' : 'server';
  return null;
}
