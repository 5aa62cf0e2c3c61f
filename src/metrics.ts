import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { type Event, PluginFailure } from './protocol/events.ts';
import { Intent, type Steer } from './protocol/steers.ts';
import { Outcome } from './protocol/tools.ts';
import { ENDINGS, type Turn } from './protocol/turns.ts';
import { NO_USAGE } from './protocol/usage.ts';

type Labels = Record<string, string>;

const SETTLED = ['delivered', 'promoted', 'dropped', 'retracted'];

const kindOf = (field: string) => field.replace('_tokens', '');

const SERIES = {
  steers: SETTLED.flatMap((status) => Intent.options.map((intent) => ({ status, intent }))),
  turns: Object.entries(ENDINGS).flatMap(([status, reasons]) => reasons.map((reason) => ({ status, reason }))),
  tokens: Object.keys(NO_USAGE).map((field) => ({ kind: kindOf(field) })),
  calls: Outcome.options.map((outcome) => ({ outcome })),
  attempts: ['delivered', 'failed'].map((outcome) => ({ outcome })),
  dropped: ['backlog_full', 'gone', 'expired'].map((reason) => ({ reason })),
};

/**
 * What the server counts. Every label comes from a fixed set: none is an id, or a user's or a model's text. Every
 * series starts at 0, since an alert on its increase would miss a first value of 1.
 */
export class Metrics {
  readonly #registry = new Registry();
  readonly #steers = this.#counter('steers_total', 'Steers settled', SERIES.steers);
  readonly #turns = this.#counter('turns_total', 'Turns ended', SERIES.turns);
  readonly #tokens = this.#counter('tokens_total', 'Tokens used by turns that have ended', SERIES.tokens);
  readonly #calls = this.#counter('tool_calls_total', 'Tool calls finished', SERIES.calls);
  readonly #retries = this.#counter('model_retries_total', 'Model calls that failed and were tried again');
  readonly hookFailures = this.#counter('plugin_failures_total', 'Failed hook calls', [], ['plugin', 'hook', 'reason']);
  readonly commitFailures = this.#counter('commit_failures_total', 'Commits that failed, as on a full disk');
  readonly webhookAttempts = this.#counter('webhook_attempts_total', 'Attempts at webhooks', SERIES.attempts);
  readonly webhooksDropped = this.#counter('webhooks_dropped_total', 'Webhooks given up on', SERIES.dropped);

  readonly #delivery = new Histogram({
    name: 'midturn_steer_delivery_seconds',
    help: "Time from a steer's acceptance to its delivery",
    labelNames: ['intent'],
    buckets: [0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 900],
    registers: [this.#registry],
  });

  openStreams = 0;

  constructor() {
    for (const intent of Intent.options) this.#delivery.zero({ intent });
  }

  addPlugin(plugin: string, hooks: string[]): void {
    for (const hook of hooks)
      for (const reason of PluginFailure.options) this.hookFailures.inc({ plugin, hook, reason }, 0);
  }

  text(): Promise<string> {
    return this.#registry.metrics();
  }

  gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ name, help, registers: [this.#registry], collect: () => gauge.set(read()) });
  }

  observe(event: Event): void {
    if ('steer' in event && event.type !== 'steer.forgotten') this.#observeSteer(event.steer);
    else if (event.type === 'turn.ended') this.#observeTurn(event.turn);
    else if (event.type === 'tool.finished') this.#calls.inc({ outcome: event.outcome });
    else if (event.type === 'model.retrying') this.#retries.inc();
  }

  #observeSteer({ status, intent, created_at, settled_at }: Steer): void {
    if (!settled_at) return;
    this.#steers.inc({ status, intent });
    if (status === 'delivered')
      this.#delivery.observe({ intent }, (Date.parse(settled_at) - Date.parse(created_at)) / 1000);
  }

  #observeTurn({ status, reason, usage }: Turn): void {
    this.#turns.inc({ status, reason: reason ?? '' });
    for (const [field, count] of Object.entries(usage)) this.#tokens.inc({ kind: kindOf(field) }, Math.max(0, count));
  }

  #counter(name: string, help: string, series: Labels[] = [], labelNames = Object.keys(series[0] ?? {})): Counter {
    const counter = new Counter({ name: `midturn_${name}`, help, labelNames, registers: [this.#registry] });
    for (const labels of series) counter.inc(labels, 0);
    return counter;
  }
}
