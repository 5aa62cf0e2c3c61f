import type { TurnInput, TurnRow } from '../db/schema.ts';
import { newId } from '../ids.ts';
import { Refusal } from '../protocol/errors.ts';
import { NO_USAGE } from '../protocol/usage.ts';
import { now } from '../time.ts';
import { endTurn } from './ending.ts';
import { runTurn } from './loop.ts';
import type { Runtime } from './runtime.ts';
import type { CallerAdditions, LiveSession } from './session.ts';
import { LiveTurn } from './turn.ts';

export interface TurnRequest extends Partial<Omit<TurnInput, 'has_additions'>> {
  kind: TurnRow['kind'];
  client_id?: string | null;
  additions?: CallerAdditions;
}

export function refuseIfDraining({ draining }: Runtime): void {
  if (draining) throw new Refusal('unavailable', 'The server is shutting down. Try again shortly.');
}

/** A session's turns that have not ended. They run one at a time, in order, promoted steers first. */
export class TurnQueue {
  readonly #session: LiveSession;
  active: LiveTurn | undefined;
  waiting: LiveTurn[] = [];

  constructor(session: LiveSession) {
    this.#session = session;
  }

  find(id: string): LiveTurn | undefined {
    return this.active?.row.id === id ? this.active : this.waiting.find((turn) => turn.row.id === id);
  }

  /** Takes a caller's turn, and starts it if the session is idle. */
  submit(request: TurnRequest): LiveTurn {
    const { runtime } = this.#session;
    refuseIfDraining(runtime);
    if (this.active && this.waiting.length >= runtime.settings.maxQueuedTurns) {
      throw new Refusal('too_many_pending', `${this.waiting.length} turns are queued. Wait for one, or cancel one.`);
    }
    const turn = this.add(request);
    this.advance(turn);
    return turn;
  }

  /** Puts a new turn in its place. `advance` must follow in the same step. */
  add({
    kind,
    client_id = null,
    additions,
    content = [],
    platform = null,
    sender_id = null,
    promoted = false,
  }: TurnRequest): LiveTurn {
    const { row: owner, unstored } = this.#session;
    const has_additions = Boolean(additions?.context || additions?.system);
    const turn = new LiveTurn(this.#session, {
      id: newId('turn'),
      session_id: owner.id,
      position: ++owner.turn_count,
      client_id,
      kind,
      status: 'queued',
      reason: null,
      stop_reason: null,
      output: null,
      error: null,
      waiting_for: [],
      steps: 0,
      usage: NO_USAGE,
      prompt: null,
      reply: null,
      draft_id: null,
      after_event: owner.last_event,
      history: null,
      created_at: now(),
      started_at: null,
      ended_at: null,
      input: { content, platform, sender_id, promoted, has_additions },
    });
    if (additions && has_additions) unstored.turnAdditions.set(turn.row.id, additions);
    this.insert(turn);
    return turn;
  }

  insert(turn: LiveTurn): void {
    const isPromoted = (other: LiveTurn) => other.row.input?.promoted;
    const place = isPromoted(turn) ? this.waiting.findLastIndex(isPromoted) + 1 : this.waiting.length;
    this.waiting.splice(place, 0, turn);
  }

  remove(turn: LiveTurn): void {
    if (this.active === turn) this.active = undefined;
    else this.waiting = this.waiting.filter((other) => other !== turn);
  }

  /** Starts the next turn if none is active, and announces the `added` one if that leaves it waiting. */
  advance(added?: LiveTurn): void {
    const next = this.active || this.#session.runtime.draining ? undefined : this.waiting.shift();
    if (next) {
      this.active = next;
      void runTurn(next);
    }
    if (added?.row.status === 'queued') added.report('turn.queued');
    this.showStatus();
  }

  clear(): void {
    for (const turn of this.waiting) endTurn(turn, { status: 'cancelled', reason: 'user' });
  }

  /** Makes the session's status follow its active turn. */
  showStatus(): void {
    const { row } = this.#session;
    const [status, id] = [this.active?.activeStatus ?? 'idle', this.active?.row.id ?? null] as const;
    if (row.status === status && row.active_turn_id === id) return;
    row.status = status;
    row.active_turn_id = id;
    this.#session.announce('session.updated');
  }
}
