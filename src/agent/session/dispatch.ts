import type { CallCheck, CallFacts } from '../../plugins/host.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import { inSeconds } from '../../time.ts';
import { backgroundInput, isBackground } from '../../tools/bash.ts';
import type { Tool } from '../../tools/tool.ts';
import { jobToolName } from '../../tools/toolbox.ts';
import { homeOf, workdirOf } from '../../tools/workspace.ts';
import type { Admitted } from '../command.ts';
import { deadlineTimer } from '../effects/effect.ts';
import { originOf } from '../origin.ts';
import { type Call, isRunning, type TurnState } from '../turn/state.ts';
import { finishCall, updateCall } from './calls.ts';
import { startJobCall } from './job-tool.ts';
import { activeTurnId, endJob, jobOfCall, startJob } from './jobs.ts';
import { emit, emitFailure, type SessionState, setEffect } from './state.ts';
import { asWaiting } from './waiting.ts';

// A planned call is checked by the plugins, perhaps approved, and handed to whoever runs it. `next` says when.

const MALFORMED = 'The input was not a JSON object, or was nested too deep.';

export const isJobTool = ({ settings, counters }: SessionState, name: string) =>
  counters.history.has_job_tool && name === jobToolName(settings);

const factsOf = ({ settings }: SessionState, turn: TurnState, { row, input }: Call): CallFacts => ({
  ...originOf(settings, turn.row),
  call_id: row.call_id,
  name: row.name,
  input,
});

export function checkCall(session: SessionState, turn: TurnState, call: Call): void {
  const { settings, server } = session;
  const { call_id, name, malformed } = call.row;
  const isClients = settings.client_tools.some((tool) => tool.name === name);
  const exists = server.toolbox.find(settings, name) || isClients || isJobTool(session, name);
  if (!exists) finishCall(session, turn, call, 'error', `There is no tool named ${JSON.stringify(name)}.`);
  else if (malformed) finishCall(session, turn, call, 'error', MALFORMED);
  else if (!server.plugins.has('pre_tool_call')) call.check = 'passed';
  else {
    call.check = 'running';
    setEffect(session, turn, `call:${call_id}`, { type: 'check_call', facts: factsOf(session, turn, call) });
  }
}

/** A call that has left memory is checked again, since its variables are not stored. An approval stands. */
export function takeCallCheck(session: SessionState, turn: TurnState, call: Call, check: CallCheck): void {
  const { blocked, failure, ask, env } = check;
  call.check = 'passed';
  call.env = env;
  emitFailure(session, turn.row.id, failure);
  if (blocked !== undefined) finishCall(session, turn, call, 'denied', blocked);
  else if (ask && call.row.state === 'planned') updateCall(session, turn, call, { reason: ask });
}

export function startCall(session: SessionState, turn: TurnState, call: Call): void {
  const { settings, server } = session;
  const { row, input } = call;
  const { call_id, name } = row;
  const tool = server.toolbox.find(settings, name);
  emit(session, row.turn_id, { type: 'tool.started', call_id, name, input }, row.reply);
  if (isJobTool(session, name)) startJobCall(session, turn, call);
  else if (!tool) awaitAnswer(session, turn, call, 'result');
  else if (name === 'bash' && settings.background_jobs && isBackground(input)) detach(session, turn, call, tool);
  else runTool(session, turn, call, tool, input);
}

function runTool(session: SessionState, turn: TurnState, call: Call, tool: Tool, input: Call['input']): void {
  const { settings, server } = session;
  const { call_id } = call.row;
  const [workdir, home] = [workdirOf(settings, server.settings), homeOf(settings, server.settings)];
  const place = { workdir, home, gitDir: settings.git_dir, network: settings.network };
  const facts = factsOf(session, turn, call);
  const isManaged = settings.workdir === null;
  updateCall(session, turn, call, { state: 'running' });
  setEffect(session, turn, `call:${call_id}`, {
    type: 'run_tool',
    facts,
    tool,
    input,
    place,
    env: call.env,
    isManaged,
  });
}

function detach(session: SessionState, turn: TurnState, call: Call, bash: Tool): void {
  const { maxJobs } = session.server.settings;
  const running = [...session.jobs.values()].filter(isRunning).map(({ row }) => row.id);
  if (running.length >= maxJobs) {
    const advice = `Wait for one or kill one (${running.join(', ')}), or run this in the foreground.`;
    return finishCall(session, turn, call, 'error', `Not run: at most ${maxJobs} jobs can run at once. ${advice}`);
  }
  runTool(session, turn, call, bash, backgroundInput(call.input));
  const { id } = startJob(session, turn, call, true).row;
  finishCall(session, turn, call, 'ok', `Started in the background as the job ${id}.`);
}

/** Makes a call wait, until its deadline, for an approval or for the client's result. */
export function awaitAnswer(session: SessionState, turn: TurnState, call: Call, answer: WaitingCall['for']): void {
  const { turn_id, reply } = call.row;
  const seconds = session.settings.wait_timeout_seconds;
  const state = answer === 'approval' ? 'waiting' : 'running';
  updateCall(session, turn, call, { state, deadline: inSeconds(seconds) });
  emit(session, turn_id, { type: 'tool.waiting', ...asWaiting(call) }, reply);
  startDeadline(session, turn, call);
}

export function startDeadline(session: SessionState, turn: TurnState, { row }: Call): void {
  setEffect(session, turn, `deadline:${row.call_id}`, deadlineTimer(row));
}

/** A deadline may have passed while no server ran, and its timer have yet to fire. */
const isInTime = ({ deadline }: { deadline: string | null }) => deadline !== null && Date.parse(deadline) > Date.now();

/** Takes an answer if the call is waiting for it, so of two answers only the first counts. */
export function answerCall(session: SessionState, answer: Admitted<'approve' | 'post_result'>): string | undefined {
  const { turn } = session;
  const job = jobOfCall(session, answer.call_id);
  if (job && isInTime(job.row) && answer.type === 'post_result') {
    emitFailure(session, activeTurnId(session, job), answer.failure);
    endJob(session, job, { status: answer.is_error ? 'error' : 'ok' }, answer.content);
    return answer.call_id;
  }
  const call = turn?.calls.find(({ row }) => row.call_id === answer.call_id);
  if (!turn || !call || !isInTime(call.row) || (call.row.state === 'waiting') !== (answer.type === 'approve'))
    return undefined;
  if (answer.type === 'post_result') {
    emitFailure(session, turn.row.id, answer.failure);
    finishCall(session, turn, call, answer.is_error ? 'error' : 'ok', answer.content);
  } else if (answer.approved) approve(session, turn, call, answer.sender_id);
  else
    finishCall(session, turn, call, 'denied', `The user denied this call${answer.reason ? `: ${answer.reason}` : '.'}`);
  return answer.call_id;
}

function approve(session: SessionState, turn: TurnState, call: Call, approved_by: string | null): void {
  const { turn_id, call_id, name } = call.row;
  updateCall(session, turn, call, { state: 'approved', deadline: null, approved_by });
  // A plugin's variables may have expired during the wait.
  if (call.env) call.check = 'due';
  emit(session, turn_id, { type: 'tool.approved', call_id, name, approved_by });
}
