import { updateCounters } from '../agent/outputs.ts';
import type { SessionState } from '../agent/state.ts';
import type { Journal } from '../db/journal.ts';
import { listingOf } from '../db/listings.ts';
import { expiryOf } from '../db/new-rows.ts';
import type { SessionRows, SettingsRow } from '../db/schema.ts';
import { networkSettingsOf } from '../db/views.ts';
import { policyOf } from '../exec/network/policy.ts';
import type { SessionStatus } from '../protocol/sessions.ts';
import { now } from '../time.ts';
import type { EventLog } from './events/log.ts';
import { type Runtime, sessionView } from './runtime.ts';

export const statusOf = ({ turn }: SessionState) => (turn?.row.status ?? 'idle') as SessionStatus;

/** A session's settings and counters as its journal has them. Viewers and the session's network are told when they change. */
export class SavedRows {
  rows: SessionRows;
  readonly #runtime: Runtime;
  readonly #journal: Journal;
  readonly #events: EventLog;
  #announcement: { commit: Promise<void>; rows: SessionRows } | undefined;

  constructor(runtime: Runtime, rows: SessionRows, journal: Journal, events: EventLog) {
    this.rows = rows;
    this.#runtime = runtime;
    this.#journal = journal;
    this.#events = events;
    this.#setNetworkPolicy(rows.settings);
  }

  create(): void {
    this.#saveSettings(this.rows.settings);
    this.#journal.add({ type: 'counters', row: this.rows.counters });
    this.announce('session.created');
  }

  /** Saves each row only if it has changed. `node` is the one that runs the session from this commit on. */
  save(state: SessionState, node: string | null): void {
    const { settings, counters } = this.rows;
    const { last: last_event, quiet: quiet_event } = this.#events;
    const [status, active_turn_id] = [statusOf(state), state.turn?.row.id ?? null];
    const isOtherTurn = active_turn_id !== counters.active_turn_id;
    const isUpdated = state.settings !== settings || status !== counters.status || isOtherTurn;
    const isChanged = isUpdated || state.counters !== counters || last_event !== counters.last_event;
    if (!isChanged && node === counters.node) return;
    const updated_at = isChanged ? now() : counters.updated_at;
    const expires_at = expiryOf(state.settings, updated_at);
    updateCounters(state, { status, active_turn_id, last_event, quiet_event, updated_at, expires_at, node });
    this.rows = { settings: state.settings, counters: state.counters };
    if (state.settings !== settings) this.#saveSettings(state.settings);
    this.#journal.add({ type: 'counters', row: state.counters });
    if (isUpdated || node !== counters.node) this.announce('session.updated');
    if (this.#announcement?.commit === this.#journal.committed()) this.#announcement.rows = this.rows;
  }

  /** Tells viewers, once for each commit, how that commit left the session. */
  announce(type: 'session.created' | 'session.updated'): void {
    if (this.#announcement?.commit === this.#journal.committed()) return;
    const latest = { commit: this.#journal.committed(), rows: this.rows };
    this.#announcement = latest;
    this.#journal.afterCommit(() => this.#events.announce({ type, session: sessionView(latest.rows, this.#runtime) }));
  }

  #saveSettings(row: SettingsRow): void {
    this.#journal.add({ type: 'settings', row });
    this.#journal.add({ type: 'listing', row: listingOf(row) });
    this.#setNetworkPolicy(row);
  }

  /** A child is in its root's network. */
  #setNetworkPolicy(row: SettingsRow): void {
    const { toolbox, settings } = this.#runtime;
    if (!row.parent) toolbox.networks?.setPolicy(row.id, policyOf(networkSettingsOf(row, settings)));
  }
}
