import type { Message } from '../../protocol/content.ts';
import type { Event } from '../../protocol/events.ts';
import type { WaitingCall } from '../../protocol/tools.ts';
import { isFromChat } from './parts.ts';

export const endsStep = ({ content }: Message): boolean => content.every(({ type }) => type !== 'tool_use');

/**
 * Finds where a turn passes from one assistant's message to the next: for each of a chat's steers, at the end of the
 * step that it came in, or as soon as calls only wait. Only stored events count, so every stream finds the same.
 */
export class MessageBoundaries {
  /** The calls of the last reply that wait for an answer. */
  readonly waiting = new Map<string, WaitingCall>();
  /** The children's calls that wait, which may outlast a step. */
  readonly waitingInChildren = new Map<string, WaitingCall>();
  /** The name of each running call, by its id. */
  readonly #running = new Map<string, string>();
  /** Steers whose message has yet to begin, oldest first, and whether their step has ended. */
  readonly #due = new Map<string, boolean>();
  readonly #unsettled = new Set<string>();
  #current = '';

  /** Whether the step cannot end until a call is answered, and has nothing to show meanwhile. */
  get onlyWaits(): boolean {
    if (this.#running.size === 0) return this.waiting.size > 0;
    return this.waitingInChildren.size > 0 && [...this.#running.values()].every((name) => name === 'task');
  }

  isDue(steerId: string): boolean {
    return this.#due.has(steerId);
  }

  take(event: Event): void {
    const waiting = 'child_id' in event && event.child_id ? this.waitingInChildren : this.waiting;
    if (event.type === 'tool.started') this.#running.set(event.call_id, event.name);
    else if (event.type === 'tool.approved') waiting.delete(event.call_id);
    else if (event.type === 'tool.waiting') {
      this.#running.delete(event.call_id);
      waiting.set(event.call_id, event);
    } else if (event.type === 'tool.finished') {
      this.#running.delete(event.call_id);
      waiting.delete(event.call_id);
    } else if (event.type === 'turn.ended' || (event.type === 'message.completed' && endsStep(event.message)))
      this.#endStep();
    else if ('steer' in event && isFromChat(event.steer)) {
      const { id, settled_at, status } = event.steer;
      if (event.type === 'steer.pending') this.#due.set(id, false);
      if (settled_at) this.#unsettled.delete(id);
      else this.#unsettled.add(id);
      if (settled_at && status !== 'retracted' && this.isDue(id)) this.#endStep(id);
    }
  }

  /** The steer whose message begins now, if one does. A message stays open for its steer's last receipt if it can. */
  next(): string | undefined {
    const [steerId, hasStepEnded] = this.#due.entries().next().value ?? [];
    if (!steerId || !(this.onlyWaits || (hasStepEnded && !this.#unsettled.has(this.#current)))) return undefined;
    this.#due.delete(steerId);
    this.#current = steerId;
    return steerId;
  }

  /** Notes that the step has ended for every due steer, or for those up to `throughId`. */
  #endStep(throughId?: string): void {
    for (const id of this.#due.keys()) {
      this.#due.set(id, true);
      if (id === throughId) return;
    }
  }
}
