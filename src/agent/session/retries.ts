import type { Fault } from '../../providers/provider.ts';
import { canCompact } from '../turn/next.ts';
import type { TurnState } from '../turn/state.ts';
import { dropThinking } from './history.ts';
import { beginActivity, emit, type SessionState } from './state.ts';

const MAX_ATTEMPTS = 5;
const MAX_DELAY_MS = 60_000;
const NOT_SUMMARISED = 'The history could not be summarised, and is unchanged: ';
const TOO_LARGE = 'Compaction cannot make this request fit. Shorten the prompt, or forget persisted steers: ';

/** Readies a turn to ask for its reply again, or fails it. A request that must change gets one more try. */
export function handleFault(session: SessionState, turn: TurnState, fault: Fault): void {
  const { attempts } = turn;
  if (fault.kind === 'overflow' && !attempts.overflowed && canCompact(turn, session.counters.history)) {
    attempts.overflowed = true;
  } else if (fault.kind === 'stale_thinking' && !attempts.droppedThinking) {
    attempts.droppedThinking = true;
    dropThinking(session);
    emit(session, turn.row.id, { type: 'model.retrying', attempt: ++attempts.failed, delay_ms: 0, error: fault.error });
  } else retryOrFail(session, turn, fault, ++attempts.failed);
}

/** Backs off after a fault that may pass. Any other fails the turn. */
export function retryOrFail(session: SessionState, turn: TurnState, fault: Fault, attempt: number): void {
  const { kind, error, retryAfterMs } = fault;
  if (kind !== 'transient' || attempt >= MAX_ATTEMPTS) {
    const preface = turn.compaction ? NOT_SUMMARISED : kind === 'overflow' ? TOO_LARGE : '';
    turn.error = { ...error, message: preface + error.message };
    return;
  }
  const backOff = session.server.settings.retryBaseMs * 2 ** (attempt - 1) * (0.75 + Math.random() / 2);
  const ms = Math.round(Math.min(retryAfterMs ?? backOff, MAX_DELAY_MS));
  emit(session, turn.row.id, { type: 'model.retrying', attempt, delay_ms: ms, error });
  beginActivity(session, turn, { type: 'backing_off' }, { type: 'timer', ms, report: { type: 'backed_off' } });
}
