import { hash, randomUUID, timingSafeEqual } from 'node:crypto';

/** The time comes first, so that new rows are inserted together at the end of their index. */
export const newId = (
  prefix: 'ses' | 'job' | 'turn' | 'msg' | 'steer' | 'rewind' | 'tok' | 'prev' | 'hook' | 'node',
): string => `${prefix}_${Date.now().toString(36)}${randomUUID().slice(-12)}`;

/** A child's id is its root's with a number, so that finding the root never takes a read. No other id has a dot. */
export const childId = (rootId: string, position: number): string => `${rootId}.${position}`;

export const isChildId = (id: string): boolean => id.includes('.');

export const rootIdOf = (id: string): string => (isChildId(id) ? id.slice(0, id.indexOf('.')) : id);

/** Sorts children as they were made. */
export const inOrderMade = (a: string, b: string): number => a.length - b.length || (a < b ? -1 : 1);

export const digest = (text: string): string => hash('sha256', text, 'base64url');

/** Compares two digests in constant time. */
export const isSameDigest = (a: string, b: string): boolean => timingSafeEqual(Buffer.from(a), Buffer.from(b));

/** Whose share a session takes of what all sessions share: its owner's, or else its own family's. */
export const tenantOf = (owner: string | null, sessionId: string): string =>
  owner === null ? rootIdOf(sessionId) : `owner ${owner}`;
