import { isUtf8 } from 'node:buffer';
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { Refusal } from '../../protocol/errors.ts';

export const invalid = (detail: string): Refusal => new Refusal('invalid_request', detail);

/** Validation makes a record of each bad value, and millions of those would exhaust the heap. */
export const MAX_VALUES = 50_000;

export function refuseIfTooManyValues(values: number): void {
  if (values > MAX_VALUES) throw new Refusal('too_large', `The body has more than ${MAX_VALUES} values. Send fewer.`);
}

export const plainLines = (text: string): string => text.replace(/\r\n?/g, '\n');

/** UTF-8, or UTF-16 that says so with a byte-order mark. Any other encoding would be a guess, and is refused. */
export function decode(bytes: Buffer): string {
  const text = legacyHookDecode(bytes);
  const advice = 'Send UTF-8; in PowerShell, add -ContentType "application/json; charset=utf-8".';
  const isValid = getBOMEncoding(bytes)?.startsWith('utf-16') ? bytes.length % 2 === 0 : isUtf8(bytes);
  if (!isValid) throw invalid(`The body is not UTF-8 text. ${advice}`);
  if (text.includes('\0')) throw invalid(`The body holds a NUL, as binary data, UTF-16 and UTF-32 do. ${advice}`);
  return text;
}
