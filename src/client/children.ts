// The terminal and editors show what each sub-agent does under its call of `task`, from the child's own events.
import { delay } from './backoff.ts';
import { type CallState, hasEnded } from './calls.ts';
import { type Change, changeOf } from './changes.ts';
import { type Midturn, MidturnError, type MidturnEvent, type Transcript } from './client.ts';
import { EMPTY_TRANSCRIPT } from './transcript.ts';

/** How long the end of a task is held back for its child's last events. */
const CATCH_UP_MS = 5000;

type Show = (task: CallState, change: Change) => void;

export const taskOf = ({ calls }: Transcript, childId: string): CallState | undefined =>
  [...calls.values()].find((call) => call.task_child_id === childId);

export class Children {
  readonly #midturn: Midturn;
  readonly #signal: AbortSignal;
  readonly #show: Show;
  /** By the id of its task's call, what settles once a child's turn has been shown to its end. */
  readonly #following = new Map<string, Promise<void>>();

  constructor(midturn: Midturn, signal: AbortSignal, show: Show) {
    this.#midturn = midturn;
    this.#signal = signal;
    this.#show = show;
  }

  /** Follows each child that is at work, from its start. */
  follow({ calls }: Transcript): void {
    for (const task of calls.values()) {
      if (task.task_child_id && !hasEnded(task) && !this.#following.has(task.call_id))
        this.#following.set(task.call_id, this.#read(task, task.task_child_id));
    }
  }

  /** Awaited before each of the root's events, so that a task's result comes after all that its child did. */
  async catchUp(event: MidturnEvent): Promise<void> {
    const finishedId = event.type === 'tool.finished' && event.outcome !== 'background' ? event.call_id : '';
    const callId = event.type === 'job.ended' ? event.job.call_id : finishedId;
    const following = this.#following.get(callId);
    if (!following) return;
    const caughtUp = new AbortController();
    await Promise.race([following, delay(CATCH_UP_MS, caughtUp.signal)]);
    caughtUp.abort();
    this.#following.delete(callId);
  }

  async #read(task: CallState, childId: string): Promise<void> {
    let transcript = EMPTY_TRANSCRIPT;
    try {
      for await (const event of this.#midturn.events(childId, { signal: this.#signal })) {
        const change = changeOf(transcript, event);
        transcript = change.after;
        this.#show(task, change);
        if (event.type === 'turn.ended') return;
      }
    } catch (error) {
      // A deleted session or a revoked token ends the root's stream too, and is reported there.
      if (!(error instanceof MidturnError)) throw error;
    }
  }
}
