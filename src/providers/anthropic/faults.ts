import { APIError } from '@anthropic-ai/sdk';
import { parseRetryAfter } from '../../protocol/retry-after.ts';
import { messageOf } from '../../protocol/text.ts';
import { type Fault, transient } from '../provider.ts';

/** The statuses of the error types that can arrive inside a stream, where there is no status. Others may pass. */
const STATUS_OF_TYPE: Record<string, number> = {
  invalid_request_error: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
};

/** Sorts what the SDK threw, keeping the provider's own words. */
export function faultOf(thrown: unknown): Fault {
  // A frame that does not parse is quoted in its error, and may contain text that must not be stored.
  if (thrown instanceof SyntaxError) return transient('invalid_stream', 'The model sent an event that is not JSON.');
  if (!(thrown instanceof APIError))
    return { kind: 'fatal', error: { code: 'client_error', message: messageOf(thrown) } };
  const message = String(thrown.apiMessage ?? thrown.message)
    .slice(0, 2000)
    .toWellFormed();
  const code = thrown.errorCode ?? thrown.type ?? (thrown.status ? `http_${thrown.status}` : 'connection_error');
  return { kind: kindOf(thrown, message), error: { code, message }, retryAfterMs: retryAfterMs(thrown.headers) };
}

function kindOf(error: APIError, message: string): Fault['kind'] {
  const status = error.status ?? STATUS_OF_TYPE[error.type ?? ''] ?? 500;
  if (status === 413 || (status === 400 && /prompt is too long|too much media/i.test(message))) return 'overflow';
  if (status === 400 && /bound to a different conversation|Invalid `signature`/.test(message)) return 'stale_thinking';
  if (error.errorCode === 'enforced_spend_limit_reached' || error.headers?.get('x-should-retry') === 'false')
    return 'fatal';
  return status >= 500 || [408, 409, 429].includes(status) ? 'transient' : 'fatal';
}

function retryAfterMs(headers: Headers | undefined): number | undefined {
  const ms = Number.parseFloat(headers?.get('retry-after-ms') ?? '');
  return ms >= 0 ? ms : parseRetryAfter(headers?.get('retry-after'));
}
