import type { MidturnEvent, Steer, Turn, WaitingCall } from '../client.ts';
import { isSettled } from '../steers.ts';
import type { Colour } from './screen.ts';

/** What a session has under way, kept up to date from its events. Applying an event again changes nothing. */
export class Activity {
  turnId: string | undefined;
  isPaused = false;
  readonly waiting = new Map<string, WaitingCall>();
  readonly #queued = new Set<string>();
  readonly #pending = new Set<string>();
  readonly #ended = new Map<string, Turn['status']>();
  /** The turn that took each settled steer, if one did. */
  readonly #settled = new Map<string, string | null>();
  #thinking = false;

  constructor(turns: Turn[], steers: Steer[]) {
    for (const turn of turns) this.#trackTurn(turn);
    for (const steer of steers) this.#trackSteer(steer);
  }

  /** The call that a "y" or an "n" would answer. */
  get question(): WaitingCall | undefined {
    return [...this.waiting.values()].find((call) => call.for === 'approval');
  }

  apply(event: MidturnEvent): void {
    this.#thinking = event.type === 'thinking.delta';
    if ('turn' in event) this.#trackTurn(event.turn);
    else if ('steer' in event) this.#trackSteer(event.steer);
    else if (event.type === 'tool.waiting') this.waiting.set(event.call_id, event);
    else if (event.type === 'job.ended') this.waiting.delete(event.job.call_id);
    else if (event.type === 'tool.approved' || event.type === 'tool.started') this.waiting.delete(event.call_id);
    else if (event.type === 'tool.finished' && event.outcome !== 'background') this.waiting.delete(event.call_id);
  }

  /** How a turn ended, or the turn that took a steer. Nothing until that has been seen. */
  outcomeOf(id: string): Turn['status'] | undefined {
    const turnId = this.#settled.get(id);
    return turnId === null ? 'cancelled' : this.#ended.get(turnId ?? id);
  }

  /** The line above the prompt. */
  describe(): [text: string, colour: Colour] {
    const counts = [count(this.#pending.size, 'steer', 'pending'), count(this.#queued.size, 'turn', 'queued')];
    const line = (state: string, hint: string) => [state, ...counts, hint].filter(Boolean).join(' · ');
    const others = this.question?.can_remember ? '/always · /deny REASON' : '/deny REASON';
    if (this.question) return [line(`Allow ${this.question.name}? y or n`, others), 'yellow'];
    if (this.isPaused) return [line('paused', '/resume'), 'yellow'];
    if (this.waiting.size) return [line("waiting for a client tool's result", 'Ctrl-C interrupts'), 'dim'];
    if (this.turnId) return [line(this.#thinking ? 'thinking' : 'running', '/steer TEXT · Ctrl-C interrupts'), 'dim'];
    return [line('idle', '/help'), 'dim'];
  }

  #trackTurn(turn: Turn): void {
    this.#queued[turn.status === 'queued' ? 'add' : 'delete'](turn.id);
    if (turn.ended_at) this.#ended.set(turn.id, turn.status);
    if (turn.status === 'queued' || (turn.ended_at && turn.id !== this.turnId)) return;
    this.turnId = turn.ended_at ? undefined : turn.id;
    this.isPaused = turn.status === 'paused';
    if (turn.ended_at) this.waiting.clear();
    for (const call of turn.waiting_for) this.waiting.set(call.call_id, call);
  }

  #trackSteer(steer: Steer): void {
    this.#pending[isSettled(steer) ? 'delete' : 'add'](steer.id);
    const takenBy = steer.status === 'delivered' ? steer.turn_id : steer.promoted_turn_id;
    if (isSettled(steer)) this.#settled.set(steer.id, takenBy);
  }
}

const count = (n: number, noun: string, state: string) => (n ? `${n} ${noun}${n > 1 ? 's' : ''} ${state}` : '');
