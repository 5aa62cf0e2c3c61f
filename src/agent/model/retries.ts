import type { Size } from '../../content/size.ts';
import { type Fault, isRejection } from '../../providers/provider.ts';
import { namesImages } from '../../providers/wording.ts';
import { beginActivity, emitRetry } from '../outputs.ts';
import type { SessionState, TurnState } from '../state.ts';
import { fallBack, isRepeated, type RejectionCause } from './fallbacks.ts';

const MAX_ATTEMPTS = 5;
const MAX_DELAY_MS = 60_000;
const NOT_SUMMARISED = 'The history could not be summarised, and is unchanged: ';
const TOO_LARGE = 'Compaction cannot make this request fit. Shorten the prompt, or forget persisted steers: ';

/** Readies a turn to ask again, or fails it. `size` is that of the request, unless it asked for a summary. */
export function handleFault(session: SessionState, turn: TurnState, fault: Fault, size?: Size): void {
  const { attempts } = turn;
  const { kind, error, retryAfterMs } = fault;
  const cause = causeOf(session, turn, fault, size);
  if (cause && fallBack(session, turn, cause, size)) {
    if (attempts.trial) emitRetry(session, turn, error);
  } else if (kind === 'transient' && ++attempts.failed < MAX_ATTEMPTS) {
    const backOff = session.server.settings.retryBaseMs * 2 ** (attempts.failed - 1) * (0.75 + Math.random() / 2);
    const ms = Math.round(Math.min(retryAfterMs ?? backOff, MAX_DELAY_MS));
    emitRetry(session, turn, error, ms);
    beginActivity(session, turn, { type: 'backing_off' }, { type: 'timer', ms, report: { type: 'backed_off' } });
  } else {
    const preface = !size ? NOT_SUMMARISED : kind === 'overflow' ? TOO_LARGE : '';
    turn.error = { ...error, message: preface + error.message };
  }
}

function causeOf(
  session: SessionState,
  { attempts }: TurnState,
  fault: Fault,
  size?: Size,
): RejectionCause | undefined {
  // A server's own error about an image looks like one that may pass, until it has not.
  const isLastAttempt = fault.kind === 'transient' && attempts.failed + 1 >= MAX_ATTEMPTS;
  if (isLastAttempt && size?.images && namesImages(fault.error.message)) return 'bad_image';
  if (!isRejection(fault)) return undefined;
  const { kind } = fault;
  if (!size && attempts.summarise?.isTrial) return attempts.cause;
  const isForImages = kind === 'bad_image' || kind === 'text_only';
  if (size && kind !== 'unexplained' && (size.images > 0 || !isForImages)) return kind;
  const cause = size ? 'unexplained' : 'summary_rejected';
  return attempts.cause === cause || isRepeated(session, fault) ? cause : undefined;
}
