import type { CountersRow, HistoryState, Recovery, SettingsRow, TurnRow } from '../../db/schema.ts';
import type { Change } from '../../db/writes.ts';
import type { Effect, LoadedHistory } from '../../effects/effect.ts';
import type { Failure } from '../../plugins/host.ts';
import { Refusal } from '../../protocol/errors.ts';
import type { EventData } from '../../protocol/events.ts';
import type { ModelChoice } from '../../protocol/sessions.ts';
import type { TurnError } from '../../protocol/turns.ts';
import { addUsage } from '../../protocol/usage.ts';
import type { LogInput } from '../../sessions/events/log.ts';
import type { Runtime } from '../../sessions/runtime.ts';
import type { Secrets } from '../../tools/secret-mask.ts';
import { usageOf } from '../budget.ts';
import type { Activity, Draft, Job, SummaryDraft, TurnState } from '../turn/state.ts';
import type { Unstored } from '../turn/unstored.ts';
import { turnInEvent } from '../views.ts';

/** A session, as the functions of this folder see it. They change it, note their outputs, and never wait. */
export interface SessionState {
  readonly server: Readonly<Pick<Runtime, 'settings' | 'toolbox' | 'plugins' | 'cluster' | 'draining'>>;
  settings: SettingsRow;
  counters: CountersRow;
  /** The active turn. */
  turn: TurnState | undefined;
  queue: TurnState[];
  /** Those that are running, and those whose end the model has yet to hear of. */
  readonly jobs: Map<string, Job>;
  /** A copy of what the store has, which is loaded when a turn needs it. */
  cache: Partial<LoadedHistory>;
  readonly unstored: Unstored;
  /** Values that plugins have given to its commands, which no tool's output may show. */
  secrets: Secrets;
  readonly outputs: Outputs;
}

/** What one input gives rise to. None of it takes effect until the input has been handled whole. */
export interface Outputs {
  readonly changes: Change[];
  readonly events: LogInput[];
  /** Null stops the effect that has the key. */
  readonly effects: Map<string, Effect | null>;
}

/** The active turn keeps the model that it started with. */
export function choiceOf({ turn, settings }: SessionState): ModelChoice {
  const { provider, model, effort } = turn?.row.input?.choice ?? settings;
  return { provider, model, effort };
}

export function updateCounters(session: SessionState, fields: Partial<CountersRow>): void {
  session.counters = { ...session.counters, ...fields };
}

export function updateHistory(session: SessionState, fields: Partial<HistoryState>): void {
  updateCounters(session, { history: { ...session.counters.history, ...fields } });
}

export function updateTurn({ outputs }: SessionState, turn: TurnState, fields: Partial<TurnRow>): void {
  turn.row = { ...turn.row, ...fields };
  outputs.changes.push({ type: 'turn', row: turn.row });
}

export function updateRecovery(session: SessionState, turn: TurnState, fields: Recovery): void {
  updateTurn(session, turn, { recovery: { ...turn.row.recovery, ...fields } });
}

export function recordUsage(session: SessionState, turn: TurnState, { request, reader }: Draft | SummaryDraft): void {
  const usage = usageOf(session, request, reader);
  updateTurn(session, turn, { usage: addUsage(turn.row.usage, usage) });
  updateCounters(session, { usage: addUsage(session.counters.usage, usage) });
}

/** Adds a stored event. `message` is the position of a message that has its content. */
export function emit(session: SessionState, turn_id: string | null, data: EventData, message?: number | null): void {
  session.outputs.events.push({ type: 'stored', data, turn_id, message: message ?? null });
}

export function emitFailure(session: SessionState, turn_id: string | null, failure: Failure | undefined): void {
  if (failure) emit(session, turn_id, { type: 'plugin.failed', ...failure });
}

export function emitRetry(session: SessionState, turn: TurnState, error: TurnError, delay_ms = 0): void {
  emit(session, turn.row.id, { type: 'model.retrying', attempt: ++turn.attempts.retries, delay_ms, error });
}

type TurnChange = 'queued' | 'started' | 'paused' | 'resumed' | 'ended';

export function emitTurn(session: SessionState, { row }: TurnState, type: `turn.${TurnChange}`): void {
  emit(session, row.id, { type, turn: turnInEvent(row) }, row.reply);
}

/** Starts an effect that ends with the turn, or with null stops it. */
export function setEffect(session: SessionState, turn: TurnState, key: string, effect: Effect | null): void {
  if (effect) turn.effects.add(key);
  else turn.effects.delete(key);
  session.outputs.effects.set(key, effect);
}

/** Makes the turn wait for one effect. */
export function beginActivity(session: SessionState, turn: TurnState, activity: Activity, effect: Effect): void {
  turn.activity = activity;
  setEffect(session, turn, 'activity', effect);
}

export function endActivity(session: SessionState, turn: TurnState): void {
  turn.activity = undefined;
  setEffect(session, turn, 'activity', null);
}

/** The active turn, if it is the one that the caller means. */
export function activeTurn({ turn }: SessionState, expectedId: string | undefined): TurnState {
  if (!turn) throw new Refusal('no_active_turn', 'No turn is active in this session. Start one first.');
  if (expectedId === undefined || expectedId === turn.row.id) return turn;
  const detail = `The active turn is ${turn.row.id}, not the expected one. Look at it before sending this again.`;
  throw new Refusal('turn_mismatch', detail, { active_turn_id: turn.row.id });
}
