import type { CutShort } from '../db/schema.ts';
import type { TurnError } from '../protocol/turns.ts';
import { now } from '../time.ts';
import type { LiveTurn } from './turn.ts';

export type Ending =
  | { status: 'completed'; reason: 'answered' | 'stopped' | 'max_steps' }
  | { status: 'interrupted'; reason: 'user' | 'server_restart' | 'shutdown' }
  | { status: 'failed'; reason: 'model_error' | 'internal_error'; error: TurnError }
  | { status: 'cancelled'; reason: 'user' };

/**
 * The one way that a turn ends, whatever the cause. It is a single synchronous step: it waits for no tool and no
 * model, and leaves every call with a result, every steer settled and the next turn started.
 */
export function endTurn(turn: LiveTurn, ending: Ending): void {
  if (turn.ended) return;
  const { row, session } = turn;
  turn.abort();
  turn.draft?.close();
  turn.batch.abandon(ending);
  const promoted = turn.slot.settle(ending);

  if (row.prompt !== null) session.row.history.cut_short = cutShortBy(ending);
  if (row.started_at !== null) row.history = { ...session.row.history };
  Object.assign(row, ending, { ended_at: now(), input: null });
  turn.report('turn.ended');

  session.afterCommit(() => session.unstored.turnAdditions.delete(row.id));
  session.queue.remove(turn);
  session.queue.advance(promoted);
}

function cutShortBy({ status, reason }: Ending): CutShort | null {
  if (status === 'failed') return 'failure';
  if (status === 'interrupted') return reason === 'user' ? 'user' : 'server';
  return null;
}
