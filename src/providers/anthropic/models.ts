import type Anthropic from '@anthropic-ai/sdk';
import { Effort } from '../../protocol/sessions.ts';
import { DESCRIBE_MS, type ModelFacts, type ProviderSettings, sizesOf } from '../models.ts';

export interface Model extends ModelFacts {
  /** It can be asked for a summary of its thinking. */
  summaries: boolean;
  /** It can be asked to stream a call's input as it is written. */
  eagerInput: boolean;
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

export async function describe(client: Anthropic, id: string, given: ProviderSettings): Promise<Model> {
  const info = await client.models.retrieve(id, {}, { timeout: DESCRIBE_MS }).catch(() => undefined);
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
