import type { Settings } from '../config.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import { type AnthropicOptions, anthropicProvider } from './anthropic/api.ts';
import { DEMO_MODEL, demoProvider } from './demo.ts';
import type { Provider } from './provider.ts';

/** Options for the providers' SDKs. What is left out is read from the environment, as the SDKs do. */
export interface ClientOptions {
  anthropic?: AnthropicOptions | undefined;
  openai?: { apiKey?: string; baseURL?: string } | undefined;
}

/** `secrets` are the credentials that no tool may be given. OpenAI's key is not one: an operator may pass it on. */
export function createProviders(settings: Settings, clients: ClientOptions) {
  const { provider: anthropic, secrets } = anthropicProvider(clients.anthropic ?? {}, settings);
  const { apiKey = process.env.OPENAI_API_KEY?.trim(), baseURL = process.env.OPENAI_BASE_URL?.trim() } =
    clients.openai ?? {};
  const openai = (api: 'chat' | 'responses') =>
    onDemand(async () => (await import('./openai/api.ts')).openaiProvider(api, { apiKey, baseURL }, settings));
  const responses = openai('responses');
  // OpenAI's own models reason with tools only through Responses.
  const providers = { anthropic, openai: baseURL ? openai('chat') : responses, 'openai-responses': responses };
  const demo = demoProvider(settings.demoSeconds);
  const providerFor = ({ provider, model }: ModelChoice): Provider =>
    model === DEMO_MODEL ? demo : providers[provider];
  return { providerFor, secrets };
}

/** A server that never uses the provider loads none of it. */
function onDemand(load: () => Promise<Provider>): Provider {
  let loading: Promise<Provider> | undefined;
  const loaded = () => {
    loading ??= load();
    return loading;
  };
  return {
    limits: async (model) => (await loaded()).limits(model),
    stream: async (request, signal, emit) => (await loaded()).stream(request, signal, emit),
  };
}

export function defaultModel({ provider, model }: Settings): string {
  if (provider !== 'anthropic' && (model ?? DEMO_MODEL) === DEMO_MODEL)
    throw new Error(`MIDTURN_PROVIDER is "${provider}", so set MIDTURN_MODEL (--model) to a model that it serves.`);
  return model ?? 'claude-opus-5-6';
}
