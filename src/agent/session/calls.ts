import type { CallRow, MessageRow } from '../../db/schema.ts';
import { hasForgery } from '../../prompt/markers/forgery.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { textBlock, textsIn } from '../../protocol/text.ts';
import type { Outcome } from '../../protocol/tools.ts';
import { cutResults, newOutput } from '../../tools/budget.ts';
import { resultOf } from '../../tools/output.ts';
import { callsIn } from '../stored-calls.ts';
import type { Call, TurnEnd, TurnState } from '../turn/state.ts';
import { appendMessage } from './history.ts';
import { noteRepeat } from './repeats.ts';
import { emit, type SessionState, setEffect } from './state.ts';
import { updateWaiting } from './waiting.ts';

// A call is planned, and in the end it is finished with one result. `dispatch.ts` has what lies between.

const PLANNED = {
  state: 'planned',
  deadline: null,
  outcome: null,
  result: null,
  reason: null,
  approved_by: null,
} as const;

export const LOST_CALL = 'The server lost track of this call: outcome unknown. Check before running it again.';

export function newCall({ server, settings }: SessionState, row: CallRow, input: Call['input']): Call {
  const readOnly = server.toolbox.find(settings, row.name)?.read_only ?? false;
  return { row, input, readOnly, check: 'due', output: newOutput() };
}

export function planCalls(session: SessionState, turn: TurnState, message: MessageRow, malformed: Set<string>): void {
  const [{ session_id, id: turn_id }, reply] = [turn.row, message.position];
  for (const [place, { id, name, input }] of callsIn(message).entries()) {
    const row = { ...PLANNED, session_id, turn_id, reply, place, call_id: id, name, malformed: malformed.has(id) };
    turn.calls.push(newCall(session, row, input));
    session.outputs.changes.push({ type: 'call', row });
  }
}

/** Answers every call that its turn's end leaves open, since a call with no result would break the session. */
export function abandonCalls(session: SessionState, turn: TurnState, { status, reason }: TurnEnd): void {
  const wasLost = reason === 'server_restart' || status === 'failed';
  const why = wasLost ? LOST_CALL : 'Interrupted before it finished.';
  for (const call of turn.calls.filter(({ row }) => !row.outcome)) {
    const { state } = call.row;
    const outcome = state === 'running' || (state === 'waiting' && !wasLost) ? 'interrupted' : 'skipped';
    const texts = state === 'running' ? [call.output.text, why] : ['Skipped: the turn ended before this call started.'];
    finishCall(session, turn, call, outcome, texts.map(textBlock));
  }
}

/** Gives a call its result. Each is stored as it comes, and the last of a reply's turns them into one message. */
export function finishCall(
  session: SessionState,
  turn: TurnState,
  call: Call,
  outcome: Outcome,
  content: string | InputBlock[],
): void {
  const { call_id, turn_id, name, reply } = call.row;
  const blocks = typeof content === 'string' ? [textBlock(content)] : content;
  const repeat = noteRepeat(turn, call, outcome);
  const result = resultOf(
    call_id,
    repeat ? [...blocks, textBlock(repeat)] : blocks,
    outcome !== 'ok' && outcome !== 'background',
  );
  updateCall(session, turn, call, { state: 'finished', deadline: null, outcome, result });
  if (hasForgery(textsIn(result.content), session.settings.marker_key))
    emit(session, turn_id, { type: 'marker.defanged', source: name });
  emit(session, turn_id, { type: 'tool.finished', call_id, name, outcome, result: result.content }, reply + 1);
  if (turn.calls.some(({ row }) => !row.outcome)) return;
  const results = cutResults(turn.calls.flatMap(({ row }) => row.result ?? []));
  appendMessage(session, { role: 'user', content: results, turn_id });
  for (const finished of turn.calls) updateCall(session, turn, finished, { result: null });
  turn.calls = [];
}

export function updateCall(session: SessionState, turn: TurnState, call: Call, fields: Partial<CallRow>): void {
  const { deadline, call_id } = call.row;
  call.row = { ...call.row, ...fields };
  session.outputs.changes.push({ type: 'call', row: call.row });
  if (turn.effects.has(`deadline:${call_id}`)) setEffect(session, turn, `deadline:${call_id}`, null);
  if (call.row.deadline !== deadline) updateWaiting(session, turn);
}
