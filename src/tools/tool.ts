import type { InputBlock } from '../protocol/content.ts';
import type { ToolDefinition } from '../protocol/tools.ts';

export interface ToolContext {
  /** Aborted when the call is killed or its turn ends. Nothing waits for the tool after that. */
  readonly signal: AbortSignal;
  readonly workdir: string;
  /** @internal The session's private home, for the sandbox. It may not exist yet. */
  readonly home?: string;
  /** False if the session has turned its network off. */
  readonly network: boolean;
  /** Shows progress to whoever is watching, as `tool.output`. An interrupted call keeps it as its result. */
  output(text: string): void;
}

interface ToolResult {
  content: string | InputBlock[];
  is_error?: boolean;
  /** @internal If `content` repeats what was given to `output`, the rest of it. A job's reader has had the first part. */
  unstreamed?: string;
}

export type ToolOutput = string | InputBlock[] | ToolResult;

/** One shape for every tool that the server runs, whatever its source. What `run` throws becomes an error result. */
export interface Tool<Input = Record<string, unknown>> extends ToolDefinition {
  /** Neighbouring read-only calls run together. */
  read_only?: boolean;
  run(input: Input, context: ToolContext): ToolOutput | Promise<ToolOutput>;
}
