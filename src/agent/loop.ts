import { endWait, waitForAnswer } from './calls/answers.ts';
import { checkCall, startCall } from './calls/dispatch.ts';
import { moveCalls } from './calls/preempt.ts';
import { skipCall } from './calls/runners/run-skipped.ts';
import { updateWaiting } from './calls/waiting.ts';
import { compact } from './model/compaction.ts';
import { askModel, keepReply } from './model/replies.ts';
import { type Action, next, type TurnContext } from './next.ts';
import { beginActivity, emitTurn } from './outputs.ts';
import { isLeftToSuccessor, suspendIfWaiting } from './restart/suspend.ts';
import { openRewind, rootOf } from './selectors.ts';
import type { SessionState, TurnState } from './state.ts';
import { updateClock } from './steers/clock.ts';
import { mustStopSpending } from './turns/budget.ts';
import { endTurn, endUnwantedChildren } from './turns/end.ts';
import { checkOutput } from './turns/output.ts';
import { checkTurn, loadHistory } from './turns/prepare.ts';
import { startNextTurn } from './turns/queue.ts';

/** Applies one input to a session, and then does all that it, its root and their children can do without waiting. */
export function advance<Result>(session: SessionState, input: (session: SessionState) => Result): Result {
  const root = rootOf(session);
  const known = root.counters.turn_count;
  const result = input(session);
  const now = performance.now();
  do endUnwantedChildren(root);
  while (actOnce(root, now) || [...root.children].some((child) => actOnce(child, now)));
  for (const child of root.children) beginWaiting(child, now);
  beginWaiting(root, now);
  // A new turn is announced as queued only if it has to wait.
  for (const turn of root.queue) if (turn.row.position > known) emitTurn(root, turn, 'turn.queued');
  return result;
}

/** Returns false if the session has to wait. */
function actOnce(session: SessionState, now: number): boolean {
  const turn = session.turn ?? startNextTurn(session);
  const action = turn && next(turn, contextOf(session, now));
  if (!action || isLeftToSuccessor(session, turn, action)) return false;
  act(session, turn, action);
  return true;
}

function beginWaiting(session: SessionState, now: number): void {
  const { turn, children, server } = session;
  if (!turn) return;
  if (turn.ownerBudget === 'left') turn.ownerBudget = undefined;
  if (server.isShuttingDown) suspendIfWaiting(session, turn);
  updateClock(session, turn, now);
  if (turn.row.waiting_for.length + children.size > 0) updateWaiting(session, turn);
}

function contextOf(session: SessionState, now: number): TurnContext {
  const { settings, counters, jobs, server } = session;
  const [{ approval, max_steps, owner }, { contextTokens, maxJobs }] = [settings, server.settings];
  return {
    approval,
    max_steps,
    owner,
    isOverBudget: mustStopSpending(session),
    canStartChild: session.children.size < server.settings.maxTasks,
    isRewinding: !!openRewind(session),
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
    case 'check_owner':
      return beginActivity(session, turn, { type: 'checking' }, action);
    case 'check_output':
      return checkOutput(session, turn, action.schema);
    case 'compact':
      return compact(session, turn, action.prompt, action.through);
    case 'ask_model':
      return askModel(session, turn, action.prompt);
    case 'cut_reply':
      return keepReply(session, turn, action.draft);
    case 'check_call':
      return checkCall(session, turn, action.call);
    case 'ask_approval':
      return waitForAnswer(session, turn, action.call, 'waiting');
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
