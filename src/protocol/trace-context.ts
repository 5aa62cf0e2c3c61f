/** W3C Trace Context: ids of all zeros and version ff are invalid, and only versions after 00 may add fields. */
const TRACEPARENT = /^(?!ff|00.{54})[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(?:-|$)/;

/** What identifies a span, in a form that can be stored and sent to another node. */
export interface SpanRef {
  traceId: string;
  spanId: string;
  traceFlags: number;
  tracestate?: string | undefined;
}

export function parseTraceparent(header: string | undefined): SpanRef | undefined {
  const [, traceId, spanId, flags] = TRACEPARENT.exec(header ?? '') ?? [];
  return traceId && spanId && flags ? { traceId, spanId, traceFlags: Number.parseInt(flags, 16) } : undefined;
}
