// A tool whose `run` is called in this process: a built-in one, a plugin's or an MCP server's.

import { networkKeyOf } from '../../../db/views.ts';
import { addSecrets } from '../../../tools/secret-mask.ts';
import { Terminal } from '../../../tools/terminal.ts';
import type { Tool } from '../../../tools/tool.ts';
import { checkpointTarget, homeOf, workdirOf } from '../../../workspace/workspace.ts';
import { setEffect } from '../../outputs.ts';
import { callFacts, rootOf } from '../../selectors.ts';
import type { Call, Runner, SessionState, TurnState } from '../../state.ts';
import { updateCall } from '../results.ts';

export function functionRunner({ server, settings, turn }: SessionState, name: string): Runner | undefined {
  const tool = server.toolbox.find(settings, name, turn?.row);
  if (!tool) return undefined;
  return {
    runsOn: 'server',
    readOnly: tool.read_only,
    inputSchema: tool.input_schema,
    start: (session, turn, call) => startTool(session, turn, call, tool, call.coercedInput),
  };
}

/** Nothing makes a function end when it is killed, so a checkpoint gives it only time to finish a write. */
const AS_FUNCTION = { isDetached: false, dyingMs: 50 };

export function startTool(
  session: SessionState,
  turn: TurnState,
  call: Call,
  tool: Tool,
  input: Call['input'],
  how = AS_FUNCTION,
): void {
  const { settings, server } = session;
  const [workdir, home] = [workdirOf(settings, server.settings), homeOf(settings, server.settings)];
  // A child's changes are those of the step that its root is at. A secret can pass between them in a file.
  const root = rootOf(session);
  const { id, steps, reply } = (root.turn ?? turn).row;
  const step = { turn: id, step: steps, position: reply ?? root.counters.history.length };
  const secrets = addSecrets(root.secrets, call.env);
  for (const member of [root, ...root.children]) member.secrets = secrets;
  call.output = new Terminal(session.secrets);
  updateCall(session, turn, call, { state: 'running' });
  setEffect(session, turn, `call:${call.row.call_id}`, {
    type: 'run_tool',
    facts: callFacts(session, turn, call),
    tool,
    input,
    place: {
      workdir,
      home,
      gitDir: settings.git_dir,
      formerWorkdirs: settings.former_workdirs,
      network: settings.network,
      networkKey: networkKeyOf(settings, server.settings),
    },
    env: call.env,
    secrets: session.secrets,
    isManaged: settings.workdir === null,
    writer:
      settings.checkpoints && !tool.read_only
        ? { target: checkpointTarget(settings, server.settings), step, ...how }
        : undefined,
  });
}
