import {
  type Context,
  context,
  createTraceState,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  trace,
} from '@opentelemetry/api';
import { parseTraceparent, type SpanRef } from '../protocol/trace-context.ts';

export function refOf(span: Span): SpanRef {
  const { traceId, spanId, traceFlags, traceState } = span.spanContext();
  return { traceId, spanId, traceFlags, tracestate: traceState?.serialize() };
}

export const spanContextOf = ({ tracestate, ...ids }: SpanRef): SpanContext => ({
  ...ids,
  isRemote: true,
  traceState: tracestate ? createTraceState(tracestate) : undefined,
});

/** The context in which to start a child of a span, or with none a new trace. */
export const under = (parent: SpanRef | undefined): Context =>
  parent ? trace.setSpanContext(ROOT_CONTEXT, spanContextOf(parent)) : ROOT_CONTEXT;

/** The span that sent a request. A host that traces its HTTP server has a nearer one, in the same trace. */
export function callerOf(request: { header(name: string): string | undefined }): SpanRef | undefined {
  const sent = parseTraceparent(request.header('traceparent'));
  const active = trace.getSpan(context.active());
  const own = active && isSpanContextValid(active.spanContext()) ? refOf(active) : undefined;
  if (!sent || own?.traceId === sent.traceId) return own;
  return { ...sent, tracestate: createTraceState(request.header('tracestate')).serialize() };
}

/**
 * Makes a new span stand for one that an earlier process started and never exported, so that the children which that
 * process did export have their parent. The API cannot start a span with given ids, but the SDK exports those in its context.
 */
export function takeIds(span: Span, { traceId, spanId }: SpanRef): void {
  if (span.isRecording()) Object.assign(span.spanContext(), { traceId, spanId });
}
