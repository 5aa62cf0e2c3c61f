// What the tools that a session answers itself have in common.

import * as z from 'zod';
import type { ToolDefinition } from '../../../protocol/tools.ts';
import { hasTool } from '../../../tools/toolbox.ts';
import type { Runner, SessionState } from '../../state.ts';
import { finishCall } from '../results.ts';

export interface CoreTool {
  definition: ToolDefinition;
  runner: Runner;
}

export function coreDefinition(name: string, input: z.ZodObject, description: string): ToolDefinition {
  const { $schema: _, ...input_schema } = z.toJSONSchema(input, { io: 'input' });
  return { name, description, input_schema } as ToolDefinition;
}

/** A caller's or a plugin's tool keeps its name, and Midturn's own gets a prefix. */
export function coreToolName({ settings }: SessionState, { definition }: CoreTool): string {
  let { name } = definition;
  while (hasTool(settings, name)) name = `midturn_${name}`;
  return name;
}

export const failingRunner = (error: string): Runner => ({
  runsOn: 'core',
  whyUnrunnable: () => error,
  start: (session, turn, call) => finishCall(session, turn, call, 'error', error),
});
