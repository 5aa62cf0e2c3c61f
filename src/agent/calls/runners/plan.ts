// The model's `plan` tool. The plan is part of the history's state, so a fork gets the one that its turn left.

import * as z from 'zod';
import { Plan } from '../../../protocol/plan.ts';
import { emit, updateHistory } from '../../outputs.ts';
import type { Call, SessionState, TurnState } from '../../state.ts';
import { finishCall } from '../results.ts';
import { type CoreTool, coreDefinition, inputOrError } from './core.ts';

const PlanInput = z.object({ steps: Plan });

const definition = coreDefinition(
  'plan',
  PlanInput,
  'Shows the user your plan, in place of the last one, so give every step each time. Use it for work of several ' +
    'steps, and again when one is done or the user changes the course. Call it in the same reply as your next action.',
);

export const planTool: CoreTool = {
  definition,
  runner: { runsOn: 'core', readOnly: true, inputSchema: definition.input_schema, start },
};

function start(session: SessionState, turn: TurnState, call: Call): void {
  const plan = inputOrError(session, turn, call, PlanInput)?.steps;
  if (!plan) return;
  updateHistory(session, { plan });
  emit(session, turn.row.id, { type: 'plan.updated', plan });
  finishCall(session, turn, call, 'ok', 'The plan is updated.');
}
