import { digest } from '../../ids.ts';
import { isObject } from '../../protocol/text.ts';
import type { RequestKey } from '../../sessions/service.ts';
import { inSeconds } from '../../time.ts';

const KEPT_SECONDS = 24 * 3600;

/** The same fields in another order are the same body. */
const canonical = (body: unknown): string =>
  JSON.stringify(body ?? {}, (_, value) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value,
  );

/** What is stored for an `Idempotency-Key`: only digests. Each owner has keys of its own. */
export const requestKey = (owner: string | null, path: string, key: string, body: unknown): RequestKey => ({
  key: digest(owner === null ? `${path}\n${key}` : JSON.stringify([owner, path, key])),
  // Salted with the key, which is not stored, so that the digest cannot confirm a guess at a steer's words.
  body: digest(`${key}\n${canonical(body)}`),
  expires_at: inSeconds(KEPT_SECONDS),
});
