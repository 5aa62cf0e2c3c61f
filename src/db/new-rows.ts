// The rows that a session begins with.

import { NO_USAGE } from '../protocol/usage.ts';
import { addDays } from '../time.ts';
import type { CountersRow, HistoryState, SettingsRow } from './schema.ts';

export const EMPTY_HISTORY: HistoryState = {
  length: 0,
  summarised: 0,
  tokens: 0,
  bytes: 0,
  fingerprint: null,
  thinking_from: 1,
  cached_at: null,
  cut_short: null,
  checkpoints_after: 0,
};

export const expiryOf = ({ retention_days }: SettingsRow, updated_at: string): string | null =>
  retention_days === null ? null : addDays(updated_at, retention_days);

export const newCounters = (settings: SettingsRow, history: HistoryState, source?: CountersRow): CountersRow => ({
  session_id: settings.id,
  status: 'idle',
  active_turn_id: null,
  history,
  usage: NO_USAGE,
  cost: null,
  turn_count: 0,
  steer_count: source?.steer_count ?? 0,
  forget_count: source?.forget_count ?? 0,
  job_count: source?.job_count ?? 0,
  rewind_count: source?.rewind_count ?? 0,
  child_count: 0,
  last_event: history.length,
  quiet_event: history.length,
  updated_at: settings.created_at,
  expires_at: expiryOf(settings, settings.created_at),
  node: null,
  epoch: 0,
});
