// Every call ends here, with exactly one result.
import type { CallRow } from '../../db/schema.ts';
import { digest } from '../../ids.ts';
import { hasForgery } from '../../prompt/markers/defang.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { NEVER_STARTED, textBlock, textsIn } from '../../protocol/text.ts';
import type { Outcome } from '../../protocol/tools.ts';
import { cutResults } from '../../tools/budget.ts';
import { resultOf } from '../../tools/output.ts';
import { appendMessage } from '../model/history.ts';
import { emit, emitWait, setEffect } from '../outputs.ts';
import type { Call, SessionState, TurnEnd, TurnState } from '../state.ts';
import { updateWaiting } from './waiting.ts';

export const LOST_CALL = 'The server lost track of this call: outcome unknown. Check before running it again.';

/** Answers every call that its turn's end leaves open, since a call with no result would break the session. */
export function abandonCalls(session: SessionState, turn: TurnState, { status, reason }: TurnEnd): void {
  const wasLost = reason === 'server_restart' || status === 'failed';
  const why = wasLost ? LOST_CALL : 'Interrupted before it finished.';
  for (const call of turn.calls.filter(({ row }) => !row.outcome)) {
    const { state } = call.row;
    const outcome = state === 'running' || (state === 'waiting' && !wasLost) ? 'interrupted' : 'skipped';
    const texts = state === 'running' ? [call.output.text, why] : [NEVER_STARTED];
    finishCall(session, turn, call, outcome, texts.map(textBlock));
  }
}

/** Gives a call its result. Each result is stored as it comes, and after a reply's last they become one message. */
export function finishCall(
  session: SessionState,
  turn: TurnState,
  call: Call,
  outcome: Outcome,
  content: string | InputBlock[],
): void {
  const { call_id, turn_id, name, reply } = call.row;
  const blocks = typeof content === 'string' ? [textBlock(content)] : content;
  // A client's call still waits once it is moved, so `endJob` tells a root of its end.
  const stillWaits = outcome === 'background' && call.runner.runsOn === 'client';
  const emitEnd = call.hasWaited && !stillWaits ? emitWait : emit;
  const repeat = noteRepeat(turn, call, outcome);
  const result = resultOf(
    call_id,
    repeat ? [...blocks, textBlock(repeat)] : blocks,
    outcome !== 'ok' && outcome !== 'background',
  );
  updateCall(session, turn, call, { state: 'finished', deadline: null, outcome, result });
  if (hasForgery(textsIn(result.content), session.settings.marker_key))
    emit(session, turn_id, { type: 'marker.defanged', source: name });
  emitEnd(session, turn_id, { type: 'tool.finished', call_id, name, outcome, result: result.content }, reply + 1);
  if (turn.calls.some(({ row }) => !row.outcome)) return;
  const results = cutResults(turn.calls.flatMap(({ row }) => row.result ?? []));
  session.server.toolbox.seenFiles.noteDelivered(session.settings.id, results);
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

const FAILURES_BEFORE_NOTICE = 3;

/** Counts the failures of each call since anything last changed, and returns a notice for a model that keeps repeating one. */
function noteRepeat({ failures }: TurnState, { row, input, runner }: Call, outcome: Outcome): string | undefined {
  if (outcome === 'ok' && !runner.readOnly) failures.clear();
  if (outcome !== 'error' && outcome !== 'denied') return undefined;
  const key = digest(JSON.stringify([row.name, Object.entries(input).sort(([a], [b]) => (a < b ? -1 : 1))]));
  const count = (failures.get(key) ?? 0) + 1;
  failures.set(key, count);
  if (count < FAILURES_BEFORE_NOTICE) return undefined;
  return `[Notice from the server: this same call has now failed ${count} times. Do not repeat it as it is. Try another way, or tell the user what is in the way.]`;
}
