import { parseRetryAfter } from '../protocol/retry-after.ts';
import { messageOf } from '../protocol/text.ts';
import { type Fault, transient } from './provider.ts';
import { blamesRequest, isSpendLimit, refusesToolCount, rejectionOf, waitIn } from './wording.ts';

/** Wraps a fault so that it can be thrown through an SDK, from a transport or a stream's reader. */
export class FaultError extends Error {
  readonly fault: Fault;

  constructor(fault: Fault) {
    super(fault.error.message);
    this.fault = fault;
  }
}

/** What an SDK's error says. One from inside a stream has no status, and a failed connection has only a message. */
export interface ApiFailure {
  message: unknown;
  status?: number | undefined;
  type?: string | null | undefined;
  code?: string | null | undefined;
  headers?: Headers | undefined;
  /** The whole error, of which a field may name a wait. */
  body?: unknown;
}

/** The statuses of the error types that can arrive inside a stream, where there is no status. Others count as 500. */
const STATUS_OF_TYPE: Record<string, number> = {
  invalid_request_error: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
};

const REQUEST_ID_HEADERS = ['request-id', 'x-request-id', 'x-amzn-requestid', 'x-litellm-call-id'];

export const shortened = (text: unknown, length: number): string => String(text).slice(0, length).toWellFormed();

/** Classifies what was thrown, keeping the provider's own words. */
export function faultOf(thrown: unknown, failure: ApiFailure | undefined): Fault {
  if (thrown instanceof FaultError) return thrown.fault;
  // A frame that does not parse is quoted in its error, and may contain text that must not be stored.
  if (thrown instanceof SyntaxError) return transient('invalid_stream', 'The model sent an event that is not JSON.');
  if (!failure) return { kind: 'fatal', error: { code: 'client_error', message: messageOf(thrown) } };
  const { status, type, headers } = failure;
  const message = shortened(failure.message, 2000);
  const code = shortened(failure.code ?? type ?? (status ? `http_${status}` : 'connection_error'), 200);
  const kind = kindOf(failure, `${code} ${message}`);
  return { kind, error: { code, message }, retryAfterMs: retryAfterMs(failure), requestId: requestIdIn(headers) };
}

/** A fault's words are stored with their turn. A very short key, such as a local server's dummy, may be a mere word. */
export function withoutSecrets(fault: Fault, secrets: string[]): Fault {
  const hide = (text: string, secret: string) => (secret.length < 8 ? text : text.replaceAll(secret, '[…]'));
  return { ...fault, error: { ...fault.error, message: secrets.reduce(hide, fault.error.message) } };
}

function kindOf({ status: given, type, code, headers }: ApiFailure, words: string): Fault['kind'] {
  const status = given ?? STATUS_OF_TYPE[type ?? ''] ?? (blamesRequest(code ?? '') ? 400 : 500);
  if (isSpendLimit(words) || refusesToolCount(words)) return 'fatal';
  const mayPass = (status >= 500 && status !== 501) || [408, 409, 429].includes(status);
  return rejectionOf(status, words) ?? (mayPass && headers?.get('x-should-retry') !== 'false' ? 'transient' : 'fatal');
}

function retryAfterMs({ headers, message, body }: ApiFailure): number | undefined {
  const ms = Number.parseFloat(headers?.get('retry-after-ms') ?? '');
  if (ms >= 0) return ms;
  return parseRetryAfter(headers?.get('retry-after')) ?? waitIn(shortened(JSON.stringify([message, body]), 10_000));
}

export const requestIdIn = (headers: Headers | undefined): string | undefined =>
  REQUEST_ID_HEADERS.flatMap((name) => headers?.get(name) ?? [])[0]?.slice(0, 200);
