import { largeJson } from '../large-json.ts';
import { type ApiFailure, faultOf, requestIdIn, withoutSecrets } from './faults.ts';
import { type CallLimits, type Capabilities, outputFor } from './models.ts';
import {
  type Counts,
  type Emit,
  type Fault,
  isRejection,
  type ModelRequest,
  type Provider,
  transient,
  windowOf,
} from './provider.ts';
import { ReplyLimiter, type Translator } from './reply/limits.ts';
import { ThinkTags } from './reply/think-tags.ts';
import { SilentCuts, silentCut } from './silent-cuts.ts';
import { mentionsOutput, outputLimitIn, refusesCallId, windowIn } from './wording.ts';

/** All that differs from one model API to another. */
interface Api<Model extends Capabilities, Body, Raw> {
  /** Never rejects. */
  describe(id: string): Promise<Model>;
  bodyOf(request: ModelRequest, model: Model, maxTokens: number): Body;
  /** What to change of the model, if an error refuses something in the body that it can do without. */
  refusedOption(model: Model, body: Body, message: string): Partial<Model> | undefined;
  /** What to change, if the server may take the request through another API. `known` lacks what is only being tried. */
  otherRoute?(model: Model, known: Model, fault: Fault): Partial<Model> | undefined;
  /** Sends a body through the SDK, for its raw stream. */
  open(body: Body, options: SdkOptions): Promise<{ data: RawStream<Raw>; response: Response }>;
  translatorFor(body: Body, request: ModelRequest): Translator<Raw>;
  /** Undefined for an error that came from neither the provider nor the network. */
  failureOf(thrown: unknown): ApiFailure | undefined;
  /** A stream is read past its reply's end, so that its connection can be used again, but only for this long. */
  lingerMs: number;
  /** The credentials, which an error may quote. */
  secrets: string[];
  limits: CallLimits;
}

/** With `body`, an SDK sends those bytes and does not serialise the request itself. */
type SdkOptions = { signal: AbortSignal; body?: Buffer; headers?: Record<string, string> };

type RawStream<Raw> = AsyncIterable<Raw> & { controller: AbortController };

/** Retries are ours, so that viewers see them and new steers join them. An SDK's log would contain whole requests. */
export const SDK_OPTIONS = { maxRetries: 0, logLevel: 'off' } as const;

/** A gateway may have been down when it was asked, and a local server may be restarted with another window. */
const DESCRIPTION_TTL_MS = 3_600_000;

/** A provider behind an HTTP API, which learns from its refusals what each model takes. */
export function remoteProvider<Model extends Capabilities, Body, Raw>(api: Api<Model, Body, Raw>): Provider {
  const modelOf = cached(async (id) => ({ ...(await api.describe(id)), cuts: new SilentCuts() }));
  return {
    limits: modelOf,
    // What is learned holds for every session, so it must have been shown to work, or be in the provider's own words.
    async stream(request, signal, emit) {
      const model = await modelOf(request.model);
      const learned = {};
      for (let maxTokens = model.output; ; ) {
        const assumed = { ...model, ...learned };
        const asked = Math.min(maxTokens, outputFor(request, assumed));
        const body = api.bodyOf(request, assumed, asked);
        const { fault, hasBegun, counted } = await send(api, request, body, signal, emit);
        if (!fault) {
          Object.assign(model, learned);
          const cut = learnFromCount(model, request, counted);
          return void (cut && (await emit({ type: 'fault', fault: cut })));
        }
        if (signal.aborted) return;
        const { changes, retryWith } = adjust(api, { assumed, known: model, body, asked }, fault);
        if (!retryWith && isRejection(fault) && !quotes(fault.error.message, request)) Object.assign(model, changes);
        if (!retryWith || hasBegun) return void (await emit({ type: 'fault', fault }));
        Object.assign(learned, changes);
        maxTokens = retryWith;
      }
    },
  };
}

/** Only the first caller waits for the provider. What a refusal shows of a model is written into the cached object. */
function cached<Model>(describe: (id: string) => Promise<Model>): (id: string) => Promise<Model> {
  const models = new Map<string, { model: Promise<Model>; at: number }>();
  return (id) => {
    const entry = models.get(id) ?? { model: describe(id), at: Date.now() };
    models.set(id, entry);
    if (Date.now() - entry.at < DESCRIPTION_TTL_MS) return entry.model;
    entry.at = Date.now();
    const model = describe(id);
    void model.then(() => Object.assign(entry, { model }));
    return entry.model;
  };
}

