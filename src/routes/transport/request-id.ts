import { randomUUID } from 'node:crypto';
import type { HonoRequest } from 'hono';

/** The id is copied into a header and into logs, so it has no space, quote or control character. */
const HARMLESS = /^[\w.:=+/@-]{1,128}$/;

/** W3C Trace Context: ids of all zeros and version ff are invalid, and only versions after 00 may add fields. */
const TRACEPARENT = /^(?!ff|00.{54})[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})[\da-f]{16}-[\da-f]{2}(?:-|$)/;

/** An id that cannot be used is passed over and not refused, since a proxy may have added it. */
export function requestIdOf(request: HonoRequest): string {
  const given = request.header('x-request-id');
  if (given && HARMLESS.test(given)) return given;
  return TRACEPARENT.exec(request.header('traceparent') ?? '')?.[1] ?? randomUUID();
}
