import type { Networks } from '../exec/network/networks.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import { now } from '../time.ts';
import { schemaFault } from './schema.ts';
import { SeenFiles } from './seen-files.ts';
import type { Tool } from './tool.ts';

/** The tools that a session was given. */
export interface Selection {
  tools: readonly string[];
  client_tools: readonly ToolDefinition[];
  questions?: boolean;
}

type TurnStart = { started_at: string | null };

export const hasTools = ({ tools, client_tools, questions = false }: Selection): boolean =>
  questions || tools.length + client_tools.length > 0;

export const hasTool = ({ tools, client_tools }: Selection, name: string): boolean =>
  tools.includes(name) || client_tools.some((tool) => tool.name === name);

const paragraphs = (...texts: (string | undefined)[]): string => texts.filter(Boolean).join('\n\n');

/** Third-party text stays out of the system prompt. In a description it is as stable, and is cached with the tools. */
function withInstructions(tools: Tool[]): ToolDefinition[] {
  const given = new Set<string>();
  return tools.map((tool) => {
    if (!tool.instructions || given.has(tool.instructions)) return tool;
    given.add(tool.instructions);
    return { ...tool, description: paragraphs(tool.description, tool.instructions) };
  });
}

const checked = new WeakMap<ToolDefinition, ToolDefinition>();

/** A stored session may have a schema that the model API refuses. The API takes it as text, in which it keeps its names. */
function acceptable(tool: ToolDefinition): ToolDefinition {
  let definition = checked.get(tool);
  if (!definition) {
    definition = schemaFault(tool) ? withSchemaAsText(tool) : tool;
    checked.set(tool, definition);
  }
  return definition;
}

const withSchemaAsText = ({ name, description, input_schema }: ToolDefinition): ToolDefinition => ({
  name,
  description: paragraphs(description, `The input must satisfy this JSON Schema: ${JSON.stringify(input_schema)}`),
  input_schema: { type: 'object' },
});

/** The tools that the server can run, from every source. */
export class Toolbox {
  readonly #fixed = new Map<string, Tool>();
  /** Each set of MCP tools so far, the latest first. There is at most one more for each server that was late. */
  readonly #mcp: { since: string; tools: Map<string, Tool> }[] = [];
  readonly sandboxed: boolean;
  readonly seenFiles = new SeenFiles();
  /** Called when the model begins a call, so that its tool can get ready while the input is written. */
  onCallBegun: ((name: string) => void) | undefined;
  /** Undefined where there is no sandbox. */
  readonly networks: Networks | undefined;

  constructor(sandboxed: boolean, networks?: Networks) {
    this.sandboxed = sandboxed;
    this.networks = networks;
  }

  add(tools: Tool[]): void {
    for (const tool of tools) {
      if (this.#fixed.has(tool.name)) throw new Error(`Two tools are named "${tool.name}". Rename one.`);
      this.#fixed.set(tool.name, tool);
    }
  }

  /** The first set is for every turn. A later one is for the turns that start after it, so that no turn sees a change. */
  setMcpTools(tools: Tool[]): void {
    const since = this.#mcp.length === 0 ? '' : now();
    this.#mcp.unshift({ since, tools: new Map(tools.map((tool) => [tool.name, tool])) });
  }

  get names(): string[] {
    return [...this.#fixed.keys(), ...(this.#mcp[0]?.tools.keys() ?? [])];
  }

  /** A tool, if the session has it and the server does too, or did when the turn started. */
  find(session: Selection, name: string, turn?: TurnStart): Tool | undefined {
    return session.tools.includes(name) ? this.#get(name, turn) : undefined;
  }

  #get(name: string, turn: TurnStart | undefined): Tool | undefined {
    const mcp = this.#mcp.find(({ since }) => !turn?.started_at || since < turn.started_at);
    return this.#fixed.get(name) ?? mcp?.tools.get(name);
  }

  definitionsFor(session: Selection, turn?: TurnStart): ToolDefinition[] {
    const served = session.tools.flatMap((name) => this.#get(name, turn) ?? []);
    const all = [...withInstructions(served), ...session.client_tools.map(acceptable)];
    return all.map(({ name, description, input_schema }) => ({ name, description, input_schema }));
  }

  givesBareShell({ tools }: Pick<Selection, 'tools'>): boolean {
    return !this.sandboxed && tools.includes('bash');
  }
}
