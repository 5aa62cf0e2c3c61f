import type { ToolDefinition } from '../../protocol/tools.ts';
import { hasTools, type Selection, type Toolbox } from '../../tools/toolbox.ts';
import type { Runner, SessionState } from '../state.ts';
import { clientRunner } from './runners/client.ts';
import { commandRunner } from './runners/command.ts';
import { coreToolName, failingRunner } from './runners/core.ts';
import { functionRunner } from './runners/function.ts';
import { jobTool } from './runners/job.ts';
import { planTool } from './runners/plan.ts';
import { questionTool } from './runners/question.ts';
import { runSkippedTool } from './runners/run-skipped.ts';
import { taskTool } from './runners/task.ts';

/** The tools that a session answers itself. Every session with tools has them. */
const CORE_TOOLS = [jobTool, runSkippedTool];

/** More of those, which a session has only if its `tools` name them. A plugin's tool of the same name wins. */
const OPTIONAL_TOOLS = [taskTool, planTool];

/** The kinds of call. The first row that returns a runner for a tool's name runs its calls. */
const RUNNERS: ((session: SessionState, name: string) => Runner | undefined)[] = [
  commandRunner,
  functionRunner,
  clientRunner,
  (session, name) => optionalToolsOf(session).find(({ definition }) => definition.name === name)?.runner,
  (session, name) => coreToolsOf(session).find((tool) => coreToolName(session, tool) === name)?.runner,
];

const coreToolsOf = ({ settings }: { settings: Selection }) =>
  settings.questions ? [...CORE_TOOLS, questionTool] : hasTools(settings) ? CORE_TOOLS : [];

const optionalToolsOf = ({ settings, server }: SessionState) =>
  OPTIONAL_TOOLS.filter(
    ({ definition: { name } }) => settings.tools.includes(name) && !server.toolbox.find(settings, name),
  );

/** The names that a session's `tools` can have. A client tool keeps its name, so an optional tool makes way for it. */
export function toolNames(toolbox: Toolbox, clientTools: readonly ToolDefinition[]): string[] {
  const optional = OPTIONAL_TOOLS.map(({ definition }) => definition.name);
  return [
    ...new Set([...toolbox.names, ...optional.filter((name) => !clientTools.some((tool) => tool.name === name))]),
  ];
}

/** Returns a runner that only gives an error if the session has no such tool, or the server no longer does. */
export function runnerFor(session: SessionState, name: string): Runner {
  for (const row of RUNNERS) {
    const runner = row(session, name);
    if (runner) return runner;
  }
  return failingRunner(`There is no tool named ${JSON.stringify(name)}.`);
}

export const toolCount = (settings: Selection): number =>
  settings.tools.length + settings.client_tools.length + coreToolsOf({ settings }).length;

/** All the tools that the model is shown. */
export const toolDefinitions = (session: SessionState): ToolDefinition[] => [
  ...session.server.toolbox.definitionsFor(session.settings, session.turn?.row),
  ...optionalToolsOf(session).map(({ definition }) => definition),
  ...coreToolsOf(session).map((tool) => ({ ...tool.definition, name: coreToolName(session, tool) })),
];
