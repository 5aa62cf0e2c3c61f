// A call that a steer skipped can be run once more in its turn, by its id, so that the model need not write it again.

import * as z from 'zod';
import type { Rerun } from '../../../db/schema.ts';
import { callsIn } from '../../../db/views.ts';
import type { Window } from '../../../prompt/window.ts';
import type { Block } from '../../../protocol/content.ts';
import { hasTools } from '../../../tools/toolbox.ts';
import { setEffect, updateTurn } from '../../outputs.ts';
import type { Call, SessionState, TurnState } from '../../state.ts';
import { finishCall } from '../results.ts';
import { type CoreTool, coreDefinition, coreToolName, failingRunner } from './core.ts';

/** Results are stored and steers are not, so this has to make sense once the steer is forgotten. */
const SKIPPED = 'Skipped: the user stepped in before this call started, so it did not run.';

export const runSkippedTool: CoreTool = {
  definition: coreDefinition(
    'run_skipped',
    z.object({ call_id: z.string().describe("As the skipped call's result gives it") }),
    'Runs a call that was skipped in this turn because the user wrote, with the input that it had, and gives its ' +
      'result. Use it in place of writing the call again, and only if what the user wrote still allows that call.',
  ),
  // A call that names a skipped call is planned as that call, so only the others come here.
  runner: failingRunner(
    'Nothing was run: that call_id is not of a call that was skipped in this turn, or it has been used, or the call ' +
      'has been summarised since. If the call has not run and is still wanted, write it again.',
  ),
};

export function skipCall(session: SessionState, turn: TurnState, call: Call): void {
  const { call_id, malformed } = call.row;
  if (call.check === 'running') setEffect(session, turn, `call:${call_id}`, null);
  if (malformed || call.runner === runSkippedTool.runner) return finishCall(session, turn, call, 'skipped', SKIPPED);
  updateTurn(session, turn, { skipped_calls: [...(turn.row.skipped_calls ?? []), call_id] });
  const how = `call ${coreToolName(session, runSkippedTool)} with ${JSON.stringify({ call_id })}`;
  finishCall(session, turn, call, 'skipped', `${SKIPPED} To run it as it is, in this turn, ${how}.`);
}

/** Returns the calls that a new reply runs again, and uses up their ids. Any other call of `run_skipped` stays one. */
export function takeReruns(session: SessionState, turn: TurnState, window: Window, reply: Block[]): Rerun[] | null {
  const asked = reply
    .filter((block) => block.type === 'tool_use')
    .filter(({ name }) => name === coreToolName(session, runSkippedTool));
  if (asked.length === 0 || !hasTools(session.settings)) return null;
  const unused = new Set(turn.row.skipped_calls);
  const calls = window.messages.filter(({ turn_id }) => turn_id === turn.row.id).flatMap(callsIn);
  const byId = new Map<unknown, Rerun>(calls.map((call) => [call.id, call]));
  const reruns = asked.flatMap(({ id, input }) => {
    const skipped = byId.get(input.call_id);
    return skipped && unused.delete(skipped.id) ? { id, name: skipped.name, input: skipped.input } : [];
  });
  updateTurn(session, turn, { skipped_calls: [...unused] });
  return reruns;
}
