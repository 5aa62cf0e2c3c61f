// What the tools that a session answers itself have in common.

import * as z from 'zod';
import { describeIssues } from '../../../protocol/errors.ts';
import { withoutNulls } from '../../../protocol/json.ts';
import type { ToolDefinition } from '../../../protocol/tools.ts';
import { hasTool } from '../../../tools/toolbox.ts';
import type { Call, Runner, SessionState, TurnState } from '../../state.ts';
import { finishCall } from '../results.ts';

export interface CoreTool {
  definition: ToolDefinition;
  runner: Runner;
}

export function coreDefinition(name: string, input: z.ZodObject, description: string): ToolDefinition {
  const { $schema: _, ...input_schema } = z.toJSONSchema(input, { io: 'input' });
  return { name, description, input_schema } as ToolDefinition;
}

/** Returns a call's input if it fits, and otherwise gives the call an error result. */
export function inputOrError<Input>(
  session: SessionState,
  turn: TurnState,
  call: Call,
  schema: z.ZodType<Input>,
): Input | undefined {
  const { data, error } = schema.safeParse(withoutNulls(call.coercedInput));
  if (error) finishCall(session, turn, call, 'error', `The input does not fit: ${describeIssues(error)}.`);
  return data;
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
