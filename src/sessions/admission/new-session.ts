import { mkdirSync } from 'node:fs';
import { toolCount, toolNames } from '../../agent/calls/runners.ts';
import { tokensInText } from '../../content/size.ts';
import { EMPTY_HISTORY, newCounters } from '../../db/new-rows.ts';
import type { SessionRows, SettingsRow } from '../../db/schema.ts';
import { networkKeyOf } from '../../db/views.ts';
import { recordWorkdir } from '../../exec/sandbox/workdirs.ts';
import { findGitDir } from '../../exec/sandbox/worktree.ts';
import { newId } from '../../ids.ts';
import { newMarkerKey } from '../../prompt/markers/marker.ts';
import { Refusal } from '../../protocol/errors.ts';
import type { CreateSession } from '../../protocol/sessions.ts';
import { messageOf } from '../../protocol/text.ts';
import { DEMO_MODEL } from '../../providers/demo.ts';
import { modelKey } from '../../providers/provider.ts';
import { now } from '../../time.ts';
import { schemaFault } from '../../tools/schema.ts';
import { hasTool } from '../../tools/toolbox.ts';
import type { Folders } from '../../workspace/layout.ts';
import { adoptRepository } from '../../workspace/repository.ts';
import { admitWorkdir, removeWorkspace, workdirOf } from '../../workspace/workspace.ts';
import type { Runtime } from '../runtime.ts';

/** Returns a session that has its workspace, and has yet to be stored. */
export async function prepareSession(runtime: Runtime, fields: CreateSession): Promise<SessionRows> {
  const settings = await admitSettings(runtime, fields);
  makeWorkspace(settings, runtime.settings);
  if (settings.workdir) adoptRepository(settings.workdir, runtime.settings);
  return { settings, counters: newCounters(settings, EMPTY_HISTORY) };
}

/** Checks a new session's settings, and fills in the defaults, with no side effect. */
export async function admitSettings(runtime: Runtime, fields: CreateSession): Promise<SettingsRow> {
  const { settings, toolbox } = runtime;
  const workdir = fields.workdir === undefined ? null : await admitWorkdir(fields.workdir, settings);
  const row: SettingsRow = {
    id: newId('ses'),
    created_at: now(),
    marker_key: newMarkerKey(),
    title: fields.title ?? null,
    owner: fields.owner ?? null,
    forked_from: null,
    metadata: fields.metadata ?? {},
    provider: fields.provider ?? settings.provider,
    model: fields.model ?? settings.model,
    effort: fields.effort ?? null,
    instructions: fields.instructions ?? null,
    workdir,
    git_dir: workdir && (await findGitDir(workdir, settings)),
    network: fields.network !== false,
    host_network: fields.network === 'host',
    allowed_hosts: fields.allowed_hosts ?? null,
    ask_for_hosts: fields.ask_for_hosts ?? true,
    tools: [...new Set(fields.tools ?? toolNames(toolbox, fields.client_tools ?? []))],
    client_tools: fields.client_tools ?? [],
    approval: fields.approval ?? [],
    wait_timeout_seconds: fields.wait_timeout_seconds ?? 3600,
    max_steps: fields.max_steps ?? 200,
    token_budget: fields.token_budget ?? null,
    steer_placement: fields.steer_placement ?? 'after_tool_results',
    steer_intent: fields.steer_intent ?? null,
    persist_steers: fields.persist_steers ?? false,
    steer_max_wait_ms: fields.steer_max_wait_ms ?? settings.steerMaxWaitMs ?? null,
    background_jobs: fields.background_jobs ?? true,
    project_notes: fields.project_notes ?? true,
    checkpoints: fields.checkpoints ?? settings.checkpoints === 'on',
    questions: fields.questions ?? false,
    retention_days: fields.retention_days ?? null,
    former_workdirs: null,
    parent: null,
    may_run_unsandboxed: false,
    on_restart: fields.on_restart ?? settings.onRestart,
  };
  checkTools(runtime, row);
  if (row.allowed_hosts) checkAllowedHosts(runtime, row);
  checkChoice(row);
  if (fields.instructions || fields.client_tools) await checkFixedSize(runtime, row);
  checkSchemas(row);
  return row;
}

/** Makes a session's workspace, or records that its tools can write to a caller's folder. */
export function makeWorkspace(session: SettingsRow, folders: Folders): void {
  try {
    if (session.workdir === null) mkdirSync(workdirOf(session, folders), { recursive: true });
    else recordWorkdir(session.workdir, folders);
  } catch (error) {
    throw workspaceFailure(error);
  }
}

