import Anthropic, { APIError, type ClientOptions } from '@anthropic-ai/sdk';
import {
  type Emit,
  type Fault,
  isRejection,
  type ModelLimits,
  type ModelRequest,
  type Provider,
  transient,
} from '../provider.ts';
import { proxiedFetch } from '../proxy.ts';
import { type Body, bodyOf, type Lesson, lessonOf, quotes } from './body.ts';
import { eventOf } from './events.ts';
import { faultOf, requestIdIn } from './faults.ts';
import { type GivenLimits, Models } from './models.ts';
import { httpTransport } from './transport.ts';

export type AnthropicOptions = Pick<
  ClientOptions,
  'apiKey' | 'authToken' | 'baseURL' | 'fetch' | 'defaultHeaders' | 'middleware'
>;

/** A stream is read past its reply's end, so that its connection can be used again, but only for this long. */
const LINGER_MS = 1000;

/** The Messages API, through the official SDK's raw stream. */
export class AnthropicProvider implements Provider {
  readonly #client: Anthropic;
  readonly #models: Models;

  constructor(options: AnthropicOptions, settings: GivenLimits & { modelTimeoutMs: number }) {
    const timeout = settings.modelTimeoutMs;
    // Retries are ours, so that viewers see them and new steers join them. The SDK's log would contain whole requests.
    const ours = { maxRetries: 0, timeout, streamIdleTimeout: timeout, logLevel: 'off' } as const;
    const fetch = options.fetch ?? proxiedFetch();
    // Middleware expects a standard Response. The transport watches for silence by itself.
    const transport =
      fetch || options.middleware ? { fetch } : { fetch: httpTransport(timeout), streamIdleTimeout: null };
    this.#client = new Anthropic({ ...options, ...ours, ...transport });
    this.#models = new Models(this.#client, settings);
  }

  /** The credentials in use, which tools must not see. */
  get secrets(): string[] {
    return [this.#client.apiKey, this.#client.authToken].flatMap((secret) => secret ?? []);
  }

  limits(model: string): Promise<ModelLimits> {
    return this.#models.get(model);
  }

  /** What is learned holds for every session, so it must have been shown to work, or be in the provider's own words. */
  async stream(request: ModelRequest, signal: AbortSignal, emit: Emit): Promise<void> {
    const model = await this.#models.get(request.model);
    const learned: Lesson['facts'] = {};
    for (let maxTokens = model.output; ; ) {
      const assumed = { ...model, ...learned };
      const body = bodyOf(request, assumed, maxTokens);
      const { fault, hasBegun } = await this.#send(body, signal, emit);
      if (!fault) return void Object.assign(model, learned);
      if (signal.aborted) return;
      const lesson = isRejection(fault) ? lessonOf(assumed, body, fault) : undefined;
      if (!lesson?.maxTokens || hasBegun) {
        if (lesson && !lesson.maxTokens && !quotes(fault.error.message, body)) Object.assign(model, lesson.facts);
        return void (await emit({ type: 'fault', fault }));
      }
      Object.assign(learned, lesson.facts);
      maxTokens = lesson.maxTokens;
    }
  }

  async #send(body: Body, signal: AbortSignal, emit: Emit): Promise<{ fault?: Fault; hasBegun: boolean }> {
    let fault = transient('incomplete_stream', "The model's stream ended before the reply did.");
    let [requestId, hasBegun]: [string | undefined, boolean] = [undefined, false];
    /** Set once the reply is whole. */
    let linger: NodeJS.Timeout | undefined;
    try {
      const { data: stream, response } = await this.#client.messages.create(body, { signal }).withResponse();
      requestId = requestIdIn(response.headers);
      for await (const raw of stream) {
        const event = eventOf(raw, requestId);
        hasBegun = true;
        const wait = event && emit(event);
        if (wait) await wait;
        if (event?.type === 'end') linger ??= setTimeout(() => stream.controller.abort(), LINGER_MS);
      }
    } catch (thrown) {
      fault = faultOf(thrown);
      if (thrown instanceof APIError) requestId ??= requestIdIn(thrown.headers);
    } finally {
      clearTimeout(linger);
    }
    return linger ? { hasBegun } : { fault: { ...fault, requestId }, hasBegun };
  }
}
