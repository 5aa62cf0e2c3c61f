import Anthropic, { type ClientOptions } from '@anthropic-ai/sdk';
import type { Settings } from '../../config.ts';
import type { SessionRow } from '../../db/schema.ts';
import type { ToolDefinition } from '../../protocol/tools.ts';
import type { Rendered } from '../prompt/render.ts';
import { DEMO_MODEL, demoFetch } from './demo.ts';
import { type Fault, faultOf, transient } from './faults.ts';
import type { ReplyReader } from './reply.ts';
import { httpTransport } from './transport.ts';

export type ModelRequest = Rendered['request'] & { tools: ToolDefinition[]; forbidTools?: boolean };

export type ProviderOptions = Pick<
  ClientOptions,
  'apiKey' | 'authToken' | 'baseURL' | 'fetch' | 'defaultHeaders' | 'middleware'
>;

export interface ModelLimits {
  window: number;
  output: number;
  /** The model always thinks, and can be asked to show a summary of it. */
  thinks?: boolean;
}

const LARGE = { window: 1_000_000, output: 128_000 };

const KNOWN_MODELS = new Map<string, ModelLimits>([
  ['claude-opus-5-6', { ...LARGE, thinks: true }],
  ['claude-sonnet-5-6', { ...LARGE, thinks: true }],
  ['claude-fable-5-2', { ...LARGE, thinks: true }],
  ['claude-haiku-5-5', LARGE],
  ['claude-haiku-4-5', { window: 200_000, output: 64_000 }],
  [DEMO_MODEL, LARGE],
]);

/** For a model that neither this release nor the provider can describe. */
const CAUTIOUS: ModelLimits = { window: 200_000, output: 32_000 };

/** A stream is read past its reply's end, so that its connection can be used again, but only for this long. */
const LINGER_MS = 1000;

/** The way to the model: the official SDK, by its raw stream. */
export class Models {
  readonly #client: Anthropic;
  readonly #demo: Anthropic;
  readonly #retrieved = new Map<string, Promise<ModelLimits>>();

  constructor(provider: ProviderOptions, { modelTimeoutMs, demoSeconds }: Settings) {
    // Retries are ours, so that viewers see them and new steers join them. The SDK's log would hold whole requests.
    const ours = {
      maxRetries: 0,
      timeout: modelTimeoutMs,
      streamIdleTimeout: modelTimeoutMs,
      logLevel: 'off',
    } as const;
    // Middleware expects a standard Response. The transport watches for silence by itself.
    const isCustom = provider.fetch ?? provider.middleware;
    const transport = isCustom ? {} : { fetch: httpTransport(modelTimeoutMs), streamIdleTimeout: null };
    this.#client = new Anthropic({ ...provider, ...ours, ...transport });
    this.#demo = new Anthropic({
      apiKey: 'none',
      baseURL: 'http://demo.invalid',
      fetch: demoFetch(demoSeconds),
      middleware: provider.middleware,
      ...ours,
    });
  }

  /** The credentials in use, which tools must not see. */
  get secrets(): string[] {
    return [this.#client.apiKey, this.#client.authToken].flatMap((secret) => secret ?? []);
  }

  async limits(model: string): Promise<ModelLimits> {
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

  /** Makes one attempt, and feeds its events to `reader`. It gives no fault if the reply was whole or was aborted. */
  async call(
    session: Pick<SessionRow, 'model' | 'effort'>,
    request: ModelRequest,
    reader: ReplyReader,
    signal: AbortSignal,
  ): Promise<Fault | undefined> {
    const client = session.model === DEMO_MODEL ? this.#demo : this.#client;
    const body = bodyOf(session, request, await this.limits(session.model));
    let linger: NodeJS.Timeout | undefined;
    try {
      const stream = await client.messages.create(body, { signal });
      for await (const event of stream) {
        if (signal.aborted) break;
        const wait = reader.take(event);
        if (wait) await wait;
        if (reader.complete) linger ??= setTimeout(() => stream.controller.abort(), LINGER_MS);
      }
    } catch (thrown) {
      if (!signal.aborted && !reader.complete) return faultOf(thrown);
    } finally {
      clearTimeout(linger);
    }
    if (signal.aborted || reader.complete) return undefined;
    return transient('incomplete_stream', "The model's stream ended before the reply did.");
  }
}

function bodyOf(
  { model, effort }: Pick<SessionRow, 'model' | 'effort'>,
  { system, messages, tools, forbidTools }: ModelRequest,
  limits: ModelLimits,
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
