import type { Block, Message, TextBlock } from '../protocol/content.ts';
import type { Session } from '../protocol/sessions.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import type { TurnError } from '../protocol/turns.ts';
import type { Usage } from '../protocol/usage.ts';

export interface Provider {
  limits(model: string): Promise<ModelLimits>;
  /** Makes one attempt, and never rejects. Unless it is aborted, its events include an `end` or a `fault`. */
  stream(request: ModelRequest, signal: AbortSignal, emit: Emit): Promise<void>;
}

/** Takes an event. If it gives a promise, the next event has to wait for that. */
export type Emit = (event: ModelEvent) => Promise<unknown> | undefined;

/** In tokens. */
export interface ModelLimits {
  window: number;
  output: number;
}

export interface RequestMessage {
  role: Message['role'];
  content: readonly (Block & { cache_control?: { type: 'ephemeral' } })[];
}

export interface ModelRequest extends Pick<Session, 'model' | 'effort'> {
  system: TextBlock[];
  messages: RequestMessage[];
  tools: ToolDefinition[];
  forbidTools?: boolean;
}

/** Counts so far, of which any may be missing. */
export type Counts = { [Kind in keyof Usage]?: number | null } | undefined;

export type ModelEvent =
  | { type: 'begin'; usage: Counts }
  /** The block is null if it is of a kind that history does not keep. */
  | { type: 'block_start'; index: number; block: Block | null }
  /** More of a block's text, thinking or input JSON, or of its signature. */
  | { type: 'delta' | 'signature'; index: number; text: string }
  | { type: 'block_end'; index: number }
  | { type: 'stop'; reason: string | null; usage: Counts }
  | { type: 'end' }
  | { type: 'fault'; fault: Fault };

export interface Fault {
  /** `overflow` and `stale_thinking` pass only if the request changes. */
  kind: 'transient' | 'fatal' | 'overflow' | 'stale_thinking';
  error: TurnError;
  retryAfterMs?: number | undefined;
}

export const transient = (code: string, message: string): Fault => ({ kind: 'transient', error: { code, message } });
