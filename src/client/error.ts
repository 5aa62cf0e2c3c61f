import type { ErrorCode } from '../protocol/errors.ts';
import type { Problem } from '../protocol/problem.ts';

/** The server's own codes, and two for when it was not the server that answered. */
type Code = ErrorCode | 'unreachable' | 'unexpected_response';

interface Details {
  status?: number;
  problem?: Problem;
  retryAfterMs?: number;
  requestId?: string;
  cause?: unknown;
}

/** A request that was refused, or that got no usable answer. Branch on `code`; show `message`. */
export class MidturnError extends Error {
  override readonly name = 'MidturnError';
  readonly code: Code;
  /** The HTTP status, or 0 if there was none. */
  readonly status: number;
  /** The server's whole answer, with extras such as `active_turn_id`. */
  readonly problem: Problem | undefined;
  readonly retryAfterMs: number | undefined;
  /** The answer's `X-Request-Id`, which the server's log has as `request_id`. */
  readonly requestId: string | undefined;

  constructor(code: Code, message: string, { status = 0, problem, retryAfterMs, requestId, cause }: Details = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.status = status;
    this.problem = problem;
    this.retryAfterMs = retryAfterMs;
    this.requestId = requestId;
  }
}

/** Whether the same request might soon succeed. An owner's limit lasts until somebody acts, so they are told at once. */
export const isTransient = (error: unknown): error is MidturnError =>
  error instanceof MidturnError &&
  error.code !== 'owner_limit' &&
  (error.code === 'unreachable' || error.status === 408 || error.status === 429 || error.status >= 500);
