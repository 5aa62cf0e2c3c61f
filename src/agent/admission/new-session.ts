import { mkdirSync } from 'node:fs';
import { tokensInText } from '../../content/size.ts';
import type { Reads } from '../../db/reads.ts';
import type { CountersRow, HistoryState, JobRow, SessionRows, SettingsRow } from '../../db/schema.ts';
import type { Change } from '../../db/writes.ts';
import { newId } from '../../ids.ts';
import { notFound, Refusal } from '../../protocol/errors.ts';
import type { CreateSession, ForkSession, ModelChoice } from '../../protocol/sessions.ts';
import { messageOf, textBlock } from '../../protocol/text.ts';
import { NO_USAGE } from '../../protocol/usage.ts';
import { DEMO_MODEL } from '../../providers/demo.ts';
import { modelKey } from '../../providers/provider.ts';
import { now } from '../../time.ts';
import { schemaFault } from '../../tools/schema.ts';
import { hasTool } from '../../tools/toolbox.ts';
import { admitWorkdir, copyWorkspace, homeOf, removeWorkspace, workdirOf } from '../../tools/workspace.ts';
import { findGitDir } from '../../tools/worktree.ts';
import { budgetLeft } from '../budget.ts';
import { withChoice } from '../choice.ts';
import type { Runtime } from '../runtime.ts';
import { newMarkerKey } from '../steer/marker.ts';

const EMPTY_HISTORY: HistoryState = {
  length: 0,
  summarised: 0,
  tokens: 0,
  fingerprint: null,
  thinking_from: 1,
  cached_at: null,
  cut_short: null,
};

/** A session that has its workspace, and has yet to be stored. `changes` give a fork its history. */
export interface NewSession extends SessionRows {
  changes: Change[];
}

const newCounters = ({ id, created_at }: SettingsRow, history: HistoryState, source?: CountersRow): CountersRow => ({
  session_id: id,
  status: 'idle',
  active_turn_id: null,
  history,
  usage: NO_USAGE,
  turn_count: 0,
  steer_count: source?.steer_count ?? 0,
  forget_count: source?.forget_count ?? 0,
  job_count: source?.job_count ?? 0,
  last_event: history.length,
  quiet_event: history.length,
  updated_at: created_at,
  node: null,
  epoch: 0,
});

export async function prepareSession(runtime: Runtime, fields: CreateSession): Promise<NewSession> {
  const settings = await admitSettings(runtime, fields);
  await makeWorkspace(runtime, settings);
  return { settings, counters: newCounters(settings, EMPTY_HISTORY), changes: [] };
}

/** Checks a new session's settings, and fills in the defaults. */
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
    network: fields.network ?? true,
    tools: [...new Set(fields.tools ?? toolbox.names)],
    client_tools: fields.client_tools ?? [],
    approval: fields.approval ?? [],
    wait_timeout_seconds: fields.wait_timeout_seconds ?? 3600,
    max_steps: fields.max_steps ?? 200,
    token_budget: fields.token_budget ?? null,
    steer_placement: fields.steer_placement ?? 'after_tool_results',
    persist_steers: fields.persist_steers ?? false,
    steer_max_wait_ms: fields.steer_max_wait_ms ?? settings.steerMaxWaitMs ?? null,
    background_jobs: fields.background_jobs ?? false,
    on_restart: fields.on_restart ?? settings.onRestart,
  };
  checkTools(runtime, row);
  checkChoice(row);
  if (fields.instructions || fields.client_tools) await checkFixedSize(runtime, row);
  checkSchemas(row);
  return row;
}

