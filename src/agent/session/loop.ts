import { isOverBudget } from '../budget.ts';
import { type Action, next, type TurnContext } from '../turn/next.ts';
import type { TurnState } from '../turn/state.ts';
import { isLeftToSuccessor, putAsideIfWaiting } from './aside.ts';
import { compact } from './compaction.ts';
import { awaitAnswer, checkCall, startCall } from './dispatch.ts';
import { endTurn } from './end.ts';
import { moveCalls, updateClock } from './hurry.ts';
import { endWait } from './job-tool.ts';
import { loadHistory } from './prepare.ts';
import { checkTurn } from './prompt.ts';
import { startNextTurn } from './queue.ts';
import { askModel, keepReply } from './replies.ts';
import { skipCall } from './skipped.ts';
import { emitTurn, type SessionState } from './state.ts';
import { updateWaiting } from './waiting.ts';

/** Applies one input to a session, and then does all that can be done without waiting. */
export function advance<Result>(session: SessionState, input: (session: SessionState) => Result): Result {
  const known = session.counters.turn_count;
  const result = input(session);
  const now = performance.now();
  for (;;) {
    const turn = session.turn ?? startNextTurn(session);
    const action = turn && next(turn, contextOf(session, now));
    if (!action || isLeftToSuccessor(session, turn, action)) break;
    act(session, turn, action);
  }
  const { turn } = session;
  if (turn && session.server.draining) putAsideIfWaiting(session, turn);
  if (turn) updateClock(session, turn, now);
  if (turn?.row.waiting_for.length) updateWaiting(session, turn);
  // A new turn is announced as queued only if it has to wait.
  for (const turn of session.queue) if (turn.row.position > known) emitTurn(session, turn, 'turn.queued');
  return result;
}

function contextOf(session: SessionState, now: number): TurnContext {
  const { settings, counters, jobs, server } = session;
  const [{ approval, max_steps }, { contextTokens, maxJobs }] = [settings, server.settings];
  return {
    approval,
    max_steps,
    isOverBudget: isOverBudget(session),
    history: counters.history,
    jobs,
    contextTokens,
    maxJobs,
    now,
  };
}

function act(session: SessionState, turn: TurnState, action: Action): void {
  switch (action.type) {
    case 'check_turn':
      return checkTurn(session, turn);
    case 'load_history':
      return loadHistory(session, turn);
    case 'compact':
      return compact(session, turn, action.prompt, action.through);
    case 'ask_model':
      return askModel(session, turn, action.prompt);
    case 'cut_reply':
      return keepReply(session, turn, action.draft);
    case 'check_call':
      return checkCall(session, turn, action.call);
    case 'ask_approval':
      return awaitAnswer(session, turn, action.call, 'approval');
    case 'start_call':
      return startCall(session, turn, action.call);
    case 'skip_call':
      return skipCall(session, turn, action.call);
    case 'move_calls':
      return moveCalls(session, turn);
    case 'end_wait':
      return endWait(session, turn, action.call);
    case 'end':
      return endTurn(session, turn, action.end);
  }
}
