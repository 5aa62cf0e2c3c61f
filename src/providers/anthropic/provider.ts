import Anthropic, { type ClientOptions } from '@anthropic-ai/sdk';
import { type Emit, type ModelLimits, type ModelRequest, type Provider, transient } from '../provider.ts';
import { eventOf } from './events.ts';
import { faultOf } from './faults.ts';
import { httpTransport } from './transport.ts';

export type AnthropicOptions = Pick<
  ClientOptions,
  'apiKey' | 'authToken' | 'baseURL' | 'fetch' | 'defaultHeaders' | 'middleware'
>;

interface ModelInfo extends ModelLimits {
  /** The model always thinks, and can be asked to show a summary of it. */
  thinks?: boolean;
}

const LARGE = { window: 1_000_000, output: 128_000 };

const KNOWN_MODELS = new Map<string, ModelInfo>([
  ['claude-opus-5-6', { ...LARGE, thinks: true }],
  ['claude-sonnet-5-6', { ...LARGE, thinks: true }],
  ['claude-fable-5-2', { ...LARGE, thinks: true }],
  ['claude-haiku-5-5', LARGE],
  ['claude-haiku-4-5', { window: 200_000, output: 64_000 }],
]);

/** For a model that neither this release nor the provider can describe. */
const CAUTIOUS: ModelLimits = { window: 200_000, output: 32_000 };

/** A stream is read past its reply's end, so that its connection can be used again, but only for this long. */
const LINGER_MS = 1000;

/** The Messages API, through the official SDK's raw stream. */
export class AnthropicProvider implements Provider {
  readonly #client: Anthropic;
  readonly #retrieved = new Map<string, Promise<ModelInfo>>();

  constructor(options: AnthropicOptions, timeoutMs: number) {
    // Retries are ours, so that viewers see them and new steers join them. The SDK's log would contain whole requests.
    const ours = { maxRetries: 0, timeout: timeoutMs, streamIdleTimeout: timeoutMs, logLevel: 'off' } as const;
    // Middleware expects a standard Response. The transport watches for silence by itself.
    const isCustom = options.fetch ?? options.middleware;
    const transport = isCustom ? {} : { fetch: httpTransport(timeoutMs), streamIdleTimeout: null };
    this.#client = new Anthropic({ ...options, ...ours, ...transport });
  }

  /** The credentials in use, which tools must not see. */
  get secrets(): string[] {
    return [this.#client.apiKey, this.#client.authToken].flatMap((secret) => secret ?? []);
  }

  async limits(model: string): Promise<ModelInfo> {
    const limits = KNOWN_MODELS.get(model) ?? this.#retrieved.get(model);
    if (limits) return limits;
    const asked = this.#client.models.retrieve(model, {}, { timeout: 3000 }).then(
      (info) => ({ window: info.max_input_tokens ?? CAUTIOUS.window, output: info.max_tokens ?? CAUTIOUS.output }),
      () => {
        // A gateway may lack the route for good, or the provider may be down for a minute.
        setTimeout(() => this.#retrieved.delete(model), 600_000).unref();
        return CAUTIOUS;
      },
    );
    this.#retrieved.set(model, asked);
    return asked;
  }

  async stream(request: ModelRequest, signal: AbortSignal, emit: Emit): Promise<void> {
    let fault = transient('incomplete_stream', "The model's stream ended before the reply did.");
    /** Set once the reply is whole. */
    let linger: NodeJS.Timeout | undefined;
    try {
      const stream = await this.#client.messages.create(bodyOf(request, await this.limits(request.model)), { signal });
      for await (const raw of stream) {
        const event = eventOf(raw);
        const wait = event && emit(event);
        if (wait) await wait;
        if (event?.type === 'end') linger ??= setTimeout(() => stream.controller.abort(), LINGER_MS);
      }
    } catch (thrown) {
      fault = faultOf(thrown);
    } finally {
      clearTimeout(linger);
    }
    if (!linger && !signal.aborted) await emit({ type: 'fault', fault });
  }
}

function bodyOf(
  { model, effort, system, messages, tools, forbidTools }: ModelRequest,
  limits: ModelInfo,
): Anthropic.MessageCreateParamsStreaming {
  return {
    model,
    max_tokens: limits.output,
    stream: true,
    ...(limits.thinks && { thinking: { type: 'adaptive', display: 'summarized' } }),
    ...(effort && { output_config: { effort } }),
    // Removing the tools would break the cache and the thinking's signatures.
    ...(tools.length > 0 && { tools, ...(forbidTools && { tool_choice: { type: 'none' } }) }),
    system,
    messages: messages as Anthropic.MessageParam[],
  };
}
