// Every one of the server's processes loads this file, so it loads no schema.
import type * as z from 'zod';
import type { Steer } from './steers.ts';
import type { Outcome } from './tools.ts';

export const STATUS_OF = {
  invalid_request: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  budget_exhausted: 409,
  child_session: 409,
  file_conflict: 409,
  idempotency_conflict: 409,
  job_not_running: 409,
  no_active_turn: 409,
  no_checkpoint: 409,
  preview_unavailable: 409,
  sandbox_required: 409,
  session_busy: 409,
  steer_not_pending: 409,
  tool_call_not_waiting: 409,
  turn_mismatch: 409,
  turn_not_queued: 409,
  turn_not_steerable: 409,
  too_large: 413,
  range_not_satisfiable: 416,
  owner_limit: 429,
  too_many_pending: 429,
  too_many_streams: 429,
  internal_error: 500,
  unavailable: 503,
} as const;
export type ErrorCode = keyof typeof STATUS_OF;

export const hasRetryAfter = (status: number): boolean => status === 429 || status === 503;

type Extras = { active_turn_id?: string; steer?: Steer; outcome?: Outcome };

/** A request that Midturn will not carry out. Thrown anywhere, it becomes a problem response in one place. */
export class Refusal extends Error {
  readonly code: ErrorCode;
  readonly extras: Extras;

  constructor(code: ErrorCode, detail: string, extras: Extras = {}) {
    super(detail);
    this.code = code;
    this.extras = extras;
  }
}

export const invalid = (detail: string): Refusal => new Refusal('invalid_request', detail);

export const onlyForRoot = (what: string, rootId: string): Refusal =>
  new Refusal('child_session', `A child session cannot ${what}. Use its root, ${rootId}.`);

export const hasCode = (error: unknown, code: ErrorCode): boolean => error instanceof Refusal && error.code === code;

export const isUnavailable = (error: unknown): boolean => hasCode(error, 'unavailable');

export const missing = (what: string, id: string): Refusal =>
  new Refusal('not_found', `There is no ${what} ${JSON.stringify(id.slice(0, 200))}. Check the id.`);

export function notFound(what: string, id: string): never {
  throw missing(what, id);
}

/** A failed validation in one line, each fault after the path of its field. */
export function describeIssues(error: z.ZodError): string {
  const lines = error.issues.slice(0, 5).map(({ path, message }) => {
    return (path.length ? `${path.join('.')}: ${message}` : message).slice(0, 300);
  });
  return lines.join('; ');
}
