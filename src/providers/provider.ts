import { type Size, sizeOf, sizeOfAll } from '../content/size.ts';
import type { Block, Message, TextBlock } from '../protocol/content.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import type { StopDetails, TurnError } from '../protocol/turns.ts';
import type { Usage } from '../protocol/usage.ts';

export interface Provider {
  limits(model: string): Promise<ModelLimits>;
  /** Makes one attempt, and never rejects. Unless it is aborted, its events include an `end` or a `fault`. */
  stream(request: ModelRequest, signal: AbortSignal, emit: Emit): Promise<void>;
}

/** Tells one model from another in what is stored. Releases that had one provider stored the bare id. */
export const modelKey = ({ provider, model }: ModelChoice): string =>
  provider === 'anthropic' ? model : `${provider} ${model}`;

/** Receives a model's event. When it returns a promise, the next event has to wait for that. */
export type Emit = (event: ModelEvent) => Promise<unknown> | undefined;

/** Sizes are in tokens. */
export interface ModelLimits {
  window: number;
  /** The window that the provider named when it refused a request. */
  learnedWindow?: number | undefined;
  output: number;
  images: boolean;
}

export const windowOf = ({ window, learnedWindow = window }: ModelLimits): number => Math.min(window, learnedWindow);

export interface RequestMessage {
  role: Message['role'];
  content: readonly (Block & { cache_control?: { type: 'ephemeral' } })[];
}

export interface ModelRequest extends ModelChoice {
  system: TextBlock[];
  messages: RequestMessage[];
  tools: ToolDefinition[];
  forbidTools?: boolean;
  /** The size of a token, going by the provider's count of the session's last request. */
  bytesPerToken?: number | undefined;
}

export function sizeOfRequest({ system, messages, tools }: ModelRequest): Size {
  const total = sizeOf(system, sizeOfAll(messages.map(({ content }) => content)));
  total.bytes += JSON.stringify(tools).length;
  return total;
}

/** Counts so far, of which any may be missing. */
export type Counts = { [Kind in keyof Usage]?: number | null } | undefined;

export function withCounts(before: Usage, counts: Counts): Usage {
  const usage = { ...before };
  for (const kind of Object.keys(usage) as (keyof Usage)[]) {
    // Counts only grow, and some gateways send zeros at the end.
    const count = counts?.[kind];
    if (count && Number.isSafeInteger(count) && count > 0) usage[kind] = count;
  }
  return usage;
}

export type ModelEvent =
  | { type: 'begin'; usage: Counts; requestId?: string | undefined }
  /** The block is null if it is of a kind that history does not keep. */
  | { type: 'block_start'; index: number; block: Block | null }
  /** More of a block's text, thinking or input JSON, or of its signature. */
  | { type: 'delta' | 'signature'; index: number; text: string }
  | { type: 'block_end'; index: number }
  /** What a server signed of a text or a call, or with no index of the whole reply. */
  | { type: 'signed'; index: number | null; text: string }
  | { type: 'stop'; reason: string | null; details?: StopDetails | null; usage: Counts }
  | { type: 'end' }
  | { type: 'fault'; fault: Fault };

/** What a provider found wrong with a request's content. The same content would be rejected again. */
export type Rejection = 'overflow' | 'stale_thinking' | 'thinking' | 'text_only' | 'bad_image' | 'unexplained';

export interface Fault {
  kind: 'transient' | 'fatal' | Rejection;
  error: TurnError;
  retryAfterMs?: number | undefined;
  requestId?: string | undefined;
}

export const isRejection = (fault: Fault): fault is Fault & { kind: Rejection } =>
  fault.kind !== 'transient' && fault.kind !== 'fatal';

export const transient = (code: string, message: string): Fault => ({ kind: 'transient', error: { code, message } });
