import Anthropic, { APIError, type ClientOptions, type Middleware } from '@anthropic-ai/sdk';
import type { ApiFailure } from '../faults.ts';
import { limitedResponse } from '../limit.ts';
import type { ProviderSettings } from '../models.ts';
import type { Provider } from '../provider.ts';
import { proxiedFetch } from '../proxy.ts';
import { RemoteProvider, SDK_OPTIONS } from '../remote.ts';
import { httpTransport } from '../transport.ts';
import { bodyOf, refusedOption } from './body.ts';
import { EventTranslator } from './events.ts';
import { describe } from './models.ts';

export type AnthropicOptions = Pick<
  ClientOptions,
  'apiKey' | 'authToken' | 'baseURL' | 'fetch' | 'defaultHeaders' | 'middleware'
>;

/** The Messages API, through the official SDK's raw stream. `secrets` are the credentials in use. */
export function anthropicProvider(options: AnthropicOptions, settings: ProviderSettings) {
  const timeout = settings.modelTimeoutMs;
  const fetch = options.fetch ?? proxiedFetch();
  // It comes first, so that it also limits a response that the caller's middleware makes.
  const limit: Middleware = async (request, next) => limitedResponse(await next(request), request.method, settings);
  // Middleware expects a standard Response. The transport watches for silence and size by itself.
  const transport =
    fetch || options.middleware
      ? { fetch, middleware: [limit, ...(options.middleware ?? [])], streamIdleTimeout: timeout }
      : { fetch: httpTransport(settings), streamIdleTimeout: null };
  const client = new Anthropic({ ...options, ...SDK_OPTIONS, timeout, ...transport });
  const secrets = [client.apiKey, client.authToken].flatMap((secret) => secret ?? []);
  const provider: Provider = new RemoteProvider({
    describe: (id) => describe(client, id, settings),
    bodyOf,
    refusedOption,
    open: (body, signal) => client.messages.create(body, { signal }).withResponse(),
    translator: (requestId) => new EventTranslator(requestId),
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
  return { message: thrown.apiMessage ?? thrown.message, status, type, code, headers };
}
