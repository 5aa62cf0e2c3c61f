import type { ToolDefinition } from '../protocol/tools.ts';
import type { Tool } from './tool.ts';

/** The tools that a session was given. */
interface Selection {
  tools: readonly string[];
  client_tools: readonly ToolDefinition[];
}

/** The tools that the server can run, from every source. */
export class Toolbox {
  readonly #tools = new Map<string, Tool>();
  readonly sandboxed: boolean;

  constructor(sandboxed: boolean) {
    this.sandboxed = sandboxed;
  }

  add(tools: Tool[]): void {
    for (const tool of tools) {
      if (this.#tools.has(tool.name)) throw new Error(`Two tools are named "${tool.name}". Rename one.`);
      this.#tools.set(tool.name, tool);
    }
  }

  get names(): string[] {
    return [...this.#tools.keys()];
  }

  /** A tool, if the session has it and the server still does. */
  find(session: Selection, name: string): Tool | undefined {
    return session.tools.includes(name) ? this.#tools.get(name) : undefined;
  }

  definitionsFor({ tools, client_tools }: Selection): ToolDefinition[] {
    const all = [...tools.flatMap((name) => this.#tools.get(name) ?? []), ...client_tools];
    return all.map(({ name, description, input_schema }) => ({ name, description, input_schema }));
  }

  givesBareShell({ tools }: Selection): boolean {
    return !this.sandboxed && tools.includes('bash');
  }
}
