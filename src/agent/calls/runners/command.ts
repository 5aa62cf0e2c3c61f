// A `bash` command. It may run in the background, and needs a person's approval where there is no sandbox.

import type { ToolResult } from '../../../effects/effect.ts';
import type { InputBlock } from '../../../protocol/content.ts';
import { textBlock, textOf } from '../../../protocol/text.ts';
import { DEMO_MODEL } from '../../../providers/demo.ts';
import { backgroundInput, isBackground, unstreamedPart } from '../../../tools/builtin/bash.ts';
import { Terminal } from '../../../tools/terminal.ts';
import type { Tool } from '../../../tools/tool.ts';
import { choiceOf, isRunning } from '../../selectors.ts';
import type { Call, Job, Runner, SessionState, TurnState } from '../../state.ts';
import { startJob } from '../jobs.ts';
import { finishCall } from '../results.ts';
import { startTool } from './function.ts';
import { allowHosts, whyHostsAreRefused, whyHostsNeedApproval } from './hosts.ts';

const NO_BACKGROUND =
  'Not run: this session has background jobs turned off. Leave out `background`. To use a server, start it and use ' +
  'it in one call.';

const NO_PROXY = 'Not run: this session has allowed_hosts, and the server has no sandbox to enforce them.';

const NO_SANDBOX =
  "There is no working sandbox, so this command can do whatever the server's OS user can, such as read every " +
  "session's history. The server's log says how to get one.";

/** A killed command is gone well within this, unless the machine is overloaded. */
const DYING_MS = 5000;

export function commandRunner({ server, settings }: SessionState, name: string): Runner | undefined {
  const bash = name === 'bash' && server.toolbox.find(settings, name);
  if (!bash) return undefined;
  return {
    runsOn: 'server',
    inputSchema: bash.input_schema,
    whyUnrunnable,
    whyUnsafe,
    whyAsk: whyHostsNeedApproval,
    onApproved: allowHosts,
    start(session, turn, call) {
      if (isBackground(call.coercedInput)) startInBackground(session, turn, call, bash);
      else startTool(session, turn, call, bash, call.coercedInput, { isDetached: false, dyingMs: DYING_MS });
    },
    restOfResult,
  };
}

function whyUnrunnable(session: SessionState, call: Call): string | undefined {
  const { settings, server } = session;
  if (call.coercedInput.background === true && !settings.background_jobs) return NO_BACKGROUND;
  return settings.allowed_hosts && !server.toolbox.sandboxed ? NO_PROXY : whyHostsAreRefused(session, call);
}

/** The demo model needs no approval, since its one command is fixed. */
function whyUnsafe(session: SessionState): string | undefined {
  const { settings, server } = session;
  const isAccepted = server.settings.sandbox === 'off' || settings.may_run_unsandboxed;
  return server.toolbox.sandboxed || isAccepted || choiceOf(session).model === DEMO_MODEL ? undefined : NO_SANDBOX;
}

function startInBackground(session: SessionState, turn: TurnState, call: Call, bash: Tool): void {
  const { maxJobs } = session.server.settings;
  const running = [...session.jobs.values()].filter(isRunning).map(({ row }) => row.id);
  if (running.length >= maxJobs) {
    const advice = `Wait for one or kill one (${running.join(', ')}), or run this in the foreground.`;
    return finishCall(session, turn, call, 'error', `Not run: at most ${maxJobs} jobs can run at once. ${advice}`);
  }
  startTool(session, turn, call, bash, backgroundInput(call.coercedInput), { isDetached: true, dyingMs: DYING_MS });
  const { id } = startJob(session, turn, call, true).row;
  finishCall(session, turn, call, 'ok', `Started in the background as the job ${id}.`);
}

/** A command's result repeats its output. */
function restOfResult({ server }: SessionState, job: Job, { content, isError }: ToolResult): InputBlock[] {
  // A plugin may know from the whole result what it could not from single lines, so that replaces them.
  if (server.plugins.has('post_tool_call')) [job.output, job.unread] = [new Terminal([]), new Terminal([])];
  return job.output.text === '' ? content : [textBlock(unstreamedPart(textOf(content), isError))];
}
