import OpenAI from 'openai';
import { isObject } from '../../protocol/text.ts';
import { limitedResponse } from '../limit.ts';
import type { CallLimits, ProviderSettings } from '../models.ts';
import type { Provider } from '../provider.ts';
import { proxiedFetch } from '../proxy.ts';
import { RemoteProvider, SDK_OPTIONS } from '../remote.ts';
import { httpTransport } from '../transport.ts';
import { bodyOf, refusedOption } from './body.ts';
import { ChunkTranslator } from './events.ts';
import { failureOf } from './failure.ts';
import { describe } from './models.ts';

interface Endpoint {
  apiKey: string | undefined;
  baseURL: string | undefined;
}

/** Chat Completions, through the official SDK's raw stream. */
export function openaiProvider(endpoint: Endpoint, settings: ProviderSettings): Provider {
  let made: OpenAI | undefined;
  // It is made inside each call, so that a wrong setting fails a turn with its cause.
  const client = () => {
    made ??= newClient(endpoint, settings);
    return made;
  };
  return new RemoteProvider({
    describe: (id) => describe(async (signal) => (await client().models.list({ signal })).data, id, settings),
    bodyOf,
    refusedOption,
    open: (body, signal) => client().chat.completions.create(body, { signal }).withResponse(),
    translator: (requestId) => new ChunkTranslator(requestId),
    failureOf,
    // The usage comes after the reply's end, and a gateway may need a moment to count it.
    lingerMs: 5000,
    secrets: endpoint.apiKey ? [endpoint.apiKey] : [],
    limits: settings,
  });
}

function newClient({ apiKey, baseURL }: Endpoint, limits: CallLimits): OpenAI {
  if (!apiKey && !baseURL)
    throw new Error('The provider "openai" needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server that takes no key.');
  if (baseURL && !(/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL)))
    throw new Error('OPENAI_BASE_URL must be an http or https URL, such as http://127.0.0.1:8080/v1.');
  // The SDK insists on a key, but can be told not to send it.
  const key = apiKey ? { apiKey } : { apiKey: 'none', defaultHeaders: { authorization: null } };
  const timeout = limits.modelTimeoutMs;
  const proxied = proxiedFetch(timeout);
  const fetch: typeof proxied = proxied
    ? async (url, init) => limitedResponse(await proxied(url, init), init?.method, limits)
    : httpTransport(limits);
  return new Client({ ...SDK_OPTIONS, ...key, baseURL: baseURL || null, timeout, fetch });
}

/** The SDK drops the body of an error unless it has OpenAI's shape, which Mistral's, vLLM's and Google's may not. */
class Client extends OpenAI {
  protected override makeStatusError(status: number, body: object, text: string | undefined, headers: Headers) {
    const first: unknown = Array.isArray(body) ? body[0] : body;
    return super.makeStatusError(status, { error: (isObject(first) && first.error) || first }, text, headers);
  }
}
