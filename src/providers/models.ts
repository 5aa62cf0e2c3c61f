import type { Effort } from '../protocol/sessions.ts';
import type { ModelLimits } from './provider.ts';

/** What a model takes, in any API. */
export interface ModelFacts extends ModelLimits {
  efforts: readonly Effort[];
  /** It may refuse a request whose input and `max_tokens` together exceed the window. */
  sharesWindow: boolean;
  /** It has refused the id of a call, as it may when another server made the call. */
  checksCallIds?: boolean;
}

export interface CallLimits {
  modelTimeoutMs: number;
  maxReplyBytes: number;
}

export interface ProviderSettings extends CallLimits {
  /** These two are the operator's figures, which win over any other. */
  contextWindow?: number | undefined;
  maxOutputTokens?: number | undefined;
}

const CAUTIOUS = { window: 200_000, output: 32_000 };

/** A model's sizes, from the operator's figures and those that are known of the model. */
export function sizesOf(given: ProviderSettings, window?: number | null, output?: number | null) {
  return {
    window: given.contextWindow ?? (window || CAUTIOUS.window),
    output: given.maxOutputTokens ?? (output || CAUTIOUS.output),
    sharesWindow: !output || given.contextWindow !== undefined,
  };
}

/** How long a provider has to describe a model. */
export const DESCRIBE_MS = 3000;

/** A gateway may have been down when it was asked, and a local server may be restarted with another window. */
const REMEMBER_MS = 3_600_000;

/** What is known of each model: from the operator, the provider's description, and the provider's refusals. */
export class Models<Model> {
  readonly #describe: (id: string) => Promise<Model>;
  readonly #models = new Map<string, { model: Promise<Model>; at: number }>();

  constructor(describe: (id: string) => Promise<Model>) {
    this.#describe = describe;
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
}
