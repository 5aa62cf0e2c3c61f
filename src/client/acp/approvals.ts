import { messageOf } from '../../protocol/text.ts';
import { type CallState, callsIn } from '../calls.ts';
import type { Change } from '../changes.ts';
import type { Midturn } from '../client.ts';
import { questionOf } from './call-view.ts';
import type { Editor } from './editor.ts';
import { hasCode } from './errors.ts';

/** Asks the editor about calls that wait for approval. Any other client may answer first. */
export class Approvals {
  readonly #midturn: Midturn;
  readonly #editor: Editor;
  /** By call id, what withdraws each question that is open or answered. */
  readonly #questions = new Map<string, AbortController>();
  /** Nothing is asked during a replay, where a call that waits has mostly been answered since. */
  #state: 'replaying' | 'live' | 'closed' = 'replaying';

  constructor(midturn: Midturn, editor: Editor) {
    this.#midturn = midturn;
    this.#editor = editor;
  }

  update({ calls }: Change): void {
    for (const { call, was } of calls) {
      if (call.phase !== 'approval') {
        this.#questions.get(call.call_id)?.abort();
        this.#questions.delete(call.call_id);
      } else if (was?.phase !== 'approval') void this.#ask(call);
    }
  }

  goLive(): void {
    if (this.#state === 'replaying') this.#state = 'live';
    this.askAll();
  }

  /** Asks about each call that still waits and has no open question. */
  askAll(): void {
    for (const call of callsIn(this.#editor.transcript, 'approval')) void this.#ask(call);
  }

  close(): void {
    this.#state = 'closed';
    for (const question of this.#questions.values()) question.abort();
  }

  async #ask(call: CallState): Promise<void> {
    if (this.#state !== 'live' || this.#questions.has(call.call_id)) return;
    const question = new AbortController();
    this.#questions.set(call.call_id, question);
    try {
      const approved = await this.#editor.ask(questionOf(call, this.#editor.folder), question.signal);
      // Dismissing a question is no denial: the turn may be someone else's.
      if (approved === undefined) this.#questions.delete(call.call_id);
      else await this.#midturn.sendApproval(this.#editor.sessionId, call.call_id, { approved });
    } catch (error) {
      this.#questions.delete(call.call_id);
      if (hasCode(error, 'tool_call_not_waiting'))
        this.#editor.say(`The call of ${call.name} was no longer waiting, so your answer had no effect.`);
      else if (!question.signal.aborted)
        this.#editor.say(`The call of ${call.name} still waits for approval. ${messageOf(error)}`);
    }
  }
}