export const workspaceFailure = (error: unknown): Refusal =>
  new Refusal('unavailable', `The workspace could not be made (${messageOf(error)}). Try again shortly.`);

export async function discardWorkspace({ settings, log }: Runtime, session: SettingsRow): Promise<void> {
  await removeWorkspace(session, settings).catch((error) => {
    log.warn({ session_id: session.id, error: messageOf(error) }, 'could not remove a workspace');
  });
}

function checkTools({ toolbox }: Runtime, row: SettingsRow): void {
  const known = toolNames(toolbox, []);
  const unknown = row.tools.find((name) => !known.includes(name));
  if (unknown !== undefined) {
    const advice = `Choose from: ${known.join(', ')}.`;
    throw new Refusal('invalid_request', `tools: there is no tool ${JSON.stringify(unknown)}. ${advice}`);
  }
  const names = new Set(row.tools);
  for (const { name } of row.client_tools) {
    if (names.has(name))
      throw new Refusal('invalid_request', `client_tools: the session has another tool named "${name}". Rename it.`);
    names.add(name);
  }
  checkApproval(row, row.approval);
  if (row.network || !toolbox.givesBareShell(row)) return;
  const advice = 'Install bubblewrap, or leave out bash.';
  throw new Refusal('sandbox_required', `network: only the sandbox can turn it off. ${advice}`);
}

/** Refuses a list that nothing would enforce. */
export function checkAllowedHosts({ toolbox, settings }: Runtime, row: SettingsRow): void {
  if (toolbox.givesBareShell(row)) {
    const advice = 'Install bubblewrap, or leave out bash.';
    throw new Refusal('sandbox_required', `allowed_hosts: only the sandbox can enforce them. ${advice}`);
  }
  if (networkKeyOf(row, settings) !== null) return;
  const cause = row.host_network ? 'its network is "host"' : 'MIDTURN_NETWORK is "host"';
  throw new Refusal(
    'invalid_request',
    `allowed_hosts: the session reaches every host, since ${cause}. Leave them out.`,
  );
}

function checkSchemas({ client_tools }: SettingsRow): void {
  for (const tool of client_tools) {
    const fault = schemaFault(tool);
    if (fault) throw new Refusal('invalid_request', `client_tools: ${fault}`);
  }
}

const MAX_OPENAI_TOOLS = 128;

function checkChoice(row: SettingsRow): void {
  const { provider, model } = row;
  if (provider === 'anthropic') return;
  // Someone who asks for another provider must not be left talking to the script.
  if (model === DEMO_MODEL)
    throw new Refusal('invalid_request', `model: name one that the provider "${provider}" serves. The demo is not.`);
  if (toolCount(row) <= MAX_OPENAI_TOOLS) return;
  const cause = `the provider "${provider}" takes ${MAX_OPENAI_TOOLS} tools, and this session has ${toolCount(row)}`;
  throw new Refusal(
    'invalid_request',
    `tools: ${cause}, with Midturn's own. Make one with fewer tools or client_tools.`,
  );
}

export async function checkNewModel(runtime: Runtime, before: SettingsRow, after: SettingsRow): Promise<void> {
  if (modelKey(before) === modelKey(after)) return;
  checkChoice(after);
  await checkFixedSize(runtime, after);
}

/** Instructions and client tools are in every request and cannot change, so they must leave space for a conversation and for persisted steers. */
async function checkFixedSize({ providerFor, settings }: Runtime, row: SettingsRow): Promise<void> {
  const { model, instructions, client_tools } = row;
  const half = Math.floor((await providerFor(row).limits(model)).window / 2);
  const limit = Math.min(half, settings.maxPromptTokens ?? half);
  const tokens = tokensInText((instructions ?? '') + JSON.stringify(client_tools));
  if (tokens <= limit) return;
  const size = `instructions and client_tools are about ${tokens} tokens, and the limit is ${limit}`;
  throw new Refusal('too_large', `${size}. Shorten them, or put the rest in a file for the agent to read.`);
}

/** A misspelt name would leave the tool that was meant unguarded. */
export function checkApproval(session: SettingsRow, approval: string[]): void {
  const unknown = approval.find((name) => !hasTool(session, name));
  if (unknown === undefined) return;
  throw new Refusal('invalid_request', `approval: the session has no tool ${JSON.stringify(unknown)}. Check the name.`);
}
