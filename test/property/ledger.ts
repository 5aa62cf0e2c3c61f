// The test's own record of a session: what was asked and acknowledged, and what the model and the tools were given.
import type { ModelCall } from './model-call.ts';
import { Viewer } from './viewer.ts';

export interface SteerEntry {
  id: string;
  /** The turn that took the steer, or null if the session was idle. */
  turnId: string | null;
  intent: string;
  persist: boolean;
  pinned: boolean;
  max_wait_ms?: number;
  word: string;
  /** The steer's words before each acknowledged edit. */
  drafts: string[];
  /** How many model calls had been made when the steer was acknowledged, and when it was forgotten. */
  callsBefore: number;
  forgottenAt?: { from: number; by: number; turnId: string };
  retracted?: boolean;
  /** The last restart before the steer was changed. A restart makes it pending again, if its request had no answer. */
  changedAfter?: number;
  /** An edit or a retraction is on its way, and may have taken effect. */
  changing?: boolean;
}

export interface ToolRun {
  callId: string;
  /** Whether the call's `tool.started` was in the store when the tool began. */
  wasCommitted: boolean;
  signal: AbortSignal;
  /** How many events the viewer had seen when the signal was aborted. */
  abortedAt?: number;
  /** What a held tool printed, and then gave as its result. */
  outputs: string[];
  /** Set while the tool is held. */
  finish?: () => void;
}

export class Ledger {
  readonly viewer = new Viewer();
  readonly steers: SteerEntry[] = [];
  /** Acknowledged turns, with the words of their prompt and of their additions. */
  readonly turns: { id: string; prompt?: string; compacts?: boolean; additions: string[] }[] = [];
  /** Requests that got a 409 or a 503, with the words that they held. */
  readonly refused: { does: string; status: number; words: string[] }[] = [];
  /** In the order that they were made. */
  readonly modelCalls: ModelCall[] = [];
  readonly runs: ToolRun[] = [];
  /** The jobs that a DELETE killed, and the turns that an interrupt with `kill_jobs` ended. */
  readonly deletedJobs: string[] = [];
  readonly killedAllIn: string[] = [];
  /** All that was on the disk before any restart, or at the end. */
  readonly wordsOnDisk = new Set<string>();
  /** How many model calls had been made at each crash. */
  readonly crashes: number[] = [];
  /** How many model calls had been made when each new server started, after a crash or a shutdown. */
  readonly restarts: number[] = [];
  readonly callsWhilePaused: number[] = [];
  /** Turns that may have been sent a stop, which a pause does not hold. */
  readonly toldToStop = new Set<string>();
  /** The turn that last started, and how many starts there have been. */
  turnId = '';
  turnStarts = 0;
  pausedTurnId?: string;

  get events() {
    return this.viewer.events;
  }

  of(type: string) {
    return this.viewer.of(type);
  }

  /** The model calls that reached the fake. */
  get received(): ModelCall[] {
    return this.modelCalls.filter(({ request }) => request);
  }

  /** The ids of turns that are known and have not ended. */
  get openTurns(): string[] {
    const seen = this.events.flatMap(({ turn, steer }) => turn?.id ?? steer?.promoted_turn_id ?? []);
    const ended = this.of('turn.ended').map(({ turn }) => turn.id);
    return [...this.turns.map(({ id }) => id), ...seen].filter((id) => !ended.includes(id));
  }

  /** Whether the server is known to have seen the answer begin. */
  sawBegin({ tag }: ModelCall): boolean {
    return this.of('thinking.delta').some(({ text }) => text.includes(tag));
  }

  // What follows predicts the server, and is true only of a predictable sequence.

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
    // A compaction takes no steers, and `turnId` is still the turn before it.
    if (turnId !== this.pausedTurnId) return false;
    const loss = events.findLastIndex((event) => event.turn_id === turnId && event.lost_steers?.length);
    const later = events.slice(loss + 1);
    const isHeld = ({ id }) =>
      loss >= 0 &&
      !later.some(({ type, steer }) => type === 'turn.resumed' || (type === 'steer.pending' && steer.id === id));
    return this.standing.some((steer) => steer.intent === 'stop' && !this.wasSent(steer) && !isHeld(steer));
  }

  /** Whether a model call that starts now breaks a pause. No hook reports that a queued compaction has started. */
  forbids({ turnId, isSummary }: ModelCall): boolean {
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
    return this.modelCalls.some(({ words }) => words.includes(word));
  }

  /** Whether a word was in a request that the model refused, before this call. */
  wasRefused(word: string, { number }: ModelCall): boolean {
    return this.modelCalls.some((each) => each.number < number && each.refused && each.words.includes(word));
  }

  /** Whether a model call asks for the last reply after a stop. */
  isLastReply({ turnId, words }: ModelCall): boolean {
    return this.steers.some(
      (steer) => steer.turnId === turnId && steer.intent === 'stop' && words.includes(steer.word),
    );
  }
}
