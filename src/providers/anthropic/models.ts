import type Anthropic from '@anthropic-ai/sdk';
import { Effort } from '../../protocol/sessions.ts';
import type { ModelLimits } from '../provider.ts';

/** What a model takes. */
export interface Model extends ModelLimits {
  efforts: readonly Effort[];
  /** It can be asked for a summary of its thinking. */
  summaries: boolean;
  /** It can be asked to stream a call's input as it is written. */
  eagerInput: boolean;
  /** It may refuse a request whose input and `max_tokens` together exceed the window. */
  sharesWindow: boolean;
}

/** The operator's figures, which win over any other. */
export interface GivenLimits {
  contextWindow?: number | undefined;
  maxOutputTokens?: number | undefined;
}

const LARGE = { window: 1_000_000, output: 128_000 };

/** For a gateway that does not describe its models. */
const KNOWN = new Map<string, Partial<Model>>([
  ['claude-opus-5-6', { ...LARGE, summaries: true }],
  ['claude-sonnet-5-6', { ...LARGE, summaries: true }],
  ['claude-fable-5-2', { ...LARGE, summaries: true }],
  ['claude-haiku-5-5', LARGE],
  ['claude-haiku-4-5', { window: 200_000, output: 64_000, efforts: [] }],
]);

const CAUTIOUS = { window: 200_000, output: 32_000 };

/** A gateway may have been down when it was asked, and a local server may be restarted with another window. */
const REMEMBER_MS = 3_600_000;

/** What is known of each model: from the operator, the provider's description, and the provider's refusals. */
export class Models {
  readonly #client: Anthropic;
  readonly #given: GivenLimits;
  readonly #models = new Map<string, { model: Promise<Model>; at: number }>();

  constructor(client: Anthropic, given: GivenLimits) {
    this.#client = client;
    this.#given = given;
  }

  /** Only the first caller waits for the provider. What a refusal teaches is written into the result. */
  get(id: string): Promise<Model> {
    const entry = this.#models.get(id) ?? { model: this.#describe(id), at: Date.now() };
    this.#models.set(id, entry);
    if (Date.now() - entry.at < REMEMBER_MS) return entry.model;
    entry.at = Date.now();
    const model = this.#describe(id);
    void model.then(() => Object.assign(entry, { model }));
    return entry.model;
  }

  async #describe(id: string): Promise<Model> {
    const info = await this.#client.models.retrieve(id, {}, { timeout: 3000 }).catch(() => undefined);
    const [known, can] = [KNOWN.get(id), info?.capabilities];
    const { contextWindow, maxOutputTokens } = this.#given;
    const output = known?.output ?? info?.max_tokens;
    const efforts =
      can?.effort && Effort.options.filter((level) => can.effort.supported && can.effort[level]?.supported);
    return {
      window: contextWindow ?? known?.window ?? (info?.max_input_tokens || CAUTIOUS.window),
      output: maxOutputTokens ?? (output || CAUTIOUS.output),
      images: can?.image_input?.supported ?? true,
      efforts: efforts ?? known?.efforts ?? Effort.options,
      summaries: can?.thinking?.types?.adaptive?.supported ?? known?.summaries ?? false,
      eagerInput: true,
      sharesWindow: !output || contextWindow !== undefined,
    };
  }
}
