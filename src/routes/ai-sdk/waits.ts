import type { Message } from '../../protocol/content.ts';
import type { Event } from '../../protocol/events.ts';
import type { WaitingCall } from '../../protocol/tools.ts';

export const endsStep = ({ content }: Message): boolean => content.every(({ type }) => type !== 'tool_use');

/** What a turn waits for, as of the last event that it was given. */
export class Waits {
  /** Whether the model has nothing to do but wait for jobs. */
  isIdle = false;
  /** Whether a restart has paused the turn, which this protocol cannot resume. */
  isStalled = false;
  /** The calls of the last reply that wait for an answer. */
  readonly #ofStep = new Map<string, WaitingCall>();
  /** A client's calls that were moved to the background, and wait for a result while the turn goes on. */
  readonly #moved = new Map<string, WaitingCall>();
  /** The children's calls that wait, which may outlast a step. */
  readonly #ofChildren = new Map<string, WaitingCall>();
  /** The name of each running call, by its id. */
  readonly #running = new Map<string, string>();

  get own(): WaitingCall[] {
    return [...this.#moved.values(), ...this.#ofStep.values()];
  }

  get ofChildren(): WaitingCall[] {
    return [...this.#ofChildren.values()];
  }

  get question(): WaitingCall | undefined {
    return this.own.find((call) => call.for === 'answer');
  }

  /** Whether the step cannot end until a call is answered, and has nothing to show meanwhile. */
  get isStepBlocked(): boolean {
    if (this.#running.size === 0) return this.#ofStep.size > 0;
    return this.#ofChildren.size > 0 && [...this.#running.values()].every((name) => name === 'task');
  }

  get needsAnswer(): boolean {
    return this.isStepBlocked || (this.isIdle && this.#moved.size + this.#ofChildren.size > 0);
  }

  isMoved(callId: string): boolean {
    return this.#moved.has(callId);
  }

  take(event: Event): void {
    const waiting = 'child_id' in event && event.child_id ? this.#ofChildren : this.#ofStep;
    switch (event.type) {
      case 'tool.started':
        this.#running.set(event.call_id, event.name);
        this.isIdle = event.name === 'job' && event.input.action === 'wait';
        break;
      case 'tool.waiting':
        this.#running.delete(event.call_id);
        waiting.set(event.call_id, event);
        break;
      case 'tool.approved':
      case 'tool.finished':
        this.#running.delete(event.call_id);
        waiting.delete(event.call_id);
        break;
      case 'job.started': {
        const call = this.#ofStep.get(event.job.call_id);
        if (call) this.#moved.set(call.call_id, call);
        break;
      }
      case 'job.ended':
        this.#moved.delete(event.job.call_id);
        this.isIdle = false;
        break;
      case 'steer.pending':
        this.isIdle = false;
        break;
      case 'message.completed':
        this.isIdle = event.message.role === 'assistant' && endsStep(event.message);
        break;
      case 'turn.recovered':
        this.isStalled ||= event.lost_steers.length > 0;
        break;
      case 'turn.resumed':
      case 'turn.ended':
        this.isStalled = false;
    }
  }
}
