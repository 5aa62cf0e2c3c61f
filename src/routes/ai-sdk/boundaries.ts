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
  readonly #running = new Set<string>();
  /** Steers whose message has yet to begin, oldest first, and whether their step has ended. */
  readonly #due = new Map<string, boolean>();
  readonly #unsettled = new Set<string>();
  #current = '';

  /** Whether nothing more happens until a call is answered. */
  get onlyWaits(): boolean {
    return this.waiting.size > 0 && this.#running.size === 0;
  }

  isDue(steerId: string): boolean {
    return this.#due.has(steerId);
  }

  take(event: Event): void {
    if (event.type === 'tool.started') this.#running.add(event.call_id);
    else if (event.type === 'tool.approved') this.waiting.delete(event.call_id);
    else if (event.type === 'tool.waiting') {
      this.#running.delete(event.call_id);
      this.waiting.set(event.call_id, event);
    } else if (event.type === 'tool.finished') {
      this.#running.delete(event.call_id);
      this.waiting.delete(event.call_id);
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
