import { deadlineTimer, type Report } from '../../effects/effect.ts';
import type { CallFacts } from '../../plugins/host.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import { inSeconds } from '../../time.ts';
import { backgroundInput, isBackground } from '../../tools/builtin/bash.ts';
import { isCoreTool } from '../../tools/core.ts';
import { addSecrets } from '../../tools/secret-mask.ts';
import type { Tool } from '../../tools/tool.ts';
import { homeOf, workdirOf } from '../../workspace/workspace.ts';
import type { Admitted } from '../command.ts';
import { originOf } from '../origin.ts';
import { type Call, isRunning, type TurnState } from '../turn/state.ts';
import { finishCall, updateCall } from './calls.ts';
import { startJobCall } from './job-tool.ts';
import { activeTurnId, endJob, jobOfCall, startJob } from './jobs.ts';
import { NOTHING_TO_RERUN } from './skipped.ts';
import { emit, emitFailure, type SessionState, setEffect } from './state.ts';
import { NO_SANDBOX, rememberApproval, waitsForLackOfSandbox } from './unsandboxed.ts';
import { asWaiting } from './waiting.ts';

// A planned call is checked by the plugins, perhaps approved, and handed to whoever runs it. `next` says when.

const MALFORMED = 'The input was not a JSON object, or was nested too deep.';

const NO_BACKGROUND =
  'Not run: this session has background jobs turned off. Leave out `background`. To use a server, start it and use ' +
  'it in one call.';

const factsOf = ({ settings }: SessionState, turn: TurnState, { row, input }: Call): CallFacts => ({
  ...originOf(settings, turn.row),
  call_id: row.call_id,
  name: row.name,
  input,
});

export function checkCall(session: SessionState, turn: TurnState, call: Call): void {
  const { settings, server } = session;
  const clientTool = settings.client_tools.find(({ name }) => name === call.row.name);
  const fault = whyUnrunnable(session, call, !!clientTool);
  if (fault) return finishCall(session, turn, call, 'error', fault);
  if (!clientTool && !server.plugins.has('pre_tool_call')) return passCall(session, turn, call);
  call.check = 'running';
  const facts = factsOf(session, turn, call);
  setEffect(session, turn, `call:${call.row.call_id}`, { type: 'check_call', facts, clientTool });
}

function whyUnrunnable({ settings, server }: SessionState, { row, input }: Call, isClients: boolean) {
  const { name, malformed } = row;
  // A call of `run_skipped` that names a skipped call has been planned as that call.
  if (isCoreTool(settings, name, 'run_skipped')) return malformed ? MALFORMED : NOTHING_TO_RERUN;
  const isServers = !!server.toolbox.find(settings, name);
  if (!isServers && !isClients && !isCoreTool(settings, name, 'job'))
    return `There is no tool named ${JSON.stringify(name)}.`;
  if (malformed) return MALFORMED;
  const wantsJob = isServers && name === 'bash' && input.background === true;
  return wantsJob && !settings.background_jobs ? NO_BACKGROUND : undefined;
}

/** A call that has left memory is checked again, since its variables are not stored. */
export function takeCallCheck(
  session: SessionState,
  turn: TurnState,
  call: Call,
  { blocked, failure, misfit, ask, env }: Report & { type: 'call_checked' },
): void {
  call.check = 'passed';
  call.env = env;
  emitFailure(session, turn.row.id, failure);
  if (blocked !== undefined) finishCall(session, turn, call, 'denied', blocked);
  else if (misfit) finishCall(session, turn, call, 'error', misfit);
  else passCall(session, turn, call, ask);
}

/** Notes any reason to ask a person first. An approval that has been given stands. */
function passCall(session: SessionState, turn: TurnState, call: Call, pluginsReason?: string): void {
  call.check = 'passed';
  const reason = [waitsForLackOfSandbox(session, call) && NO_SANDBOX, pluginsReason].filter(Boolean).join('\n');
  if (reason && call.row.state === 'planned') updateCall(session, turn, call, { reason });
}

export function startCall(session: SessionState, turn: TurnState, call: Call): void {
  const { settings, server } = session;
  const { row, input } = call;
  const { call_id, name } = row;
  const tool = server.toolbox.find(settings, name);
  emit(session, row.turn_id, { type: 'tool.started', call_id, name, input }, row.reply);
  if (isCoreTool(settings, name, 'job')) startJobCall(session, turn, call);
  else if (!tool) awaitAnswer(session, turn, call, 'result');
  else if (name === 'bash' && isBackground(input)) detach(session, turn, call, tool);
  else runTool(session, turn, call, tool, input);
}

function runTool(session: SessionState, turn: TurnState, call: Call, tool: Tool, input: Call['input']): void {
  const { settings, server } = session;
  const { call_id } = call.row;
  const [workdir, home] = [workdirOf(settings, server.settings), homeOf(settings, server.settings)];
  const place = { workdir, home, gitDir: settings.git_dir, network: settings.network };
  const facts = factsOf(session, turn, call);
  const isManaged = settings.workdir === null;
  session.secrets = addSecrets(session.secrets, call.env);
  updateCall(session, turn, call, { state: 'running' });
  setEffect(session, turn, `call:${call_id}`, {
    type: 'run_tool',
    facts,
    tool,
    input,
    place,
    env: call.env,
    secrets: session.secrets,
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
  emit(session, turn_id, { type: 'tool.waiting', ...asWaiting(session, call) }, reply);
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
  } else if (answer.approved) {
    if (answer.remember) rememberApproval(session, call);
    approve(session, turn, call, answer.sender_id);
  } else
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
