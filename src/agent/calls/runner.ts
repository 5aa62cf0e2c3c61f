import fs from 'node:fs/promises';
import { messageOf } from '../../protocol/text.ts';
import { admitOutput } from '../../tools/output.ts';
import type { Tool } from '../../tools/tool.ts';
import type { LiveTurn } from '../turn.ts';
import type { Call } from './batch.ts';
import { skipIfSteered, waitForAnswer } from './waiting.ts';

/** Runs a reply's calls in order, neighbouring read-only calls together. */
export async function runCalls(turn: LiveTurn): Promise<void> {
  const { row, runtime } = turn.session;
  let together: Promise<void>[] = [];
  for (const call of turn.batch.calls) {
    const tool = runtime.toolbox.find(row, call.row.name);
    if (tool?.read_only) together.push(runCall(turn, call, tool));
    else {
      await Promise.all(together);
      together = [];
      await runCall(turn, call, tool);
    }
  }
  await Promise.all(together);
}

/** Takes a call through its gates. Any of them may give it its result, and so may the turn's end at any await. */
async function runCall(turn: LiveTurn, call: Call, tool: Tool | undefined): Promise<void> {
  const { batch, session } = turn;
  const { name } = call.row;
  const isOpen = () => !turn.ended && !call.row.outcome;
  const mayStart = () => isOpen() && !skipIfSteered(turn, call);

  while (turn.held) await turn.changed();
  if (!mayStart()) return;
  if (!tool && !session.row.client_tools.some((other) => other.name === name)) {
    return batch.finish(call, 'error', `There is no tool named ${JSON.stringify(name)}.`);
  }
  if (call.malformed) return batch.finish(call, 'error', 'The input was not a JSON object, or was nested too deep.');

  await askPlugins(turn, call);
  if (mayStart() && session.row.approval.includes(name)) await waitForAnswer(turn, call, 'approval');
  while (turn.held && isOpen()) await turn.changed();
  if (!mayStart()) return;

  batch.start(call);
  if (!tool) return waitForAnswer(turn, call, 'result');
  // A call whose start was not committed could be taken, after a crash, for one that never ran.
  if ((await session.journal.landed()) && isOpen()) await execute(turn, call, tool);
}

async function askPlugins(turn: LiveTurn, call: Call): Promise<void> {
  const { plugins } = turn.session.runtime;
  if (!plugins.has('pre_tool_call')) return;
  const { session_id, turn_id, call_id, name } = call.row;
  const { blocked, failure } = await plugins.checkCall(
    { session_id, turn_id, call_id, name, input: call.input },
    turn.signal,
  );
  if (turn.ended) return;
  if (failure) turn.emit({ type: 'plugin.failed', ...failure });
  if (blocked !== undefined) turn.batch.finish(call, 'denied', blocked);
}

async function execute(turn: LiveTurn, call: Call, tool: Tool): Promise<void> {
  const { batch, session, signal } = turn;
  const { workdir, row } = session;
  const output = (text: string) => {
    if (call.row.outcome) return;
    call.output.add(String(text));
    session.events.flash({ type: 'tool.output', call_id: call.row.call_id, text: String(text) }, turn.row.id);
  };
  try {
    // A restored backup has sessions and no workspaces.
    if (row.workdir === null) await fs.mkdir(workdir, { recursive: true });
    signal.throwIfAborted();
    // The input is part of a stored message, so the tool gets a copy.
    const returned = await tool.run(structuredClone(call.input), { signal, workdir, network: row.network, output });
    const { content, isError } = await admitOutput(returned);
    batch.finish(call, isError ? 'error' : 'ok', content);
  } catch (error) {
    batch.finish(call, 'error', messageOf(error));
  }
}
