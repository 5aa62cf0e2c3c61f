import type Anthropic from '@anthropic-ai/sdk';
import { APIError, BaseAnthropic, type ClientOptions, type Middleware } from '@anthropic-ai/sdk';
import { Messages, Models } from '@anthropic-ai/sdk/resources';
import { Effort } from '../../protocol/sessions.ts';
import type { ToolDefinition } from '../../protocol/tools.ts';
import type { ApiFailure } from '../faults.ts';
import {
  type Capabilities,
  DESCRIBE_MS,
  effortFor,
  effortsAfter,
  messagesFor,
  type ProviderSettings,
  sizesOf,
} from '../models.ts';
import type { ModelRequest, RequestMessage } from '../provider.ts';
import { remoteProvider, SDK_OPTIONS } from '../remote.ts';
import { signedIn } from '../reply/signed.ts';
import { limitedResponse } from '../response-limits.ts';
import { httpTransport, proxiedFetch } from '../transport.ts';
import { EventTranslator } from './events.ts';

export type AnthropicOptions = Pick<
  ClientOptions,
  'apiKey' | 'authToken' | 'baseURL' | 'fetch' | 'defaultHeaders' | 'middleware'
>;

/** The Messages API, through the official SDK's raw stream. `secrets` are the credentials in use. */
export function anthropicProvider(options: AnthropicOptions, settings: ProviderSettings) {
  const timeout = settings.modelTimeoutMs;
  const fetch = options.fetch ?? proxiedFetch();
  // This middleware comes first, so that it also limits a response that the caller's middleware makes.
  const limit: Middleware = async (request, next) => limitedResponse(await next(request), request.method, settings);
  // Middleware expects a standard Response. The transport watches for silence and size by itself.
  const transport =
    fetch || options.middleware
      ? { fetch, middleware: [limit, ...(options.middleware ?? [])], streamIdleTimeout: timeout }
      : { fetch: httpTransport(settings), streamIdleTimeout: null };
  // The SDK's own spans would repeat ours, and one environment variable would put whole requests in them.
  const client = new BaseAnthropic({ ...options, ...SDK_OPTIONS, openTelemetry: false, timeout, ...transport });
  // The whole client would put a megabyte of other resources into the bundle, to be compiled at each start.
  const [messages, models] = [new Messages(client), new Models(client)];
  const secrets = [client.apiKey, client.authToken].flatMap((secret) => secret ?? []);
  // A caller's own code may look into a body, and must find text there whatever its size.
  const needsText = options.fetch || options.middleware;
  const provider = remoteProvider({
    describe: (id) => describe(models, id, settings),
    bodyOf,
    refusedOption,
    open: (body, sent) =>
      messages.create(body, needsText && sent.body ? { ...sent, body: String(sent.body) } : sent).withResponse(),
    translatorFor: () => new EventTranslator(),
    failureOf,
    lingerMs: 1000,
    secrets,
    limits: settings,
  });
  return { provider, secrets };
}

function failureOf(thrown: unknown): ApiFailure | undefined {
  if (!(thrown instanceof APIError)) return undefined;
  const { status, type, errorCode: code, headers } = thrown;
  return { message: thrown.apiMessage ?? thrown.message, status, type, code, headers, body: thrown.error };
}

interface Model extends Capabilities {
  /** The model can be asked for a summary of its thinking. */
  summaries: boolean;
  /** The model can be asked to stream a call's input as it is written. */
  eagerInput: boolean;
}

const LARGE = { window: 1_000_000, output: 128_000 };

/** What to assume when a gateway does not describe its models. */
const KNOWN = new Map<string, Partial<Model>>([
  ['claude-opus-5-6', { ...LARGE, summaries: true }],
  ['claude-sonnet-5-6', { ...LARGE, summaries: true }],
  ['claude-fable-5-2', { ...LARGE, summaries: true }],
  ['claude-haiku-5-5', LARGE],
  ['claude-haiku-4-5', { window: 200_000, output: 64_000, efforts: [] }],
]);

async function describe(models: Models, id: string, given: ProviderSettings): Promise<Model> {
  const info = await models.retrieve(id, {}, { timeout: DESCRIBE_MS }).catch(() => undefined);
  const [known, can] = [KNOWN.get(id), info?.capabilities];
  const efforts = can?.effort && Effort.options.filter((level) => can.effort.supported && can.effort[level]?.supported);
  return {
    ...sizesOf(given, known?.window ?? info?.max_input_tokens, known?.output ?? info?.max_tokens),
    images: can?.image_input?.supported ?? true,
    efforts: efforts ?? known?.efforts ?? Effort.options,
    summaries: can?.thinking?.types?.adaptive?.supported ?? known?.summaries ?? false,
    eagerInput: true,
  };
}

type Body = Anthropic.MessageCreateParamsStreaming;

/** V8 makes a new hidden class for each object that begins with a spread and then adds a field. */
const eager = (tool: ToolDefinition) => Object.assign({}, tool, { eager_input_streaming: true });

function bodyOf(request: ModelRequest, model: Model, maxTokens: number): Body {
  const { system, forbidTools } = request;
  const effort = effortFor(request, model);
  // Without eager input a call's input is held back until it is whole, and a long one looks like a dead stream.
  const tools = model.eagerInput ? request.tools.map(eager) : request.tools;
  return {
    model: request.model,
    max_tokens: maxTokens,
    stream: true,
    ...(model.summaries && { thinking: { type: 'adaptive', display: 'summarized' } }),
    ...(effort && { output_config: { effort } }),
    // Removing the tools would break the cache and the thinking's signatures.
    ...(tools.length > 0 && { tools, ...(forbidTools && { tool_choice: { type: 'none' } }) }),
    system,
    messages: messagesFor(request, model, /^[\w-]+$/).map(withSignedCalls) as Anthropic.MessageParam[],
  };
}

/** A gateway may have signed calls, for a model that is not Anthropic's. */
function withSignedCalls(message: RequestMessage): RequestMessage {
  const { role, content } = message;
  if (!content.some(signedIn)) return message;
  const blocks = content.flatMap((block, i) =>
    signedIn(block) ? [] : { ...signedIn(content[i - 1])?.call, ...block },
  );
  return { role, content: blocks };
}

function refusedOption(
  model: Model,
  { tools, thinking, output_config }: Body,
  message: string,
): Partial<Model> | undefined {
  const isEager = tools?.some((tool) => 'eager_input_streaming' in tool);
  if (isEager && /eager_input_streaming|tools\W.*(extra inputs|unknown field)/i.test(message))
    return { eagerInput: false };
  if (thinking && /adaptive|thinking\W+(type|display|extra inputs|is not supported)|support thinking/i.test(message))
    return { summaries: false };
  const effort = output_config?.effort;
  if (!effort || !/\beffort|output_config/i.test(message)) return undefined;
  return { efforts: effortsAfter(model, effort, message) };
}