/** Makes one HTTP request and emits its reply's events. Returns a fault unless the reply was whole, and the input's tokens. */
async function send<Model extends Capabilities, Body, Raw>(
  api: Api<Model, Body, Raw>,
  request: ModelRequest,
  body: Body,
  signal: AbortSignal,
  emit: Emit,
): Promise<{ fault?: Fault; hasBegun: boolean; counted: number }> {
  let fault = transient('incomplete_stream', "The model's stream ended before the reply did.");
  let requestId: string | undefined;
  let [hasBegun, counted] = [false, 0];
  const tags = new ThinkTags();
  /** The timer that closes the stream, which is set once the reply is whole. */
  let linger: NodeJS.Timeout | undefined;
  let limiter: ReplyLimiter<Raw> | undefined;
  try {
    const large = largeJson(body);
    const serialised = large && { body: Buffer.concat(await large), headers: { 'content-type': 'application/json' } };
    const { data: stream, response } = await api.open(body, { signal, ...serialised });
    requestId = requestIdIn(response.headers);
    limiter = new ReplyLimiter(api.translatorFor(body, request), api.limits, stream.controller);
    for await (const raw of stream) {
      for (const event of limiter.take(raw).flatMap((each) => tags.take(each))) {
        hasBegun = true;
        if ('usage' in event) counted = Math.max(counted, inputTokensIn(event.usage));
        const wait = emit(event.type === 'begin' ? { ...event, requestId } : event);
        if (wait) await wait;
        if (event.type === 'end') linger ??= setTimeout(() => stream.controller.abort(), api.lingerMs);
      }
    }
  } catch (thrown) {
    fault = withoutSecrets(faultOf(thrown, api.failureOf(thrown)), api.secrets);
  } finally {
    clearTimeout(linger);
    limiter?.stop();
  }
  fault = limiter?.fault ?? fault;
  return { hasBegun, counted, ...(!linger && { fault: { ...fault, requestId: requestId ?? fault.requestId } }) };
}

const inputTokensIn = (counts: Counts): number =>
  [counts?.input_tokens, counts?.cache_read_input_tokens, counts?.cache_creation_input_tokens].reduce(
    (sum: number, count) => sum + (Number(count) || 0),
    0,
  );

/** Returns a fault if the request was cut, since its reply was then written without the start of the conversation. */
function learnFromCount(model: Capabilities & { cuts: SilentCuts }, request: ModelRequest, tokens: number) {
  const window = model.mayCut ? model.cuts.windowShownBy(request, tokens) : undefined;
  if (window === undefined) return undefined;
  model.learnedWindow = window;
  return silentCut(window);
}

/** With `retryWith`, the same content may pass in a body that asks for no more than that much output. */
type Adjustment = { changes: Partial<Capabilities>; retryWith?: number };

function adjust<Model extends Capabilities, Body, Raw>(
  api: Api<Model, Body, Raw>,
  { assumed, known, body, asked }: { assumed: Model; known: Model; body: Body; asked: number },
  fault: Fault,
): Adjustment {
  const option = isRejection(fault) ? api.refusedOption(assumed, body, fault.error.message) : undefined;
  if (option) return { changes: option, retryWith: asked };
  const sized = isRejection(fault) ? adjustCapabilities(assumed, asked, fault) : { changes: {} };
  const route = 'retryWith' in sized ? undefined : api.otherRoute?.(assumed, known, fault);
  return route ? { changes: route, retryWith: asked } : sized;
}

/** What a rejection shows of a model. `asked` is the refused `max_tokens`. No retry asks for more, so retries end. */
function adjustCapabilities(model: Capabilities, asked: number, { kind, error: { message } }: Fault): Adjustment {
  if (!model.checksCallIds && refusesCallId(message)) return { changes: { checksCallIds: true }, retryWith: asked };
  if (kind === 'text_only') return { changes: { images: false } };
  if (kind === 'overflow') {
    const changes = { learnedWindow: windowIn(message) ?? model.learnedWindow };
    const mayFit = mentionsOutput(message) && asked > Math.min(windowOf({ ...model, ...changes }) >> 4, 4096);
    return mayFit ? { changes: { ...changes, sharesWindow: true }, retryWith: asked >> 1 } : { changes };
  }
  const output = mentionsOutput(message) ? outputLimitIn(message, asked) : undefined;
  return output ? { changes: { output }, retryWith: output } : { changes: {} };
}

/** Whether an error repeats some of what a session wrote. */
function quotes(message: string, { system, messages, tools }: ModelRequest): boolean {
  const sent = JSON.stringify([system, messages, tools]);
  return (message.slice(0, 800).match(/.{16}/gs) ?? []).some((part) => sent.includes(part));
}
