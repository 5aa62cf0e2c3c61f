import { backoff, delay } from '../backoff.ts';
import type { SendSteer, StartTurn } from '../client.ts';
import { hasCode } from '../error.ts';
import { newIdempotencyKey } from '../http.ts';
import { isLost, maxWaitOf } from '../steers.ts';
import { type ChatContext, refuse } from './context.ts';
import { clip, SUMMARY_COLUMNS } from './text.ts';

/** Sends what is typed for the model, as prompts and steers. */
export class Words {
  /** The ids of the steers that were sent from here, and of the turns that were started or let go on. */
  readonly sent: string[] = [];
  readonly #chat: ChatContext;
  /** By id, oldest first. A restart may lose a steer's words, and then they are only here. */
  readonly #steers = new Map<string, SendSteer>();
  #lastQueued: { id: string; text: string } | undefined;

  constructor(chat: ChatContext) {
    this.#chat = chat;
  }

  /** Steers the active turn, or starts one. The server decides which, if `isBusy` is out of date. */
  async say(text: string, isBusy: boolean): Promise<void> {
    try {
      await (isBusy || this.#chat.session.parent ? this.steer({ text }) : this.#start({ text, if_busy: 'reject' }));
    } catch (error) {
      if (hasCode(error, 'session_busy')) return this.say(text, true);
      if (!hasCode(error, 'turn_not_steerable')) throw error;
      await this.queue(text);
    }
  }

  async queue(text: string): Promise<void> {
    const { id, status } = await this.#start({ text });
    if (status !== 'queued') return;
    this.#lastQueued = { id, text };
    const hint = 'Type /now to steer the running turn with it instead.';
    this.#chat.screen.say(`queued: ${clip(text, SUMMARY_COLUMNS)}\n${hint}`, 'dim', '· ');
  }

  async steerWithQueued(): Promise<void> {
    const { midturn, session, leaving } = this.#chat;
    const { id, text } = this.#lastQueued ?? refuse('You have queued no line.');
    await midturn.cancelTurn(session.id, id, { signal: leaving.signal });
    this.#lastQueued = undefined;
    await this.steer({ text });
  }

  async steer(steer: SendSteer): Promise<void> {
    const { midturn, session } = this.#chat;
    const max_wait_ms = maxWaitOf(session, steer.intent);
    const { id } = await this.#send((options) => midturn.steer(session.id, { ...steer, max_wait_ms }, options));
    this.#steers.set(id, steer);
  }

  async retract(): Promise<void> {
    const { midturn, session, leaving } = this.#chat;
    const id = [...this.#steers.keys()].at(-1) ?? refuse('You have sent no steer.');
    await midturn.retractSteer(session.id, id, { signal: leaving.signal });
  }

  /** The steers that were sent from here, and that a restart took from the active turn. */
  lost(turnId: string | undefined): [string, SendSteer][] {
    return [...this.#steers].filter(([id]) => {
      const steer = this.#chat.printer.transcript.steers.get(id);
      return steer && isLost(steer) && steer.turn_id === turnId;
    });
  }

  async resend(turnId: string | undefined): Promise<void> {
    const lost = this.lost(turnId);
    if (lost.length === 0) refuse('No steer that you typed here was lost from this turn.');
    // Files that a steer took back are back already.
    for (const [id, { undo_from_step, ...steer }] of lost) {
      await this.steer({ ...steer, expected_turn_id: turnId });
      this.#steers.delete(id);
    }
  }

  #start(prompt: StartTurn) {
    return this.#send((options) => this.#chat.midturn.startTurn(this.#chat.session.id, prompt, options));
  }

  /** What a person has typed waits out an outage of any length, and its key makes it count once. */
  async #send<Made extends { id: string }>(
    request: (options: { signal: AbortSignal; idempotencyKey: string }) => Promise<Made>,
  ): Promise<Made> {
    const options = { signal: this.#chat.leaving.signal, idempotencyKey: newIdempotencyKey() };
    for (;;) {
      try {
        const made = await request(options);
        this.sent.push(made.id);
        return made;
      } catch (error) {
        if (!this.#chat.hasKeyboard || !hasCode(error, 'unreachable')) throw error;
        await delay(backoff(0), options.signal);
      }
    }
  }
}
