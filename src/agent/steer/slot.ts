import type { SteerRow } from '../../db/schema.ts';
import type { InputBlock } from '../../protocol/content.ts';
import type { Ending } from '../ending.ts';
import type { Window } from '../prompt/history.ts';
import type { PlacedSteer } from '../prompt/render.ts';
import { hasTools } from '../prompt/system.ts';
import type { LiveTurn } from '../turn.ts';
import { type Effects, INTENTS } from './intents.ts';
import { promote, settleSteer, wordsOf } from './receipts.ts';

/** A turn's steers, in the order of their acknowledgements. They move one way: pending, sending, settled. */
export class Slot {
  readonly #turn: LiveTurn;
  /** Every steer whose words this turn keeps in memory, settled or not. */
  readonly all = new Map<string, SteerRow>();
  /** Those of `all` that were taken back, oldest first. */
  readonly retracted: SteerRow[] = [];
  #pending: SteerRow[] = [];
  #sending: { row: SteerRow; placed: PlacedSteer }[] = [];
  /** What `render` is given. Once a steer is here it stays, byte for byte, for the rest of the turn. */
  readonly placed: PlacedSteer[] = [];

  constructor(turn: LiveTurn) {
    this.#turn = turn;
  }

  get isEmpty(): boolean {
    return this.#pending.length === 0;
  }

  get unsettled(): SteerRow[] {
    return [...this.#sending.map(({ row }) => row), ...this.#pending];
  }

  /** Whether a pending steer has this effect. It is asked afresh each time, so a retraction takes the effect back. */
  holds(effect: keyof Effects): boolean {
    return this.#pending.some(({ intent }) => INTENTS[intent][effect]);
  }

  hasPlaced(effect: keyof Effects): boolean {
    return this.placed.some(({ intent }) => INTENTS[intent][effect]);
  }

  add(row: SteerRow): void {
    this.all.set(row.id, row);
    if (row.settled_at === null) this.#pending.push(row);
  }

  restore(rows: SteerRow[]): void {
    for (const row of rows) this.add(row);
  }

  remove(row: SteerRow): void {
    this.#pending = this.#pending.filter((other) => other !== row);
  }

  /** Gives each pending steer its place in the next request. */
  drain({ last }: Window): void {
    const { session } = this.#turn;
    const inMarker = hasTools(session.row) && last?.role === 'user';
    for (const row of this.#pending.splice(0)) {
      const { position, intent, persist } = row;
      const content = wordsOf(session, row) ?? [];
      const anchor = inMarker ? last.position : null;
      const placed: PlacedSteer = { position, intent, persist, content, via: inMarker ? 'marker' : 'message', anchor };
      this.placed.push(placed);
      this.#sending.push({ row, placed });
      row.status = 'sending';
      session.journal.save('steer', row);
    }
  }

  /** The model has begun to answer a request that holds the steers being sent. */
  deliver(): void {
    const turn = this.#turn;
    for (const { row, placed } of this.#sending.splice(0)) {
      const after_message_id = turn.session.history.window?.last?.id ?? null;
      const message = placed.via === 'message' ? turn.append('user', placed.content) : undefined;
      placed.anchor ??= message?.position ?? null;
      const place = { via: placed.via, anchor: placed.anchor, after_message_id, message_id: message?.id ?? null };
      settleSteer(turn.session, row, { status: 'delivered', step: turn.row.steps + 1, ...place });
    }
  }

  /** Settles what the turn did not deliver, and forgets all unpersisted words. Gives the promoted turn, if any. */
  settle(ending: Ending): LiveTurn | undefined {
    const { session } = this.#turn;
    const promotable = this.unsettled.filter((row) => {
      const reason = whyDropped(row, wordsOf(session, row), ending);
      if (reason) settleSteer(session, row, { status: 'dropped', reason });
      return !reason;
    });
    const promoted = promotable.length > 0 ? promote(session, promotable) : undefined;
    // If this commit fails the turn has to be ended again, and the words are needed then.
    session.afterCommit(() => {
      for (const id of this.all.keys()) session.unstored.steerWords.delete(id);
    });
    return promoted;
  }
}

function whyDropped(row: SteerRow, words: InputBlock[] | undefined, ending: Ending): SteerRow['reason'] {
  if (ending.reason === 'user') return 'interrupted';
  if (ending.reason === 'shutdown' && !row.persist) return 'shutdown';
  if (!words) return 'server_restart';
  return row.pinned || INTENTS[row.intent].isLast ? 'turn_ended' : null;
}
