// What the server and the dashboard both check in an image.
import type { ImageBlock } from './content.ts';

export type MediaType = ImageBlock['source']['media_type'];

/** The model API's limit, in pixels. */
export const MAX_SIDE = 8000;

/** How many of a file's first bytes tell its format. */
export const SIGNATURE_BYTES = 12;

/** No other format reaches a decoder. The patterns read the first bytes as hex. */
const SIGNATURES: [MediaType, RegExp][] = [
  ['image/jpeg', /^ffd8ff/],
  ['image/png', /^89504e470d0a1a0a/],
  ['image/gif', /^474946383[79]61/],
  ['image/webp', /^52494646.{8}57454250/],
];

export function imageTypeOf(bytes: Uint8Array): MediaType | undefined {
  const head = Array.from(bytes.subarray(0, SIGNATURE_BYTES), (byte) => byte.toString(16).padStart(2, '0')).join('');
  return SIGNATURES.find(([, signature]) => signature.test(head))?.[0];
}
