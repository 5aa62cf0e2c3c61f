import { MAX_REQUEST_BYTES } from '../../content/size.ts';
import { onlyForRoot, Refusal } from '../../protocol/errors.ts';
import type { ModelChoice, UpdateSession } from '../../protocol/sessions.ts';
import { answerCall } from '../calls/answers.ts';
import { killJobs } from '../calls/jobs.ts';
import { appendMessage, unloadHistory } from '../model/history.ts';
import { startRewind } from '../rewinds.ts';
import { activeTurn, isRunning, refuseIfShuttingDown } from '../selectors.ts';
import type { SessionState } from '../state.ts';
import { changeSteer, forgetSteer, sendSteer } from '../steers/slot.ts';
import { changeSettings } from '../tasks/settings.ts';
import { CANCELLED, clearQueue, endTurn } from '../turns/end.ts';
import { refuseIfBusy, setPaused, submitTurn } from '../turns/queue.ts';
import type { Admitted } from './command-types.ts';

/** About 150 MB of text. A turn has to load all that no summary covers, even to compact it. */
const MAX_UNSUMMARISED_TOKENS = 60_000_000;

const NOT_FOR_CHILDREN: Partial<Record<Admitted['type'], string>> = {
  update: 'have settings of its own',
  inject: 'be given a message',
  start_turn: 'take another turn',
  compact: 'take another turn',
  rewind: 'take files back',
};

/**
 * Carries out a command, and returns the id of what it made or changed: for a message, its position. Returns undefined
 * if the steer, call, job or turn can no longer change. A refusal is thrown before anything has changed.
 */
export function takeCommand(session: SessionState, command: Admitted): string | undefined {
  const [{ parent }, forbidden] = [session.settings, NOT_FOR_CHILDREN[command.type]];
  if (parent && forbidden) throw onlyForRoot(forbidden, parent.session_id);
  switch (command.type) {
    case 'update':
      return updateSettings(session, command);
    case 'inject':
      return inject(session, command);
    case 'start_turn':
      return takeTurn(session, command);
    case 'compact':
      return submitTurn(session, { kind: 'compaction' }).row.id;
    case 'cancel_turn': {
      const turn = session.queue.find(({ row }) => row.id === command.turn_id);
      if (turn) endTurn(session, turn, CANCELLED);
      return turn?.row.id;
    }
    case 'interrupt': {
      const turn = activeTurn(session, command.expected_turn_id);
      if (command.clear_queue) clearQueue(session);
      if (command.kill_jobs) killJobs(session, session.jobs.values());
      endTurn(session, turn, { status: 'interrupted', reason: 'user' });
      return turn.row.id;
    }
    case 'pause':
    case 'resume': {
      const turn = activeTurn(session, command.expected_turn_id);
      setPaused(session, turn, command.type === 'pause');
      return turn.row.id;
    }
    case 'steer':
      return sendSteer(session, command);
    case 'edit_steer':
    case 'retract_steer':
      return changeSteer(session, command);
    case 'forget_steer':
      if (command.steer?.persist) forgetSteer(session, command.steer);
      return command.steer_id;
    case 'rewind':
      refuseIfBusy(session);
      refuseIfShuttingDown(session.server);
      return startRewind(session, command.request);
    case 'kill_job': {
      const job = session.jobs.get(command.job_id);
      if (!job || !isRunning(job)) return undefined;
      killJobs(session, [job]);
      return job.row.id;
    }
    case 'approve':
    case 'post_result':
      return answerCall(session, command);
  }
}

function updateSettings(session: SessionState, changes: Admitted<'update'>): string {
  const { title, metadata, approval, on_restart, token_budget, project_notes, retention_days } = changes;
  const { steer_intent, persist_steers, steer_max_wait_ms, allowed_hosts, ask_for_hosts } = changes;
  const defaultWait = session.server.settings.steerMaxWaitMs ?? null;
  changeSettings(session, {
    ...withChoice(session.settings, changes, session.server.settings),
    ...(title !== undefined && { title }),
    ...(token_budget !== undefined && { token_budget }),
    ...(retention_days !== undefined && { retention_days }),
    ...(metadata !== undefined && { metadata: metadata ?? {} }),
    ...(steer_intent !== undefined && { steer_intent }),
    ...(persist_steers !== undefined && { persist_steers: persist_steers ?? false }),
    ...(project_notes !== undefined && { project_notes: project_notes ?? true }),
    ...(allowed_hosts !== undefined && { allowed_hosts }),
    ...(ask_for_hosts !== undefined && { ask_for_hosts }),
    ...(approval !== undefined && { approval: approval ?? [] }),
    ...(steer_max_wait_ms !== undefined && { steer_max_wait_ms: steer_max_wait_ms ?? defaultWait }),
    ...(on_restart !== undefined && { on_restart: on_restart ?? session.server.settings.onRestart }),
  });
  return session.settings.id;
}

function inject(session: SessionState, { content }: Admitted<'inject'>): string {
  refuseIfBusy(session);
  refuseIfHistoryFull(session);
  // No request could have all this, so it is not worth its memory until a turn compacts it.
  if (session.counters.history.bytes > MAX_REQUEST_BYTES) unloadHistory(session);
  return String(appendMessage(session, { role: 'user', content, turn_id: null }).position);
}

function takeTurn(session: SessionState, command: Admitted<'start_turn'>): string {
  const { content, client_id, platform, sender_id, output_schema, context, ephemeral_system_prompt: system } = command;
  const stalled = command.replaces_stalled && session.turn?.row.recovery?.awaits_resume ? session.turn : undefined;
  if (command.if_busy === 'reject' && !stalled) refuseIfBusy(session);
  const has_additions = Boolean(context || system);
  const request = { content, client_id, platform, sender_id, output_schema, has_additions };
  const { id } = submitTurn(session, request, [context, system]).row;
  if (has_additions) Object.assign(session.ephemeral.of(id), { context, system });
  if (stalled) endTurn(session, stalled, { status: 'interrupted', reason: 'server_restart' });
  return id;
}

/** Applies the changes of provider, model and effort that a request has. Null brings back the server's default. */
export function withChoice<Session extends ModelChoice>(
  session: Session,
  { provider, model, effort }: Pick<UpdateSession, keyof ModelChoice>,
  defaults: Omit<ModelChoice, 'effort'>,
): Session {
  return {
    ...session,
    ...(provider !== undefined && { provider: provider ?? defaults.provider }),
    ...(model !== undefined && { model: model ?? defaults.model }),
    ...(effort !== undefined && { effort }),
  };
}

function refuseIfHistoryFull({ counters }: SessionState): void {
  if (counters.history.tokens < MAX_UNSUMMARISED_TOKENS) return;
  const limit = `A session can hold about ${MAX_UNSUMMARISED_TOKENS} tokens of messages that no summary covers`;
  throw new Refusal('too_large', `${limit}. Compact it, and then send this again.`);
}
