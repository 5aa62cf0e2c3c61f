// The tools that a session answers itself, so they have no `run`. Every session with tools has them.
import * as z from 'zod';
import type { ToolDefinition } from '../protocol/tools.ts';

const DEFAULT_WAIT_MS = 600_000;

export const JobInput = z.object({
  action: z.enum(['read', 'wait', 'kill']),
  id: z.string(),
  timeout_ms: z.number().min(0).max(86_400_000).default(DEFAULT_WAIT_MS).describe('The longest that a wait takes'),
});
export type JobInput = z.infer<typeof JobInput>;

function define(input: z.ZodObject, description: string) {
  const { $schema: _, ...input_schema } = z.toJSONSchema(input, { io: 'input' });
  return { description, input_schema } as Omit<ToolDefinition, 'name'>;
}

const CORE_TOOLS = {
  job: define(
    JobInput,
    'A job is a call that goes on in the background. Each action gives its status and the output that you have not ' +
      'read yet: read at once, wait when the job ends or the user writes, and kill after ending it. Do not poll. You ' +
      'get a notice when a job ends. If you have nothing to do until a call that was moved to the background has ' +
      'ended, just reply: you will be asked again then.',
  ),
  run_skipped: define(
    z.object({ call_id: z.string().describe("As the skipped call's result gives it") }),
    'Runs a call that was skipped in this turn because the user wrote, with the input that it had, and gives its ' +
      'result. Use it in place of writing the call again, and only if what the user wrote still allows that call.',
  ),
};

type CoreTool = keyof typeof CORE_TOOLS;

/** The tools that a session was given. */
export interface Selection {
  tools: readonly string[];
  client_tools: readonly ToolDefinition[];
}

export const hasTools = ({ tools, client_tools }: Selection): boolean => tools.length + client_tools.length > 0;

export const hasTool = ({ tools, client_tools }: Selection, name: string): boolean =>
  tools.includes(name) || client_tools.some((tool) => tool.name === name);

/** A caller's or a host's tool keeps its name, and Midturn's own makes way. */
export function coreToolName(session: Selection, tool: CoreTool): string {
  let name: string = tool;
  while (hasTool(session, name)) name = `midturn_${name}`;
  return name;
}

export const isCoreTool = (session: Selection, name: string, tool: CoreTool): boolean =>
  hasTools(session) && name === coreToolName(session, tool);

export function coreToolsFor(session: Selection): ToolDefinition[] {
  if (!hasTools(session)) return [];
  return (Object.keys(CORE_TOOLS) as CoreTool[]).map((tool) => ({
    name: coreToolName(session, tool),
    ...CORE_TOOLS[tool],
  }));
}
