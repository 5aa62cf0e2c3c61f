// The model's `task` tool, whose work is done by a child session.

import * as z from 'zod';
import { isBlank } from '../../../protocol/text.ts';
import type { Call, SessionState, TurnState } from '../../state.ts';
import { startChild } from '../../tasks/start.ts';
import { updateCall } from '../results.ts';
import { type CoreTool, coreDefinition, inputOrError } from './core.ts';

const TaskInput = z.object({
  prompt: z
    .string()
    .refine((prompt) => !isBlank(prompt), 'it is blank')
    .describe('All that it needs to know, and what to report'),
  title: z.string().optional().describe('A few words, for the user'),
});

const definition = coreDefinition(
  'task',
  TaskInput,
  'Hands a separable piece of long work to a sub-agent, and gives its last reply. It has your tools and your workdir, ' +
    'and sees nothing of this conversation but what the user writes mid-turn. Tasks that are next to each other in one ' +
    'reply run at the same time, so give each its own files. Do small things yourself.',
);

export const taskTool: CoreTool = { definition, runner: { runsOn: 'child', start } };

function start(session: SessionState, turn: TurnState, call: Call): void {
  const data = inputOrError(session, turn, call, TaskInput);
  if (!data) return;
  updateCall(session, turn, call, { state: 'running' });
  startChild(session, turn, call.row.call_id, data);
}
