import { type Span, SpanKind, type Tracer } from '@opentelemetry/api';
import type { Effect } from '../effects/effect.ts';
import { NO_USAGE, type Usage } from '../protocol/usage.ts';
import { type ModelEvent, withCounts } from '../providers/provider.ts';
import { asCode, markFailed, ofModel, ofUsage, operation } from './attributes.ts';
import { refOf, under } from './span-refs.ts';

/** The span of one attempt at a reply or a summary. */
export class ModelSpan {
  readonly span: Span;
  #usage: Usage = NO_USAGE;
  #outcome: 'cut' | 'ok' | 'error' = 'cut';

  constructor(tracer: Tracer, turn: Span, { request, ids }: Effect & { type: 'ask_model' }) {
    const attributes = { ...operation('chat', ids.session_id), ...ofModel(request) };
    const options = { kind: SpanKind.CLIENT, attributes, startTime: new Date() };
    this.span = tracer.startSpan(`chat ${request.model}`, options, under(refOf(turn)));
  }

  take(event: ModelEvent): void {
    if (!this.span.isRecording()) return;
    if ('usage' in event) this.#usage = withCounts(this.#usage, event.usage);
    if (event.type === 'stop' && event.reason)
      this.span.setAttribute('gen_ai.response.finish_reasons', [asCode(event.reason)]);
    if (event.type === 'end') this.#outcome = 'ok';
    if (event.type !== 'fault') return;
    this.#outcome = 'error';
    markFailed(this.span, event.fault.error.code);
  }

  /** A second call does nothing. */
  readonly end = (): void => {
    if (!this.span.isRecording()) return;
    this.span.setAttributes({ ...ofUsage(this.#usage), 'midturn.outcome': this.#outcome }).end(new Date());
  };
}
