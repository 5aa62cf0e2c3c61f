import { APIConnectionError, APIError } from 'openai';
import { isObject } from '../../protocol/text.ts';
import type { ApiFailure } from '../faults.ts';

export function failureOf(thrown: unknown): ApiFailure | undefined {
  if (thrown instanceof APIError && !(thrown instanceof APIConnectionError)) return serverFailure(thrown);
  if (!(thrown instanceof Error)) return undefined;
  const { message, code } = rootCause(thrown);
  // Once a stream has begun, the SDK passes on Node's errors as they are. One for several addresses has no message.
  return thrown instanceof APIConnectionError || code ? { message: `Connection error: ${message || code}` } : undefined;
}

const rootCause = (error: Error): NodeJS.ErrnoException =>
  error.cause instanceof Error ? rootCause(error.cause) : error;

/** Servers agree on no field's type. */
function serverFailure({ error, status, headers, message: whole }: APIError): ApiFailure {
  const { message, code, type, param, metadata }: Record<string, unknown> = isObject(error) ? error : {};
  // OpenRouter has the words of the server behind it apart from its own.
  const parts = [message || error || whole, isObject(metadata) && metadata.raw].filter(Boolean);
  const words = parts.map((part) => (typeof part === 'string' ? part : JSON.stringify(part))).join(': ');
  return {
    // OpenAI may name the field that it refuses only here.
    message: typeof param === 'string' && !words.includes(param) ? `${words} (${param})` : words,
    // Inside a stream, some give the status as the code.
    status: status ?? (typeof code === 'number' && code >= 400 && code < 600 ? code : undefined),
    code: nameIn(code),
    type: nameIn(type),
    headers,
  };
}

const nameIn = (value: unknown) => (typeof value === 'string' && /\D/.test(value) ? value : undefined);
