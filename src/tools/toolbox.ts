import type { SessionRow } from '../db/schema.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import type { Tool } from './tool.ts';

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
  find(session: Pick<SessionRow, 'tools'>, name: string): Tool | undefined {
    return session.tools.includes(name) ? this.#tools.get(name) : undefined;
  }

  definitionsFor({ tools, client_tools }: Pick<SessionRow, 'tools' | 'client_tools'>): ToolDefinition[] {
    const all = [...tools.flatMap((name) => this.#tools.get(name) ?? []), ...client_tools];
    return all.map(({ name, description, input_schema }) => ({ name, description, input_schema }));
  }

  /** Whoever can instruct such a session holds the server's OS user. */
  givesBareShell({ tools }: Pick<SessionRow, 'tools'>): boolean {
    return !this.sandboxed && tools.includes('bash');
  }
}
