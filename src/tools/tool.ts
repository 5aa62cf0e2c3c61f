import type { SentBlock } from '../protocol/content.ts';
import type { Parent } from '../protocol/sessions.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import type { Secrets } from './secret-mask.ts';

/** Which turn something is done for, and whose it is. */
export interface Origin {
  readonly session_id: string;
  readonly turn_id: string;
  /** The session's. */
  readonly owner: string | null;
  readonly metadata: Readonly<Record<string, unknown>>;
  /** Set in a child session. Its `owner`, `metadata` and `sender_id` are its root's. */
  readonly parent?: Readonly<Parent>;
  /** Who started the turn. */
  readonly sender_id: string | null;
}

/** Where a session's tools work. */
export interface Place {
  readonly workdir: string;
  /** @internal The session's private home, for the sandbox. It may not exist yet. */
  readonly home?: string;
  /** @internal If the workdir is a git worktree, its folder inside its repository, for the sandbox. */
  readonly gitDir?: string | null;
  /** @internal In a fork, the paths that the workdir had in its history. */
  readonly formerWorkdirs?: readonly string[] | null;
  /** False if the session has turned its network off. */
  readonly network: boolean;
  /** @internal Names the network in which its sandboxed commands run, unless that is the machine's. */
  readonly networkKey?: string | null;
}

export interface ToolContext extends Origin, Place {
  /** Aborted when the call is killed or its turn ends. Nothing waits for the tool after that. */
  readonly signal: AbortSignal;
  /** @internal */
  readonly call_id?: string;
  /** @internal Plugins will see the result before it is cut, and have to be shown more than will be kept. */
  readonly isFiltered?: boolean;
  /** @internal Variables that plugins give to this one command. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** @internal What will be masked in the result. A tool that cuts its output masks them first, or it could split one. */
  readonly secrets?: Secrets;
  /** Shows progress to whoever is watching, as `tool.output`. An interrupted call keeps it as its result. */
  output(text: string): void;
}

export type ToolOutput = string | SentBlock[] | { content: string | SentBlock[]; is_error?: boolean };

/** One shape for every tool that the server runs, whatever its source. What `run` throws becomes an error result. */
export interface Tool<Input = Record<string, unknown>> extends ToolDefinition {
  /** Neighbouring read-only calls run together. */
  read_only?: boolean;
  /** @internal What its MCP server says about all its tools. The model reads it once, with the first that it has. */
  instructions?: string;
  run(input: Input, context: ToolContext): ToolOutput | Promise<ToolOutput>;
}
