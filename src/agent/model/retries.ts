import type { Size } from '../../content/size.ts';
import { type Fault, isRejection } from '../../providers/provider.ts';
import type { ReplyReader } from '../../providers/reply/reader.ts';
import { namesImages } from '../../providers/wording.ts';
import { beginActivity, emitRetry, endActivity } from '../outputs.ts';
import type { Attempts, SessionState, TurnState } from '../state.ts';
import { fallBack, isRepeated, type RejectionCause } from './fallbacks.ts';

/** Every fault that may pass gets this many attempts. That is all if the model keeps breaking off, since each is paid for. */
const LEAST_ATTEMPTS = 5;
/** With the default first back-off, this many take about two minutes, in which a model can load or a server restart. */
const MAX_ATTEMPTS = 12;
const MAX_BACK_OFF_FACTOR = 80;
/** Attempts that are slow, or are told to wait long, end after this time. */
const RETRY_PERIOD_MS = 120_000;
const MAX_DELAY_MS = 60_000;
const NOT_SUMMARISED = 'The history could not be summarised, and is unchanged: ';
const TOO_LARGE = 'Compaction cannot make this request fit. Shorten the prompt, or forget persisted steers: ';

/** Readies a turn to ask again, or fails it. `size` is that of the request, unless it asked for a summary. */
export function handleFault(
  session: SessionState,
  turn: TurnState,
  fault: Fault,
  reader: ReplyReader,
  size?: Size,
): void {
  const { attempts } = turn;
  const { kind, error, retryAfterMs } = fault;
  const cause = causeOf(session, turn, fault, size);
  if (cause && fallBack(session, turn, cause, size)) {
    if (attempts.trial) emitRetry(session, turn, error);
  } else if (kind === 'transient' && countFailure(attempts, reader)) {
    const ms = delayAfter(attempts.failed, session.server.settings.retryBaseMs, retryAfterMs);
    emitRetry(session, turn, error, ms);
    beginActivity(session, turn, { type: 'backing_off' }, { type: 'timer', ms, report: { type: 'backed_off' } });
  } else {
    const preface = !size ? NOT_SUMMARISED : kind === 'overflow' ? TOO_LARGE : '';
    turn.error = { ...error, message: preface + error.message };
  }
}

/** Returns false when no attempt is left. */
function countFailure(attempts: Attempts, reader: ReplyReader): boolean {
  attempts.since ??= performance.now();
  attempts.failed++;
  if (reader.complete || reader.bytes > 0) attempts.broken++;
  const isTimeUp = attempts.failed >= LEAST_ATTEMPTS && performance.now() - attempts.since >= RETRY_PERIOD_MS;
  return !isTimeUp && attempts.failed < MAX_ATTEMPTS && attempts.broken < LEAST_ATTEMPTS;
}

/** A short wait that the provider names is obeyed only at first, or it would use up the attempts in a moment. */
function delayAfter(failures: number, baseMs: number, namedMs: number | undefined): number {
  const backOff = baseMs * Math.min(2 ** (failures - 1), MAX_BACK_OFF_FACTOR) * (0.75 + Math.random() / 2);
  const ms = failures < LEAST_ATTEMPTS ? (namedMs ?? backOff) : Math.max(namedMs ?? 0, backOff);
  return Math.round(Math.min(ms, MAX_DELAY_MS));
}

/** A person who steers is not kept waiting. The early attempt does not count, so that steers cannot fail the turn. */
export function endBackOff(session: SessionState, turn: TurnState): void {
  if (turn.activity?.type !== 'backing_off') return;
  turn.attempts.failed--;
  endActivity(session, turn);
}

function causeOf(
  session: SessionState,
  { attempts }: TurnState,
  fault: Fault,
  size?: Size,
): RejectionCause | undefined {
  // A server's own error about an image looks like one that may pass, until it has not.
  const persists = fault.kind === 'transient' && attempts.failed + 1 >= LEAST_ATTEMPTS;
  if (persists && size?.images && namesImages(fault.error.message)) return 'bad_image';
  if (!isRejection(fault)) return undefined;
  const { kind } = fault;
  if (!size && attempts.summarise?.isTrial) return attempts.cause;
  const isForImages = kind === 'bad_image' || kind === 'text_only';
  if (size && kind !== 'unexplained' && (size.images > 0 || !isForImages)) return kind;
  const cause = size ? 'unexplained' : 'summary_rejected';
  return attempts.cause === cause || isRepeated(session, fault) ? cause : undefined;
}
