import type { MessageRow, TurnRow } from '../db/schema.ts';
import type { Block } from '../protocol/content.ts';
import type { EventData } from '../protocol/events.ts';
import { addUsage, type Usage } from '../protocol/usage.ts';
import { now } from '../time.ts';
import { Batch } from './calls/batch.ts';
import { Attempts } from './model/attempts.ts';
import type { Draft } from './model/draft.ts';
import type { LiveSession } from './session.ts';
import { Slot } from './steer/slot.ts';
import { turnView } from './views.ts';

/** A turn that has not ended: its row, and all that it holds in memory alone. */
export class LiveTurn {
  readonly session: LiveSession;
  readonly row: TurnRow;
  readonly slot = new Slot(this);
  readonly batch = new Batch(this);
  attempts = new Attempts(this);
  /** What the last message is, if it is a reply with no calls: final, `cut` by a steer, or the last after a `stop`. */
  progress: 'working' | 'answered' | 'cut' | 'stopped' = 'working';
  /** The reply that the model is being asked for. */
  draft: Draft | undefined;
  #paused = false;
  readonly #ending = new AbortController();
  #sleepers: (() => void)[] = [];

  constructor(session: LiveSession, row: TurnRow) {
    this.session = session;
    this.row = row;
  }

  /** Aborted when the turn ends. That is immediate, so code that has awaited anything checks `ended` before it acts. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  get ended(): boolean {
    return this.#ending.signal.aborted;
  }

  get activeStatus(): 'paused' | 'waiting' | 'running' {
    if (this.#paused) return 'paused';
    return this.row.waiting_for.length > 0 ? 'waiting' : 'running';
  }

  /** While this is true, no tool or model call starts. */
  get held(): boolean {
    return this.#paused && !this.ended && !this.slot.holds('isLast') && !this.slot.hasPlaced('isLast');
  }

  /** Stores the prompt and gives it. A compaction turn has none. */
  start(): MessageRow | undefined {
    const { row, session } = this;
    const content = row.input?.content ?? [];
    row.input = null;
    row.started_at = now();
    row.history = { ...session.row.history };
    this.#showStatus();
    this.report('turn.started');
    const prompt = row.kind === 'regular' ? this.append('user', content) : undefined;
    row.prompt = prompt?.position ?? null;
    return prompt;
  }

  setPaused(paused: boolean): void {
    if (this.#paused === paused) return;
    this.#paused = paused;
    this.#showStatus();
    this.report(paused ? 'turn.paused' : 'turn.resumed');
  }

  setWaiting(calls: TurnRow['waiting_for']): void {
    this.row.waiting_for = calls;
    this.#showStatus();
  }

  /** Stops all that the turn has in flight. Only `endTurn`, and the discarding of a session, may call this. */
  abort(): void {
    this.#ending.abort(TURN_ENDED);
    this.draft?.cancel();
    this.wake();
  }

  /** Resolves at the next change from outside: a steer, a resume, an answer to a call, or the end. */
  changed(): Promise<void> {
    return new Promise((resolve) => this.#sleepers.push(resolve));
  }

  wake(): void {
    for (const resolve of this.#sleepers.splice(0)) resolve();
  }

  append(role: MessageRow['role'], content: Block[], id?: string): MessageRow {
    return this.session.history.append({ role, content, turn_id: this.row.id, id });
  }

  charge(usage: Usage): void {
    this.row.usage = addUsage(this.row.usage, usage);
    this.session.row.usage = addUsage(this.session.row.usage, usage);
    this.session.save();
    this.save();
  }

  emit(event: EventData): void {
    this.session.events.append(event, this.row.id);
  }

  /** Saves the turn and sends it to viewers. */
  report(type: 'turn.queued' | 'turn.started' | 'turn.paused' | 'turn.resumed' | 'turn.ended'): void {
    this.save();
    this.session.events.append({ type, turn: turnView(this.row) }, this.row.id, this.row.reply);
  }

  save(): void {
    this.session.journal.save('turn', this.row);
  }

  #showStatus(): void {
    this.row.status = this.activeStatus;
    this.save();
    this.session.queue.showStatus();
    this.wake();
  }
}

/** Shared, because making an error for each abort would capture a stack that nobody reads. */
const TURN_ENDED = new DOMException('The turn has ended.', 'AbortError');
