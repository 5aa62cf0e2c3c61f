import { hash, randomUUID, timingSafeEqual } from 'node:crypto';

/** The time comes first, so that new rows are inserted together at the end of their index. */
export const newId = (prefix: 'ses' | 'job' | 'turn' | 'msg' | 'steer' | 'rewind' | 'tok' | 'node'): string =>
  `${prefix}_${Date.now().toString(36)}${randomUUID().slice(-12)}`;

export const digest = (text: string): string => hash('sha256', text, 'base64url');

/** Compares two digests in constant time. */
export const isSameDigest = (a: string, b: string): boolean => timingSafeEqual(Buffer.from(a), Buffer.from(b));
