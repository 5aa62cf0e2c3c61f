import type { ErrorCode } from '../protocol/errors.ts';
import type { Problem } from '../protocol/problem.ts';
import { messageOf } from '../protocol/text.ts';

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

export const hasCode = (error: unknown, ...codes: Code[]): boolean =>
  error instanceof MidturnError && codes.includes(error.code);

/** Whether the same request might soon succeed. An owner's limit lasts until somebody acts, so they are told at once. */
export const isTransient = (error: unknown): error is MidturnError =>
  error instanceof MidturnError &&
  error.code !== 'owner_limit' &&
  (error.code === 'unreachable' || error.status === 408 || error.status === 429 || error.status >= 500);

/** The fields that a person knows by another name than the API's. */
const FIELD_NAMES: Record<string, string> = { q: 'search', workdir: 'folder', content: 'message', text: 'message' };

/** The validator's phrases, in a person's words. The first that matches is used, and `$1` is its number. */
const PHRASES: [RegExp, string][] = [
  [/^Too big: expected string .*?(\d+).*/, 'use at most $1 characters'],
  [/^Too big: expected array .*?(\d+).*/, 'give at most $1'],
  [/^Too big: .*/, 'that number is too large'],
  [/^Too small: expected (string|array) .*/, 'it is empty or too short'],
  [/^Too small: .*/, 'that number is too small'],
  [/^Invalid (input|option|string)\b.*/, 'that is not a value that it can have'],
];

function describeFault(fault: string): string {
  const [, field, detail] = /^([a-z_]+)(?:\.\w+)*: (.*?)\.?$/s.exec(fault) ?? [];
  if (!field || !detail) return fault;
  const phrase = PHRASES.find(([pattern]) => pattern.test(detail));
  return `Check the ${FIELD_NAMES[field] ?? field.replaceAll('_', ' ')}: ${phrase ? detail.replace(...phrase) : detail}.`;
}

/** An error in words for someone who has filled in a form, and has not read the API's reference. */
export function describeError(error: unknown): string {
  if (!(error instanceof MidturnError && error.code === 'invalid_request')) return messageOf(error);
  const faults = error.message.split(/; (?=[a-z_][\w.]*: )/);
  return [...new Set(faults.map(describeFault))].join(' ');
}
