import * as z from 'zod';
import { Effort } from '../../protocol/sessions.ts';
import { type Capabilities, DESCRIBE_MS, type ProviderSettings, sizesOf } from '../models.ts';

export type ApiName = 'chat' | 'responses';

export interface Model extends Capabilities {
  api: ApiName;

  // In Chat Completions:
  /** The model takes tools without being told to do no reasoning. */
  reasonsWithTools: boolean;
  /** The model refuses a reply whose first call has no signature. */
  signsCalls: boolean;
  /** Servers that lack the newer name may ignore it, while those that lack the older one say so. */
  outputField: 'max_tokens' | 'max_completion_tokens';
  /** The server can be asked for the usage of a stream. */
  usage: boolean;
  /** Whether reasoning is sent back: where there is some, never, or with every reply even if there is none. */
  reasoning: 'if_any' | 'never' | 'always';
  /** The model takes a user's message straight after a tool's. */
  userAfterTool: boolean;

  // In Responses, what can be asked for or sent:
  summaries: boolean;
  encrypts: boolean;
  phases: boolean;
}

const lenient = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);
const tokens = lenient(z.int().min(512));

/** OpenAI's own list has no sizes. The other servers each have their own names for them. */
const Listed = z.object({
  id: z.string(),
  max_model_len: tokens,
  context_length: tokens,
  context_window: tokens,
  max_context_length: tokens,
  max_input_tokens: tokens,
  max_output_tokens: tokens,
  meta: lenient(z.object({ n_ctx: tokens })),
  top_provider: lenient(z.object({ max_completion_tokens: tokens })),
  architecture: lenient(z.object({ input_modalities: z.array(z.string()) })),
});

export async function describe(
  list: (signal: AbortSignal) => Promise<unknown>,
  id: string,
  api: ApiName,
  given: ProviderSettings,
): Promise<Model> {
  const answer = await list(AbortSignal.timeout(DESCRIBE_MS)).catch(() => undefined);
  const all = z.array(lenient(Listed)).catch([]).parse(answer);
  // llama.cpp answers to any id with the one model that it has.
  const info = all.length === 1 ? all[0] : all.find((each) => each?.id === id);
  const window =
    info?.meta?.n_ctx ??
    info?.max_model_len ??
    info?.context_length ??
    info?.context_window ??
    info?.max_context_length ??
    info?.max_input_tokens;
  return {
    ...sizesOf(given, window, info?.top_provider?.max_completion_tokens ?? info?.max_output_tokens),
    // In these APIs a window is for input and output together.
    sharesWindow: true,
    images: info?.architecture?.input_modalities.includes('image') ?? true,
    efforts: Effort.options,
    api,
    reasonsWithTools: true,
    signsCalls: false,
    outputField: 'max_tokens',
    usage: true,
    reasoning: 'if_any',
    userAfterTool: true,
    summaries: true,
    encrypts: true,
    phases: true,
  };
}
