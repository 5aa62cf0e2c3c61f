import type { Settings } from '../../config.ts';
import { allBytes, sizeOfAll } from '../../content/size.ts';
import type { SteerRow, TurnRow } from '../../db/schema.ts';
import type { Additions, PlacedSteer } from '../../prompt/additions.ts';
import type { InputBlock } from '../../protocol/content.ts';
import type { EventData } from '../../protocol/events.ts';

interface TurnText {
  context?: string | undefined;
  system?: string | undefined;
  readonly steerWords: Map<string, InputBlock[]>;
  /** The ids of the retracted steers that still have words, oldest first. */
  readonly retracted: string[];
  /** Set while the turn waits with its history out of memory. */
  unloaded?:
    | {
        placed: ReadonlyMap<string, PlacedSteer>;
        additions: Pick<Additions, 'notes' | 'context' | 'replies' | 'cachedAt'>;
      }
    | undefined;
}

export const fitsInSlot = (steers: InputBlock[][], { maxPendingSteers, maxPendingSteerBytes }: Settings): boolean =>
  steers.length <= maxPendingSteers && allBytes(sizeOfAll(steers)) <= maxPendingSteerBytes;

export type EphemeralJson = ReturnType<EphemeralText['pack']>;

/** The text that must never reach the store, by turn. This object outlives a failed commit, which the rest of memory does not. */
export class EphemeralText {
  readonly turns = new Map<string, TurnText>();

  static unpack(packed: EphemeralJson): EphemeralText {
    const ephemeral = new EphemeralText();
    for (const { id, steerWords, unloaded, ...rest } of packed) {
      const additions = unloaded && { ...unloaded.additions, replies: new Map(unloaded.additions.replies) };
      const maps = {
        steerWords: new Map(steerWords),
        unloaded: additions && { placed: new Map(unloaded.placed), additions },
      };
      ephemeral.turns.set(id, { ...rest, ...maps });
    }
    return ephemeral;
  }

  /** Returns plain JSON, for the node that takes over. */
  pack() {
    return [...this.turns].map(([id, { steerWords, unloaded, ...rest }]) => {
      const additions = unloaded && { ...unloaded.additions, replies: [...unloaded.additions.replies] };
      return {
        id,
        ...rest,
        steerWords: [...steerWords],
        unloaded: additions && { placed: [...unloaded.placed], additions },
      };
    });
  }

  get bytes(): number {
    let bytes = 0;
    for (const { context = '', system = '', steerWords } of this.turns.values())
      bytes += context.length + system.length + allBytes(sizeOfAll(steerWords.values()));
    return bytes;
  }

  of(turnId: string): TurnText {
    const text = this.turns.get(turnId) ?? { steerWords: new Map(), retracted: [] };
    this.turns.set(turnId, text);
    return text;
  }

  /** The context and the system prompt that a turn's caller gave. */
  additionsOf(turnId: string): (string | undefined)[] {
    const text = this.turns.get(turnId);
    return [text?.context, text?.system];
  }

  /** Whether the caller gave a turn context or a system prompt that is no longer here. */
  hasLostAdditions({ id, input }: TurnRow): boolean {
    return !!input?.has_additions && !this.additionsOf(id).some(Boolean);
  }

  /** A steer's words, stored or not. A steer that was sent to an idle session belongs to the turn that it became. */
  wordsOf({ id, content, turn_id, promoted_turn_id }: SteerRow): InputBlock[] | undefined {
    return content ?? this.turns.get(turn_id ?? promoted_turn_id ?? '')?.steerWords.get(id);
  }

  /** Follows committed events, so that an edit whose commit fails is never shown or recovered. */
  follow(event: EventData, limits: Settings): void {
    if (event.type === 'turn.ended') this.turns.delete(event.turn.id);
    if (!('steer' in event) || event.steer.persist || !event.steer.content) return;
    const { id, turn_id, promoted_turn_id, content } = event.steer;
    const { retracted, steerWords } = this.of(turn_id ?? promoted_turn_id ?? '');
    steerWords.set(id, content);
    if (event.type !== 'steer.retracted') return;
    // A slot's worth is kept, since sending and retracting could otherwise fill the heap.
    const kept = () => retracted.map((id) => steerWords.get(id) ?? []);
    retracted.push(id);
    while (!fitsInSlot(kept(), limits)) steerWords.delete(retracted.shift() ?? '');
  }
}
