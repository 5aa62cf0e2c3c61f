import type { ToolDefinition } from '../protocol/tools.ts';
import { withBackground } from './bash.ts';
import { jobTool } from './job.ts';
import type { Tool } from './tool.ts';

/** The tools that a session was given. */
interface Selection {
  tools: readonly string[];
  client_tools: readonly ToolDefinition[];
  background_jobs: boolean;
}

export const hasTool = ({ tools, client_tools }: Selection, name: string): boolean =>
  tools.includes(name) || client_tools.some((tool) => tool.name === name);

/** A session's own tool keeps its name, even if that is `job`. */
export const jobToolName = (session: Selection, name = 'job'): string =>
  hasTool(session, name) ? jobToolName(session, `midturn_${name}`) : name;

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

  definitionsFor(session: Selection, hasJobTool = false): ToolDefinition[] {
    const all = [...session.tools.flatMap((name) => this.#tools.get(name) ?? []), ...session.client_tools];
    const definitions = all.map(({ name, description, input_schema }) => {
      const definition = { name, description, input_schema };
      return name === 'bash' && session.background_jobs && this.find(session, name)
        ? withBackground(definition)
        : definition;
    });
    return hasJobTool ? [...definitions, jobTool(jobToolName(session))] : definitions;
  }

  givesBareShell({ tools }: Selection): boolean {
    return !this.sandboxed && tools.includes('bash');
  }
}
