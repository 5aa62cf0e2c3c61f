import type { Event } from '../../protocol/events.ts';
import { isFromChat } from './parts.ts';
import { endsStep } from './waits.ts';

/**
 * Finds where a turn passes from one assistant's message to the next: for each of a chat's steers, at the end of the
 * step that it came in, or as soon as calls only wait. Only stored events count, so every stream finds the same.
 */
export class MessageBoundaries {
  /** Steers whose message has yet to begin, oldest first, and whether their step has ended. */
  readonly #due = new Map<string, boolean>();
  readonly #unsettled = new Set<string>();
  #current = '';

  isDue(steerId: string): boolean {
    return this.#due.has(steerId);
  }

  take(event: Event): void {
    if (event.type === 'turn.ended' || (event.type === 'message.completed' && endsStep(event.message))) this.#endStep();
    else if ('steer' in event && isFromChat(event.steer)) {
      const { id, settled_at, status, via } = event.steer;
      // An answer to a question is delivered as it comes.
      if (event.type === 'steer.pending' || via === 'answer') this.#due.set(id, false);
      if (settled_at) this.#unsettled.delete(id);
      else this.#unsettled.add(id);
      if (settled_at && status !== 'retracted' && this.isDue(id)) this.#endStep(id);
    }
  }

  /** The steer whose message begins now, if one does. A message stays open for its steer's last receipt if it can. */
  next(isStepBlocked: boolean): string | undefined {
    const [steerId, hasStepEnded] = this.#due.entries().next().value ?? [];
    if (!steerId || !(isStepBlocked || (hasStepEnded && !this.#unsettled.has(this.#current)))) return undefined;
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
