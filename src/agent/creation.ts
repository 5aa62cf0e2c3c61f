import { mkdirSync } from 'node:fs';
import { tokensInText } from '../content/size.ts';
import type { HistoryState, SessionRow } from '../db/schema.ts';
import { newId } from '../ids.ts';
import { notFound, Refusal } from '../protocol/errors.ts';
import type { CreateSession } from '../protocol/sessions.ts';
import { messageOf } from '../protocol/text.ts';
import { NO_USAGE } from '../protocol/usage.ts';
import { now } from '../time.ts';
import { admitWorkdir, copyWorkspace, removeWorkspace, workdirOf } from '../tools/workspace.ts';
import { refuseIfDraining } from './queue.ts';
import type { Runtime } from './runtime.ts';
import type { LiveSession } from './session.ts';
import type { Sessions } from './sessions.ts';
import { newMarkerKey } from './steer/marker.ts';

const EMPTY_HISTORY: HistoryState = {
  length: 0,
  summarised: 0,
  tokens: 0,
  fingerprint: null,
  thinking_from: 1,
  cached_at: null,
  cut_short: null,
};

function freshState(history: HistoryState) {
  const time = now();
  return {
    id: newId('ses'),
    status: 'idle' as const,
    active_turn_id: null,
    history: { ...history },
    usage: NO_USAGE,
    turn_count: 0,
    last_event: history.length,
    quiet_event: history.length,
    created_at: time,
    updated_at: time,
  };
}

export async function createSession(sessions: Sessions, fields: CreateSession): Promise<LiveSession> {
  const { runtime } = sessions;
  const { settings, toolbox } = runtime;
  refuseIfDraining(runtime);
  const row: SessionRow = {
    ...freshState(EMPTY_HISTORY),
    steer_count: 0,
    forget_count: 0,
    marker_key: newMarkerKey(),
    title: fields.title ?? null,
    metadata: fields.metadata ?? {},
    model: fields.model ?? settings.model,
    effort: fields.effort ?? null,
    instructions: fields.instructions ?? null,
    workdir: fields.workdir === undefined ? null : await admitWorkdir(fields.workdir, settings.dataDir),
    network: fields.network ?? true,
    tools: [...new Set(fields.tools ?? toolbox.names)],
    client_tools: fields.client_tools ?? [],
    approval: fields.approval ?? [],
    wait_timeout_seconds: fields.wait_timeout_seconds ?? 3600,
    max_steps: fields.max_steps ?? 200,
    steer_placement: fields.steer_placement ?? 'after_tool_results',
    persist_steers: fields.persist_steers ?? false,
  };
  checkTools(runtime, row);
  if (fields.instructions || fields.client_tools) await checkFixedSize(runtime, row);
  return withWorkspace(sessions, row);
}

/** A fork keeps its source's key and settings, so that its first request extends the source's and shares its cache. */
export async function forkSession(
  sessions: Sessions,
  sourceId: string,
  turnId: string | undefined,
): Promise<LiveSession> {
  const { runtime } = sessions;
  const { read } = runtime.store;
  refuseIfDraining(runtime);
  const source = (await read.session(sourceId)) ?? notFound('session', sourceId);
  const state = await historyToFork(runtime, source, turnId);
  const standing = await read.standingSteers(sourceId);
  const row: SessionRow = { ...source, ...freshState(state) };
  const fork = await withWorkspace(sessions, row, source);
  fork.journal.perform({ type: 'copy_history', from: sourceId, to: row.id, state });
  for (const steer of standing.filter(({ anchor }) => (anchor ?? 0) <= state.length)) {
    fork.journal.save('steer', { ...steer, id: newId('steer'), session_id: row.id });
  }
  return fork;
}

async function historyToFork(
  { store: { read } }: Runtime,
  source: SessionRow,
  turnId: string | undefined,
): Promise<HistoryState> {
  if (turnId === undefined) {
    const turn =
      (await read.lastEndedTurn(source.id)) ?? (await read.openTurns(source.id)).find(({ history }) => history);
    return turn?.history ?? source.history;
  }
  const turn = (await read.turn(source.id, turnId)) ?? notFound('turn', turnId);
  if (!turn.ended_at)
    throw new Refusal('session_busy', 'That turn has not ended. Wait for it, or fork from an earlier one.');
  if (!turn.history) throw new Refusal('invalid_request', 'turn_id: that turn never started. Name one that ran.');
  return turn.history;
}

/** Makes the session's workspace, unless it has a caller's folder, and then the session. */
async function withWorkspace(sessions: Sessions, row: SessionRow, source?: SessionRow): Promise<LiveSession> {
  const { dataDir } = sessions.runtime.settings;
  const cleanUp = () => removeWorkspace(row, dataDir).catch(() => undefined);
  try {
    if (row.workdir === null) mkdirSync(workdirOf(row, dataDir), { recursive: true });
    if (source?.workdir === null) await copyWorkspace(workdirOf(source, dataDir), workdirOf(row, dataDir));
  } catch (error) {
    await cleanUp();
    if (source && !(await sessions.runtime.store.read.session(source.id))) notFound('session', source.id);
    throw new Refusal('unavailable', `The workspace could not be made (${messageOf(error)}). Try again shortly.`);
  }
  const session = sessions.add(row);
  session.journal.committed().catch(cleanUp);
  return session;
}

function checkTools({ toolbox }: Runtime, row: SessionRow): void {
  const unknown = row.tools.find((name) => !toolbox.find(row, name));
  if (unknown !== undefined) {
    throw new Refusal(
      'invalid_request',
      `tools: there is no tool ${JSON.stringify(unknown)}. Choose from: ${toolbox.names.join(', ')}.`,
    );
  }
  const names = new Set(row.tools);
  for (const { name } of row.client_tools) {
    if (names.has(name))
      throw new Refusal('invalid_request', `client_tools: the session has another tool named "${name}". Rename it.`);
    names.add(name);
  }
  checkApproval(row, row.approval);
  if (!row.network && toolbox.givesBareShell(row)) {
    throw new Refusal(
      'sandbox_required',
      'network: only the sandbox can turn it off. Install bubblewrap, or leave out bash.',
    );
  }
}

/** These are in every request and cannot change, so they must leave room for a conversation and for persisted steers. */
async function checkFixedSize({ models, settings }: Runtime, row: SessionRow): Promise<void> {
  const { model, instructions, client_tools } = row;
  const half = Math.floor((await models.limits(model)).window / 2);
  const limit = Math.min(half, settings.maxPromptTokens ?? half);
  const tokens = tokensInText((instructions ?? '') + JSON.stringify(client_tools));
  if (tokens <= limit) return;
  const size = `instructions and client_tools are about ${tokens} tokens, and the limit is ${limit}`;
  throw new Refusal('too_large', `${size}. Shorten them, or put the rest in a file for the agent to read.`);
}

/** A misspelt name would leave the tool that was meant unguarded. */
export function checkApproval({ tools, client_tools }: SessionRow, approval: string[]): void {
  const unknown = approval.find((name) => !tools.includes(name) && !client_tools.some((tool) => tool.name === name));
  if (unknown === undefined) return;
  throw new Refusal('invalid_request', `approval: the session has no tool ${JSON.stringify(unknown)}. Check the name.`);
}
