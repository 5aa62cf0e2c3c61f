// How a reply's text becomes a turn's `output_json`.
import { measureJson } from './json.ts';
import { messageOf } from './text.ts';
import type { Turn } from './turns.ts';

export const MAX_SCHEMA_BYTES = 64 * 1024;

/** More than any model writes in one reply. It is parsed on the event loop. */
const MAX_LENGTH = 2 ** 20;
const MAX_DEPTH = 64;

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

function withoutFence(text: string): string {
  const fence = /^(`{3,}|~{3,})(?:json\w*|[\w-]*(?=\r?\n))?/i.exec(text);
  return fence?.[1] && text.endsWith(fence[1]) ? text.slice(fence[0].length, -fence[1].length) : text;
}

/** Whether parsing would turn a number into another, as it does with a long id. */
const isAltered = (token: string): boolean =>
  !token.startsWith('"') &&
  (!Number.isFinite(+token) || (/^-?\d{16,}$/.test(token) && BigInt(+token) !== BigInt(token)));

/** Returns the value of a reply, or says why it has none. */
export function parseOutput(reply: string): { value: unknown; fault?: undefined } | { value: null; fault: string } {
  const refuse = (fault: string) => ({ value: null, fault });
  if (reply.length > MAX_LENGTH) return refuse(`it has more than ${MAX_LENGTH} characters`);
  const text = withoutFence(reply.trim());
  if (measureJson(text).depth > MAX_DEPTH) return refuse(`it is nested more than ${MAX_DEPTH} deep`);
  try {
    const value: unknown = JSON.parse(text);
    const altered = /\d{16}|\de/i.test(text) && text.match(STRING_OR_NUMBER)?.find(isAltered);
    return altered ? refuse(`the number ${altered.slice(0, 40)} is too large to be read exactly`) : { value };
  } catch (error) {
    return refuse(`it is not one JSON value (${messageOf(error)})`);
  }
}

/** A turn with a schema is `answered` only once its reply has been found to fit. */
export const outputJsonOf = ({
  output_schema,
  reason,
  output,
}: Pick<Turn, 'output_schema' | 'reason' | 'output'>): unknown =>
  output_schema && reason === 'answered' ? parseOutput(output ?? '').value : null;
