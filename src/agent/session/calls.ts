import type { CallRow } from '../../db/schema.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { textBlock, textsIn } from '../../protocol/text.ts';
import type { Outcome, WaitingCall } from '../../protocol/tools.ts';
import type { Reply } from '../../providers/reply.ts';
import { inSeconds } from '../../time.ts';
import { cutResults, HeadAndTail, RESULT_BUDGET } from '../../tools/budget.ts';
import { resultOf } from '../../tools/output.ts';
import { workdirOf } from '../../tools/workspace.ts';
import type { Admitted } from '../command.ts';
import { hasForgery } from '../steer/forgery.ts';
import type { Call, TurnEnd, TurnState } from '../turn/state.ts';
import { appendMessage } from './history.ts';
import { unpausedStatus } from './queue.ts';
import { emit, type SessionState, setEffect, updateTurn } from './state.ts';

// A call is planned, checked by the plugins, perhaps approved, run and finished. `next` says when.

const PLANNED = { state: 'planned', deadline: null, outcome: null, result: null } as const;
const MALFORMED = 'The input was not a JSON object, or was nested too deep.';
const SKIPPED = 'Skipped: the user sent a message before this call started. Read it first.';

export function newCall({ server, settings }: SessionState, row: CallRow, input: Call['input']): Call {
  const readOnly = server.toolbox.find(settings, row.name)?.read_only ?? false;
  return { row, input, readOnly, check: 'due', output: new HeadAndTail(RESULT_BUDGET) };
}

export function planCalls(session: SessionState, turn: TurnState, reply: number, { content, malformed }: Reply): void {
  const { session_id, id: turn_id } = turn.row;
  for (const [place, { id, name, input }] of content.filter((block) => block.type === 'tool_use').entries()) {
    const row = { ...PLANNED, session_id, turn_id, reply, place, call_id: id, name, malformed: malformed.has(id) };
    turn.calls.push(newCall(session, row, input));
    session.outputs.changes.push({ type: 'call', row });
  }
}

export function checkCall(session: SessionState, turn: TurnState, call: Call): void {
  const { settings, server } = session;
  const { session_id, turn_id, call_id, name, malformed } = call.row;
  const exists = server.toolbox.find(settings, name) || settings.client_tools.some((tool) => tool.name === name);
  if (!exists) finishCall(session, turn, call, 'error', `There is no tool named ${JSON.stringify(name)}.`);
  else if (malformed) finishCall(session, turn, call, 'error', MALFORMED);
  else if (!server.plugins.has('pre_tool_call')) call.check = 'passed';
  else {
    call.check = 'running';
    const facts = { session_id, turn_id, call_id, name, input: call.input };
    setEffect(session, turn, `call:${call_id}`, { type: 'check_call', facts });
  }
}

export function startCall(session: SessionState, turn: TurnState, call: Call): void {
  const { settings, server } = session;
  const { row, input } = call;
  const { call_id, name } = row;
  const tool = server.toolbox.find(settings, name);
  emit(session, row.turn_id, { type: 'tool.started', call_id, name, input }, row.reply);
  if (!tool) return awaitAnswer(session, turn, call, 'result');
  updateCall(session, turn, call, { state: 'running' });
  const workdir = workdirOf(settings, server.settings.dataDir);
  const place = { workdir, network: settings.network, isManaged: settings.workdir === null };
  setEffect(session, turn, `call:${call_id}`, { type: 'run_tool', call_id, tool, input, ...place });
}

/** Makes a call wait, until its deadline, for an approval or for the client's result. */
export function awaitAnswer(session: SessionState, turn: TurnState, call: Call, answer: WaitingCall['for']): void {
  const { call_id, turn_id, reply } = call.row;
  const seconds = session.settings.wait_timeout_seconds;
  const state = answer === 'approval' ? 'waiting' : 'running';
  updateCall(session, turn, call, { state, deadline: inSeconds(seconds) });
  emit(session, turn_id, { type: 'tool.waiting', ...asWaiting(call) }, reply);
  const report = { type: 'deadline_passed', call_id } as const;
  setEffect(session, turn, `deadline:${call_id}`, { type: 'timer', ms: seconds * 1000, report });
}

/** Takes an answer if the call is waiting for it, so of two answers only the first counts. */
export function answerCall(session: SessionState, answer: Admitted<'approve' | 'post_result'>): string | undefined {
  const { turn } = session;
  const call = turn?.calls.find(({ row }) => row.call_id === answer.call_id);
  if (!turn || !call?.row.deadline || (call.row.state === 'waiting') !== (answer.type === 'approve')) return undefined;
  if (answer.type === 'post_result') finishCall(session, turn, call, answer.is_error ? 'error' : 'ok', answer.content);
  else if (answer.approved) updateCall(session, turn, call, { state: 'approved', deadline: null });
  else
    finishCall(session, turn, call, 'denied', `The user denied this call${answer.reason ? `: ${answer.reason}` : '.'}`);
  return answer.call_id;
}

export function expireCall(session: SessionState, turn: TurnState, call: Call): void {
  const why = `Denied: no ${asWaiting(call).for} came within ${session.settings.wait_timeout_seconds} seconds.`;
  finishCall(session, turn, call, 'denied', why);
}

export function skipCall(session: SessionState, turn: TurnState, call: Call): void {
  finishCall(session, turn, call, 'skipped', SKIPPED);
}

/** Answers every call that its turn's end leaves open, since a call with no result would break the session. */
export function abandonCalls(session: SessionState, turn: TurnState, { status, reason }: TurnEnd): void {
  const wasLost = reason === 'server_restart' || status === 'failed';
  const why = wasLost
    ? 'The server lost track of this call: outcome unknown. Check before running it again.'
    : 'Interrupted before it finished.';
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
  const { call_id, turn_id, name } = call.row;
  const result = resultOf(call_id, content, outcome !== 'ok');
  updateCall(session, turn, call, { state: 'finished', deadline: null, outcome, result });
  if (hasForgery(textsIn(result.content), session.settings.marker_key))
    emit(session, turn_id, { type: 'marker.defanged', source: name });
  emit(session, turn_id, { type: 'tool.finished', call_id, name, outcome });
  if (turn.calls.some(({ row }) => !row.outcome)) return;
  const results = cutResults(turn.calls.flatMap(({ row }) => row.result ?? []));
  appendMessage(session, { role: 'user', content: results, turn_id });
  for (const finished of turn.calls) updateCall(session, turn, finished, { result: null });
  turn.calls = [];
}

/** Stores a change to a call, and keeps the turn's `waiting_for` and status in step with it. */
function updateCall(session: SessionState, turn: TurnState, call: Call, fields: Partial<CallRow>): void {
  const { deadline, call_id } = call.row;
  call.row = { ...call.row, ...fields };
  session.outputs.changes.push({ type: 'call', row: call.row });
  if (call.row.deadline === deadline) return;
  if (deadline) setEffect(session, turn, `deadline:${call_id}`, null);
  const waiting_for = turn.calls.filter(({ row }) => row.deadline).map(asWaiting);
  const status = turn.row.status === 'paused' ? 'paused' : unpausedStatus(waiting_for);
  updateTurn(session, turn, { waiting_for, status });
}

const asWaiting = ({ row: { call_id, name, state }, input }: Call): WaitingCall => ({
  call_id,
  name,
  input,
  for: state === 'waiting' ? 'approval' : 'result',
});
