import OpenAI, { APIConnectionError, APIError } from 'openai';
import { isObject } from '../../protocol/text.ts';
import type { ApiFailure } from '../faults.ts';
import type { CallLimits, ProviderSettings } from '../models.ts';
import type { Fault, Provider } from '../provider.ts';
import { remoteProvider, SDK_OPTIONS } from '../remote.ts';
import { limitedResponse } from '../response-limits.ts';
import { httpTransport, proxiedFetch } from '../transport.ts';
import { pointsToResponses } from '../wording.ts';
import { type ChatBody, chatBody, refusedChatOption } from './chat/body.ts';
import { ChunkTranslator } from './chat/events.ts';
import { type ApiName, describe, type Model } from './models.ts';
import { type ResponsesBody, refusedResponsesOption, responsesBody } from './responses/body.ts';
import { ResponseTranslator } from './responses/events.ts';
import { realNames } from './tools.ts';

interface Endpoint {
  apiKey: string | undefined;
  baseURL: string | undefined;
}

type Body = ChatBody | ResponsesBody;

const isChat = (body: Body): body is ChatBody => 'messages' in body;

/** OpenAI's two APIs, through the official SDK's raw streams. A model is first asked through `api`. */
export function openaiProvider(api: ApiName, endpoint: Endpoint, settings: ProviderSettings): Provider {
  let made: OpenAI | undefined;
  // The client is made inside each call, so that a wrong setting fails a turn with its cause.
  const client = () => {
    made ??= newClient(endpoint, settings);
    return made;
  };
  return remoteProvider<Model, Body, unknown>({
    describe: (id) => describe(async (signal) => (await client().models.list({ signal })).data, id, api, settings),
    bodyOf: (request, model, maxTokens) => (model.api === 'chat' ? chatBody : responsesBody)(request, model, maxTokens),
    refusedOption: (model, body, message) =>
      isChat(body) ? refusedChatOption(model, body, message) : refusedResponsesOption(model, body, message),
    otherRoute,
    open: (body, options) =>
      (isChat(body)
        ? client().chat.completions.create(body, options)
        : client().responses.create(body, options)
      ).withResponse(),
    translatorFor: (body, { tools }) => new (isChat(body) ? ChunkTranslator : ResponseTranslator)(realNames(tools)),
    failureOf,
    // The usage comes after the reply's end, and a gateway may need a moment to count it.
    lingerMs: 5000,
    secrets: endpoint.apiKey ? [endpoint.apiKey] : [],
    limits: settings,
  });
}

/** A model that Chat Completions lets have tools or reasoning, but not both, keeps both if its server has Responses. */
function otherRoute(model: Model, known: Model, { kind, error }: Fault): Partial<Model> | undefined {
  if (model.api === 'chat')
    return model.reasonsWithTools && pointsToResponses(error.message) ? { api: 'responses' } : undefined;
  const lacksResponses = known.api === 'chat' && (kind === 'fatal' || kind === 'unexplained');
  return lacksResponses ? { api: 'chat', reasonsWithTools: false } : undefined;
}

function newClient({ apiKey, baseURL }: Endpoint, limits: CallLimits): OpenAI {
  if (!apiKey && !baseURL)
    throw new Error('This provider needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server that takes no key.');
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

function failureOf(thrown: unknown): ApiFailure | undefined {
  if (thrown instanceof APIError && !(thrown instanceof APIConnectionError)) return serverFailure(thrown);
  if (!(thrown instanceof Error)) return undefined;
  const { message, code } = rootCause(thrown);
  // Once a stream has begun, the SDK passes on Node's errors as they are. One for several addresses has no message.
  return thrown instanceof APIConnectionError || code ? { message: `Connection error: ${message || code}` } : undefined;
}

const rootCause = (error: Error): NodeJS.ErrnoException =>
  error.cause instanceof Error ? rootCause(error.cause) : error;

/** Servers agree on no field's type. */
function serverFailure({ error, status, headers, message: whole }: APIError): ApiFailure {
  const { message, code, type, param, metadata }: Record<string, unknown> = isObject(error) ? error : {};
  // OpenRouter has the words of the server behind it apart from its own.
  const parts = [message || error || whole, isObject(metadata) && metadata.raw].filter(Boolean);
  const words = parts.map((part) => (typeof part === 'string' ? part : JSON.stringify(part))).join(': ');
  return {
    // OpenAI may name the field that it refuses only here.
    message: typeof param === 'string' && !words.includes(param) ? `${words} (${param})` : words,
    // Inside a stream, some give the status as the code.
    status: status ?? (typeof code === 'number' && code >= 400 && code < 600 ? code : undefined),
    code: nameIn(code),
    type: nameIn(type),
    headers,
    body: error,
  };
}

const nameIn = (value: unknown) => (typeof value === 'string' && /\D/.test(value) ? value : undefined);
