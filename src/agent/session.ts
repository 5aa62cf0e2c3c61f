import type { Journal } from '../db/journal.ts';
import type { SessionRow } from '../db/schema.ts';
import type { InputBlock } from '../protocol/content.ts';
import { Refusal } from '../protocol/errors.ts';
import type { UpdateSession } from '../protocol/sessions.ts';
import { now } from '../time.ts';
import { workdirOf } from '../tools/workspace.ts';
import { EventLog } from './events/log.ts';
import { History } from './prompt/history.ts';
import { TurnQueue } from './queue.ts';
import type { Runtime } from './runtime.ts';
import type { LiveTurn } from './turn.ts';
import { sessionView } from './views.ts';

export interface CallerAdditions {
  context: string | undefined;
  system: string | undefined;
}

/** The text that must never reach the store, until its turn ends. No row refers to it except by id. */
export class Unstored {
  readonly steerWords = new Map<string, InputBlock[]>();
  readonly turnAdditions = new Map<string, CallerAdditions>();
}

/** A session in memory. Everything about it is decided synchronously, and saved to its journal in the same step. */
export class LiveSession {
  readonly runtime: Runtime;
  readonly row: SessionRow;
  readonly journal: Journal;
  readonly unstored: Unstored;
  readonly events: EventLog;
  readonly history: History;
  readonly queue: TurnQueue;
  #announcing = false;

  constructor(runtime: Runtime, row: SessionRow, unstored: Unstored, onCommitFailure: () => void) {
    this.runtime = runtime;
    this.row = row;
    this.unstored = unstored;
    this.journal = runtime.store.journal(onCommitFailure);
    this.events = new EventLog(this);
    this.history = new History(this);
    this.queue = new TurnQueue(this);
  }

  get workdir(): string {
    return workdirOf(this.row, this.runtime.settings.dataDir);
  }

  /** Whether the store has all that there is to know about the session. */
  get isAtRest(): boolean {
    return !this.queue.active && this.queue.waiting.length === 0 && this.journal.isClean;
  }

  /** The active turn, if it is the one that the caller means. */
  activeTurn(expectedId?: string): LiveTurn {
    const turn = this.queue.active;
    if (!turn) throw new Refusal('no_active_turn', 'No turn is active in this session. Start one first.');
    if (expectedId !== undefined && expectedId !== turn.row.id) {
      const detail = `The active turn is ${turn.row.id}, not the expected one. Look at it before sending this again.`;
      throw new Refusal('turn_mismatch', detail, { active_turn_id: turn.row.id });
    }
    return turn;
  }

  refuseIfBusy(): void {
    const active_turn_id = this.queue.active?.row.id;
    if (active_turn_id === undefined) return;
    throw new Refusal('session_busy', 'A turn is active. Wait for it to end, or steer it.', { active_turn_id });
  }

  update({ title, metadata, persist_steers, approval }: UpdateSession): void {
    if (title !== undefined) this.row.title = title;
    if (metadata !== undefined) this.row.metadata = metadata ?? {};
    if (persist_steers !== undefined) this.row.persist_steers = persist_steers ?? false;
    if (approval !== undefined) this.row.approval = approval ?? [];
    this.announce('session.updated');
  }

  save(time = now()): void {
    this.row.updated_at = time;
    this.journal.save('session', this.row);
  }

  /** Saves the session, and tells viewers how it stands once that is committed. */
  announce(type: 'session.created' | 'session.updated'): void {
    if (type === 'session.created') this.journal.save('session', this.row);
    else this.save();
    if (this.#announcing) return;
    this.#announcing = true;
    this.afterCommit(() => {
      this.#announcing = false;
      this.events.announce({ type, session: sessionView(this.row, this.runtime) });
    });
  }

  /** If the commit fails the session is discarded, and `act` with it. */
  afterCommit(act: () => void): void {
    this.journal.committed().then(act, () => undefined);
  }
}
