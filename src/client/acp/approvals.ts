import { messageOf } from '../../protocol/text.ts';
import type { Midturn, MidturnEvent, WaitingCall } from '../client.ts';
import { questionOf } from './call-view.ts';
import type { Editor } from './editor.ts';
import { hasCode } from './errors.ts';

interface Question {
  call: WaitingCall;
  withdrawal: AbortController;
  isOpen: boolean;
}

/** Asks the editor about calls that wait for approval. Any other client may answer first. */
export class Approvals {
  readonly #midturn: Midturn;
  readonly #sessionId: string;
  readonly #editor: Editor;
  readonly #folder: string;
  readonly #waiting = new Map<string, Question>();
  /** During a replay, a call that waits has mostly been answered since. */
  #isLive = false;

  constructor(midturn: Midturn, sessionId: string, editor: Editor, folder: string) {
    this.#midturn = midturn;
    this.#sessionId = sessionId;
    this.#editor = editor;
    this.#folder = folder;
  }

  apply(event: MidturnEvent): void {
    if (event.type === 'tool.approved' || event.type === 'tool.finished') this.#withdraw(event.call_id);
    if (event.type !== 'tool.waiting' || event.for !== 'approval' || this.#waiting.has(event.call_id)) return;
    const question = { call: event, withdrawal: new AbortController(), isOpen: false };
    this.#waiting.set(event.call_id, question);
    void this.#ask(question);
  }

  goLive(): void {
    this.#isLive = true;
    this.askAll();
  }

  /** Asks about each call that still waits and has no open question. */
  askAll(): void {
    for (const question of this.#waiting.values()) void this.#ask(question);
  }

  withdrawAll(): void {
    for (const callId of this.#waiting.keys()) this.#withdraw(callId);
  }

  #withdraw(callId: string): void {
    this.#waiting.get(callId)?.withdrawal.abort();
    this.#waiting.delete(callId);
  }

  async #ask(question: Question): Promise<void> {
    if (!this.#isLive || question.isOpen) return;
    const { call, withdrawal } = question;
    question.isOpen = true;
    try {
      const approved = await this.#editor.ask(questionOf(call, this.#folder), withdrawal.signal);
      // Dismissing a question is no denial: the turn may be someone else's.
      if (approved === undefined) question.isOpen = false;
      else await this.#midturn.sendApproval(this.#sessionId, call.call_id, { approved });
    } catch (error) {
      question.isOpen = false;
      if (hasCode(error, 'tool_call_not_waiting'))
        this.#editor.say(`The call of ${call.name} was no longer waiting, so your answer had no effect.`);
      else if (!withdrawal.signal.aborted)
        this.#editor.say(`The call of ${call.name} still waits for approval. ${messageOf(error)}`);
    }
  }
}
