// A call is planned, checked by the plugins, perhaps approved, and handed to its runner. `next` says when.
import type { CallRow, MessageRow } from '../../db/schema.ts';
import { callsIn } from '../../db/views.ts';
import type { CheckedCall } from '../../effects/effect.ts';
import { coerceInput } from '../../tools/coerce.ts';
import { Terminal } from '../../tools/terminal.ts';
import { emit, emitFailure, setEffect } from '../outputs.ts';
import { callFacts, hasFamily } from '../selectors.ts';
import type { Call, SessionState, TurnState } from '../state.ts';
import { finishCall, updateCall } from './results.ts';
import { runnerFor } from './runners.ts';

const PLANNED = {
  state: 'planned',
  deadline: null,
  outcome: null,
  result: null,
  reason: null,
  approved_by: null,
} as const;

const MALFORMED = 'The input was not a JSON object, or was nested too deep.';

export function newCall(session: SessionState, row: CallRow, input: Call['input']): Call {
  const runner = runnerFor(session, row.name);
  const coercedInput = runner.inputSchema ? coerceInput(input, runner.inputSchema) : input;
  return {
    row,
    input,
    coercedInput,
    runner,
    check: 'due',
    hasWaited: row.state !== 'planned',
    output: new Terminal([]),
  };
}

export function planCalls(session: SessionState, turn: TurnState, message: MessageRow, malformed: Set<string>): void {
  const [{ session_id, id: turn_id }, reply] = [turn.row, message.position];
  for (const [place, { id, name, input }] of callsIn(message).entries()) {
    const row = { ...PLANNED, session_id, turn_id, reply, place, call_id: id, name, malformed: malformed.has(id) };
    turn.calls.push(newCall(session, row, input));
    if (hasFamily(session)) session.familyCallIds.add(id);
    session.outputs.changes.push({ type: 'call', row });
  }
}

export function checkCall(session: SessionState, turn: TurnState, call: Call): void {
  const { row, runner } = call;
  const fault = row.malformed ? MALFORMED : runner.whyUnrunnable?.(session, call);
  if (fault) return finishCall(session, turn, call, 'error', fault);
  const { definition } = runner;
  if (!definition && !session.server.plugins.has('pre_tool_call')) return takeCallCheck(session, turn, call, {});
  call.check = 'running';
  setEffect(session, turn, `call:${row.call_id}`, {
    type: 'check_call',
    facts: callFacts(session, turn, call),
    definition,
  });
}

/** A call that has left memory is checked again, since its variables are not stored. An approval that it has stands. */
export function takeCallCheck(session: SessionState, turn: TurnState, call: Call, checked: CheckedCall): void {
  const { blocked, failure, misfit, ask, env } = checked;
  call.check = 'passed';
  call.env = env;
  emitFailure(session, turn.row.id, failure);
  if (blocked !== undefined) return finishCall(session, turn, call, 'denied', blocked);
  if (misfit) return finishCall(session, turn, call, 'error', misfit);
  const reason = [call.runner.whyUnsafe?.(session), call.runner.whyAsk?.(session, call), ask]
    .filter(Boolean)
    .join('\n');
  if (reason && call.row.state === 'planned') updateCall(session, turn, call, { reason });
}

export function startCall(session: SessionState, turn: TurnState, call: Call): void {
  const { turn_id, call_id, name, reply } = call.row;
  emit(session, turn_id, { type: 'tool.started', call_id, name, input: call.input }, reply);
  call.runner.start(session, turn, call);
}
