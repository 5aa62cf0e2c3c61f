import { type Action, next } from '../turn/next.ts';
import type { TurnState } from '../turn/state.ts';
import { awaitAnswer, checkCall, skipCall, startCall } from './calls.ts';
import { compact } from './compaction.ts';
import { endTurn } from './end.ts';
import { loadHistory } from './prepare.ts';
import { startNextTurn } from './queue.ts';
import { askModel, keepReply } from './replies.ts';
import { emitTurn, type SessionState } from './state.ts';

/** Applies one input to a session, and then does all that can be done without waiting. */
export function advance<Result>(session: SessionState, input: (session: SessionState) => Result): Result {
  const known = session.counters.turn_count;
  const result = input(session);
  for (;;) {
    const turn = session.turn ?? startNextTurn(session);
    const { approval, max_steps } = session.settings;
    const { contextTokens } = session.server.settings;
    const action = turn && next(turn, { approval, max_steps, contextTokens, history: session.counters.history });
    if (!action) break;
    act(session, turn, action);
  }
  // A new turn is announced as queued only if it has to wait.
  for (const turn of session.queue) if (turn.row.position > known) emitTurn(session, turn, 'turn.queued');
  return result;
}

function act(session: SessionState, turn: TurnState, action: Action): void {
  switch (action.type) {
    case 'load_history':
      return loadHistory(session, turn);
    case 'compact':
      return compact(session, turn, action.prompt);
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
    case 'end':
      return endTurn(session, turn, action.end);
  }
}
