import type { FromSchema, JSONSchema } from 'json-schema-to-ts';
import type { InputBlock, Message } from '../protocol/content.ts';
import type { Event, EventOf } from '../protocol/events.ts';
import { checkingInput } from '../tools/input.ts';
import type { Origin, Tool } from '../tools/tool.ts';
import type { Frozen } from './frozen.ts';

interface HookArgument {
  /** Aborted when the hook's time is up, or its turn is interrupted. A later answer is ignored. */
  readonly signal: AbortSignal;
}

export interface PreTurn extends HookArgument, Origin {
  /** The text of the turn's prompt. */
  readonly user_message: string;
  readonly model: string;
  readonly platform: string | null;
}

export interface PreLlmCall extends PreTurn {
  /** The stored messages before the prompt. Empty if the plugin declares `history: false`. */
  readonly conversation_history: Frozen<Message[]>;
  readonly is_first_turn: boolean;
  /** True if the turn goes on after a restart or a failed commit, which lost its earlier context. */
  readonly resumed: boolean;
  readonly workdir: string;
}

export interface PreToolCall extends HookArgument, Origin {
  readonly call_id: string;
  readonly name: string;
  readonly input: Frozen<Record<string, unknown>>;
}

export interface PostToolCall extends PreToolCall {
  readonly content: Frozen<InputBlock[]>;
  readonly is_error: boolean;
  /** True for whole lines of live output, and false for the result. */
  readonly partial: boolean;
}

export interface OnEvent extends HookArgument {
  readonly event: Frozen<Exclude<Event, EventOf<'text.delta' | 'thinking.delta' | 'tool.output'>>>;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a hook with no return statement has to fit
type Answer<T> = T | null | void | Promise<T | null | void>;

export interface Hooks {
  /** Before a turn's prompt enters the history. A failure blocks the turn too. */
  pre_turn?(turn: PreTurn): Answer<{ block?: string | null }>;
  /** Before a turn first calls the model, and again if it resumes. Returns background for this turn alone. */
  pre_llm_call?(turn: PreLlmCall): Answer<string | { context?: string | null }>;
  /** Before each tool call, and before any approval. A failure blocks the call too. */
  pre_tool_call?(
    call: PreToolCall,
  ): Answer<{ block?: string | null; ask?: string | null; env?: Record<string, string> | null }>;
  /** Before a tool's output reaches anyone. If it fails, the output is withheld. */
  post_tool_call?(output: PostToolCall): Answer<{ content?: string | Frozen<InputBlock[]> | null }>;
  /** Watches every session. Only a shutdown waits for it. */
  on_event?(argument: OnEvent): unknown;
}

export interface Plugin {
  name: string;
  /** False if `pre_llm_call` never reads `conversation_history`, which then need not be loaded. */
  history?: boolean;
  hooks?: Hooks;
  tools?: readonly Tool[];
}

/** Gives a plugin its types, and does nothing else. */
export const definePlugin = (plugin: Plugin): Plugin => plugin;

type InputSchema = Exclude<JSONSchema, boolean> & { type: 'object' };

/** Makes a tool whose `run` is typed by its schema, and is only ever given input that fits it. */
export function defineTool<const Schema extends InputSchema, Input = FromSchema<Schema>>(
  tool: Omit<Tool<NoInfer<Input>>, 'input_schema'> & { input_schema: Schema },
): Tool {
  return checkingInput(tool as Tool<Input>);
}
