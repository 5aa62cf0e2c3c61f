// Spans as a collector gets them from `midturn serve`, and a caller to put them under.
import { randomBytes } from 'node:crypto';
import { Receiver } from '../support/receiver.ts';

export function newCaller(flags = '01') {
  const [traceId, spanId] = [16, 8].map((bytes) => randomBytes(bytes).toString('hex'));
  return { traceId, spanId, headers: { traceparent: `00-${traceId}-${spanId}-${flags}` } };
}

export async function startCollector() {
  const receiver = await Receiver.start();
  const variables = { OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' };
  const resources = () => receiver.posts.flatMap(({ body }) => JSON.parse(body).resourceSpans);
  const spans = () => resources().flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans));
  return { receiver, variables, resources, spans };
}
