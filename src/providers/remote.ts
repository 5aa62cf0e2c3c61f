import { type ApiFailure, faultOf, requestIdIn, withoutSecrets } from './faults.ts';
import { outputFor } from './fit.ts';
import { lessonOf, quotes } from './lessons.ts';
import { type CallLimits, type ModelFacts, Models } from './models.ts';
import {
  type Emit,
  type Fault,
  isRejection,
  type ModelLimits,
  type ModelRequest,
  type Provider,
  transient,
} from './provider.ts';
import { ReplyWatch, type Translator } from './watch.ts';

/** All that differs from one model API to another. */
interface Api<Model extends ModelFacts, Body, Raw> {
  /** Never rejects. */
  describe(id: string): Promise<Model>;
  bodyOf(request: ModelRequest, model: Model, maxTokens: number): Body;
  /** What to change of the model, if an error refuses something in the body that it can do without. */
  refusedOption(model: Model, body: Body, message: string): Partial<Model> | undefined;
  /** Sends a body through the SDK, for its raw stream. */
  open(body: Body, signal: AbortSignal): Promise<{ data: RawStream<Raw>; response: Response }>;
  translator(requestId: string | undefined): Translator<Raw>;
  /** Undefined for an error that came from neither the provider nor the network. */
  failureOf(thrown: unknown): ApiFailure | undefined;
  /** A stream is read past its reply's end, so that its connection can be used again, but only for this long. */
  lingerMs: number;
  /** The credentials, which an error may quote. */
  secrets: string[];
  limits: CallLimits;
}

type RawStream<Raw> = AsyncIterable<Raw> & { controller: AbortController };

/** Retries are ours, so that viewers see them and new steers join them. An SDK's log would contain whole requests. */
export const SDK_OPTIONS = { maxRetries: 0, logLevel: 'off' } as const;

/** A provider behind an HTTP API, which learns from its refusals what each model takes. */
export class RemoteProvider<Model extends ModelFacts, Body, Raw> implements Provider {
  readonly #api: Api<Model, Body, Raw>;
  readonly #models: Models<Model>;

  constructor(api: Api<Model, Body, Raw>) {
    this.#api = api;
    this.#models = new Models(api.describe);
  }

  limits(model: string): Promise<ModelLimits> {
    return this.#models.get(model);
  }

  /** What is learned holds for every session, so it must have been shown to work, or be in the provider's own words. */
  async stream(request: ModelRequest, signal: AbortSignal, emit: Emit): Promise<void> {
    const model = await this.#models.get(request.model);
    const learned = {};
    for (let maxTokens = model.output; ; ) {
      const assumed = { ...model, ...learned };
      const asked = Math.min(maxTokens, outputFor(request, assumed));
      const body = this.#api.bodyOf(request, assumed, asked);
      const { fault, hasBegun } = await this.#send(body, signal, emit);
      if (!fault) return void Object.assign(model, learned);
      if (signal.aborted) return;
      const lesson = isRejection(fault) ? this.#lessonOf(assumed, body, asked, fault) : undefined;
      if (!lesson?.maxTokens || hasBegun) {
        if (lesson && !lesson.maxTokens && !quotes(fault.error.message, request)) Object.assign(model, lesson.facts);
        return void (await emit({ type: 'fault', fault }));
      }
      Object.assign(learned, lesson.facts);
      maxTokens = lesson.maxTokens;
    }
  }

  #lessonOf(model: Model, body: Body, asked: number, fault: Fault) {
    const facts = this.#api.refusedOption(model, body, fault.error.message);
    return facts ? { facts, maxTokens: asked } : lessonOf(model, asked, fault);
  }

  async #send(body: Body, signal: AbortSignal, emit: Emit): Promise<{ fault?: Fault; hasBegun: boolean }> {
    let fault = transient('incomplete_stream', "The model's stream ended before the reply did.");
    let [requestId, hasBegun]: [string | undefined, boolean] = [undefined, false];
    /** Set once the reply is whole. */
    let linger: NodeJS.Timeout | undefined;
    let watch: ReplyWatch<Raw> | undefined;
    try {
      const { data: stream, response } = await this.#api.open(body, signal);
      requestId = requestIdIn(response.headers);
      watch = new ReplyWatch(this.#api.translator(requestId), this.#api.limits, stream.controller);
      for await (const raw of stream) {
        hasBegun = true;
        for (const event of watch.take(raw)) {
          const wait = emit(event);
          if (wait) await wait;
          if (event.type === 'end') linger ??= setTimeout(() => stream.controller.abort(), this.#api.lingerMs);
        }
      }
    } catch (thrown) {
      fault = withoutSecrets(faultOf(thrown, this.#api.failureOf(thrown)), this.#api.secrets);
    } finally {
      clearTimeout(linger);
      watch?.stop();
    }
    fault = watch?.fault ?? fault;
    return linger ? { hasBegun } : { fault: { ...fault, requestId: requestId ?? fault.requestId }, hasBegun };
  }
}