/** A fork keeps its source's key and settings, so that its first request extends the source's and shares its cache. */
export async function prepareFork(runtime: Runtime, from: string, fields: ForkSession): Promise<NewSession> {
  const { read } = runtime.store;
  const source = (await read.session(from)) ?? notFound('session', from);
  const state = await historyToFork(read, source.counters, fields.turn_id);
  const settings = {
    ...withChoice(source.settings, fields, runtime.settings),
    id: newId('ses'),
    created_at: now(),
    title: fields.title ?? source.settings.title,
    forked_from: from,
    token_budget: budgetLeft(source),
  };
  await checkNewModel(runtime, source.settings, settings);
  const changes: Change[] = [{ type: 'copy_history', from, to: settings.id, state }];
  for (const steer of await read.persistedSteers(from)) {
    const row = { ...steer, id: newId('steer'), session_id: settings.id };
    if (row.anchor !== null && row.anchor <= state.length) changes.push({ type: 'steer', row });
  }
  for (const job of await read.jobsThrough(from, state.length))
    changes.push({ type: 'job', row: { ...jobInFork(job, state), session_id: settings.id } });
  await makeWorkspace(runtime, settings, source.settings);
  return { settings, counters: newCounters(settings, state, source.counters), changes };
}

/** A job's process stays with its own session, so to a fork a running job is lost. What was read later is unread again. */
function jobInFork(job: JobRow, { length }: HistoryState): JobRow {
  const lost = job.status === 'running' && ({ status: 'lost', is_unknown: true, ended_at: now() } as const);
  const untold = (job.told_at ?? 0) > length && { told_at: null, after_steer: null, unread: [textBlock(job.output)] };
  return { ...job, deadline: null, ...lost, ...untold };
}

async function historyToFork(read: Reads, source: CountersRow, turnId: string | undefined): Promise<HistoryState> {
  if (turnId === undefined) {
    const turn =
      (await read.lastEndedTurn(source.session_id)) ??
      (await read.openTurns(source.session_id)).find(({ history }) => history);
    return turn?.history ?? source.history;
  }
  const turn = (await read.turn(source.session_id, turnId)) ?? notFound('turn', turnId);
  if (!turn.ended_at)
    throw new Refusal('session_busy', 'That turn has not ended. Wait for it, or fork from an earlier one.');
  if (!turn.history) throw new Refusal('invalid_request', 'turn_id: that turn never started. Name one that ran.');
  return turn.history;
}

/** Makes a session's workspace, unless it has a caller's folder. */
async function makeWorkspace({ settings, store }: Runtime, row: SettingsRow, source?: SettingsRow): Promise<void> {
  try {
    if (row.workdir === null) mkdirSync(workdirOf(row, settings), { recursive: true });
    if (source?.workdir === null) await copyWorkspace(workdirOf(source, settings), workdirOf(row, settings));
    if (source) await copyWorkspace(homeOf(source, settings), homeOf(row, settings));
  } catch (error) {
    await removeWorkspace(row, settings).catch(() => undefined);
    if (source && !(await store.read.session(source.id))) notFound('session', source.id);
    throw new Refusal('unavailable', `The workspace could not be made (${messageOf(error)}). Try again shortly.`);
  }
}

export async function discardWorkspace({ settings, log }: Runtime, session: SettingsRow): Promise<void> {
  await removeWorkspace(session, settings).catch((error) => {
    log.warn({ session_id: session.id, error: messageOf(error) }, 'could not remove a workspace');
  });
}

function checkTools({ toolbox }: Runtime, row: SettingsRow): void {
  const unknown = row.tools.find((name) => !toolbox.find(row, name));
  if (unknown !== undefined) {
    const advice = `Choose from: ${toolbox.names.join(', ')}.`;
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

function checkSchemas({ client_tools }: SettingsRow): void {
  for (const tool of client_tools) {
    const fault = schemaFault(tool);
    if (fault) throw new Refusal('invalid_request', `client_tools: ${fault}`);
  }
}

/** Someone who asks for another provider must not be left talking to the script. */
function checkChoice({ provider, model }: ModelChoice): void {
  if (provider === 'anthropic' || model !== DEMO_MODEL) return;
  throw new Refusal('invalid_request', `model: name one that the provider "${provider}" serves. The demo is not.`);
}

export async function checkNewModel(runtime: Runtime, before: SettingsRow, after: SettingsRow): Promise<void> {
  if (modelKey(before) === modelKey(after)) return;
  checkChoice(after);
  await checkFixedSize(runtime, after);
}

/** These are in every request and cannot change, so they must leave space for a conversation and for persisted steers. */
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
