// The test's own model of a session: what was asked and acknowledged, and what the model and the tools were given.
import type { Exchange } from './exchange.ts';

export interface SteerEntry {
  id: string;
  /** The turn that took it, or null if the session was idle. */
  turnId: string | null;
  intent: string;
  persist: boolean;
  pinned: boolean;
  word: string;
  /** Its words before each edit. */
  drafts: string[];
  /** How many model calls had been made when it was acknowledged, and when it was forgotten. */
  callsBefore: number;
  forgottenAt?: { from: number; by: number; turnId: string };
  retracted: boolean;
  /** The last restart before it was changed. That makes a steer pending again, if its request had no answer. */
  changedAfter?: number;
  /** An edit or a retraction is on its way, and may have taken effect. */
  changing: boolean;
}

export interface Run {
  call: string;
  signal: AbortSignal;
  finish?: () => void;
}

export class Ledger {
  readonly steers: SteerEntry[] = [];
  /** Acknowledged turns, with the words of their prompt and of their additions. */
  readonly turns: { id: string; prompt?: string; compacts?: boolean; additions: string[] }[] = [];
  readonly exchanges: Exchange[] = [];
  readonly runs: Run[] = [];
  /** The events of each connection to the session, resumed across restarts. */
  readonly streams: { events: object[] }[] = [];
  readonly wordsOnDisk = new Set<string>();
  /** How many model calls had been made at each crash. */
  readonly crashes: number[] = [];
  /** How many had been made when each new server started, after a crash or a shutdown. */
  readonly restarts: number[] = [];
  readonly callsWhilePaused: number[] = [];
  /** Turns that may have been sent a stop, which a pause does not hold. */
  readonly toldToStop = new Set<string>();
  /** The turn that last started. */
  turnId = '';
  pausedTurnId?: string;

  get events() {
    return this.streams.flatMap(({ events }) => events);
  }

  of(type: string) {
    return this.events.filter((event) => event.type === type);
  }

  /** The ids of turns that are known and have not ended, oldest first. */
  get openTurns(): string[] {
    const promoted = this.of('steer.promoted').map(({ steer }) => steer.promoted_turn_id);
    const ended = this.of('turn.ended').map(({ turn }) => turn.id);
    return [...this.turns.map(({ id }) => id), ...promoted].filter((id) => !ended.includes(id));
  }

  get paused(): boolean {
    return this.openTurns.includes(this.pausedTurnId);
  }

  /** The steers of the present turn that still stand. */
  get standing(): SteerEntry[] {
    return this.steers.filter(
      (steer) => steer.turnId === this.turnId && !steer.retracted && !steer.changing && !this.isLost(steer),
    );
  }

  /** Whether the model has yet to be sent a stop that overrides a pause. One from before steers were lost does not. */
  get stopping(): boolean {
    const { events, turnId } = this;
    const loss = events.findLastIndex((event) => event.turn_id === turnId && event.lost_steers?.length);
    const later = events.slice(loss + 1);
    const isHeld = ({ id }) =>
      loss >= 0 &&
      !later.some(({ type, steer }) => type === 'turn.resumed' || (type === 'steer.pending' && steer.id === id));
    return this.standing.some((steer) => steer.intent === 'stop' && !this.wasSent(steer) && !isHeld(steer));
  }

  /** Whether a model call that starts now breaks a pause. No hook reports that a queued compaction has started. */
  forbids({ turnId, isSummary }: Exchange): boolean {
    if (!this.paused || turnId !== this.pausedTurnId || this.toldToStop.has(turnId)) return false;
    return (
      !isSummary || !this.turns.some(({ id, compacts }) => compacts && id !== turnId && this.openTurns.includes(id))
    );
  }

  /** Whether the model has yet to be sent a steer that holds tool calls back. */
  get holdingBack(): boolean {
    return this.standing.some((steer) => steer.intent !== 'note' && !this.wasSent(steer));
  }

  isLost({ id }: SteerEntry): boolean {
    return this.of('turn.recovered').some(({ lost_steers }) => lost_steers.includes(id));
  }

  wasSent({ word }: SteerEntry): boolean {
    return this.exchanges.some(({ words }) => words.includes(word));
  }

  /** Whether a word was in a request that the model refused, before this call. */
  wasRefused(word: string, { number }: Exchange): boolean {
    return this.exchanges.some((each) => each.number < number && each.refused && each.words.includes(word));
  }

  /** Whether the server is known to have seen the answer begin. */
  sawBegin({ tag }: Exchange): boolean {
    return this.of('thinking.delta').some(({ text }) => text.includes(tag));
  }

  /** Whether a model call asks for the last reply after a stop. */
  isLastReply({ turnId, words }: Exchange): boolean {
    return this.steers.some(
      (steer) => steer.turnId === turnId && steer.intent === 'stop' && words.includes(steer.word),
    );
  }
}
