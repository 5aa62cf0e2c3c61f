import { APIError } from '@anthropic-ai/sdk';
import { parseRetryAfter } from '../../protocol/retry-after.ts';
import { messageOf } from '../../protocol/text.ts';
import { type Fault, transient } from '../provider.ts';
import { isSpendLimit, rejectionOf } from '../wording.ts';

/** The statuses of the error types that can arrive inside a stream, where there is no status. Others may pass. */
const STATUS_OF_TYPE: Record<string, number> = {
  invalid_request_error: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
};

const REQUEST_ID_HEADERS = ['request-id', 'x-request-id', 'x-amzn-requestid', 'x-litellm-call-id'];

const shortened = (text: unknown, length: number) => String(text).slice(0, length).toWellFormed();

/** Sorts what the SDK threw, keeping the provider's own words. */
export function faultOf(thrown: unknown): Fault {
  // A frame that does not parse is quoted in its error, and may contain text that must not be stored.
  if (thrown instanceof SyntaxError) return transient('invalid_stream', 'The model sent an event that is not JSON.');
  if (!(thrown instanceof APIError))
    return { kind: 'fatal', error: { code: 'client_error', message: messageOf(thrown) } };
  const message = shortened(thrown.apiMessage ?? thrown.message, 2000);
  const fallback = thrown.status ? `http_${thrown.status}` : 'connection_error';
  const code = shortened(thrown.errorCode ?? thrown.type ?? fallback, 200);
  const kind = kindOf(thrown, `${code} ${message}`);
  return { kind, error: { code, message }, retryAfterMs: retryAfterMs(thrown.headers) };
}

function kindOf(error: APIError, words: string): Fault['kind'] {
  const status = error.status ?? STATUS_OF_TYPE[error.type ?? ''] ?? 500;
  if (isSpendLimit(words)) return 'fatal';
  const mayPass = status >= 500 || [408, 409, 429].includes(status);
  return (
    rejectionOf(status, words) ?? (mayPass && error.headers?.get('x-should-retry') !== 'false' ? 'transient' : 'fatal')
  );
}

function retryAfterMs(headers: Headers | undefined): number | undefined {
  const ms = Number.parseFloat(headers?.get('retry-after-ms') ?? '');
  return ms >= 0 ? ms : parseRetryAfter(headers?.get('retry-after'));
}

export const requestIdIn = (headers: Headers | undefined): string | undefined =>
  REQUEST_ID_HEADERS.flatMap((name) => headers?.get(name) ?? [])[0]?.slice(0, 200);
