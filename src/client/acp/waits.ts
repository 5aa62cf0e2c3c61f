import path from 'node:path';
import { messageOf } from '../../protocol/text.ts';
import type { CallState } from '../calls.ts';
import type { Change } from '../changes.ts';
import type { Midturn } from '../client.ts';
import { hasCode } from '../error.ts';
import { howToAnswer, numberedOptions, questionOf } from '../questions.ts';
import { permissionOf, type View, viewOf } from './call-view.ts';
import type { Editor } from './editor.ts';

/** A write that would replace a larger file is shown without it. */
const REPLACED_BYTES = 1_000_000;

const needsPerson = ({ phase }: CallState) => phase === 'approval' || phase === 'answer';

/** Asks the editor about calls that wait for an approval or an answer. Any other client may answer first. */
export class Waits {
  readonly #midturn: Midturn;
  readonly #editor: Editor;
  readonly #letType: () => void;
  /** By call id, what withdraws each question that is open or answered. */
  readonly #questions = new Map<string, AbortController>();
  /** Nothing is asked during a replay, where a call that waits has mostly been answered since. */
  #state: 'replaying' | 'live' | 'closed' = 'replaying';

  /** `letType` lets the user type a prompt, which many editors do not while one is open. */
  constructor(midturn: Midturn, editor: Editor, letType: () => void) {
    this.#letType = letType;
    this.#midturn = midturn;
    this.#editor = editor;
  }

  update({ calls }: Change): void {
    for (const { call, was } of calls) {
      if (call.phase === was?.phase) continue;
      this.#questions.get(call.call_id)?.abort();
      this.#questions.delete(call.call_id);
      void this.#ask(call);
    }
  }

  goLive(): void {
    if (this.#state === 'replaying') this.#state = 'live';
    this.askAll();
  }

  /** Asks about each call that still waits and has no open question. */
  askAll(): void {
    for (const call of this.#editor.transcript.calls.values()) void this.#ask(call);
  }

  close(): void {
    this.#state = 'closed';
    for (const question of this.#questions.values()) question.abort();
  }

  /** Whoever approves a write sees what it would replace, if that can be read. */
  async #viewOf(call: CallState, signal: AbortSignal): Promise<View> {
    const { sessionId, folder } = this.#editor;
    const view = viewOf(call, folder);
    const [file, newText] = [view.locations?.[0]?.path, call.input.content];
    if (call.name !== 'write' || !file || typeof newText !== 'string') return view;
    const replacing = (oldText: string | null): View => ({
      ...view,
      content: [{ type: 'diff', path: file, oldText, newText }],
    });
    try {
      const old = await this.#midturn.getFile(sessionId, path.relative(folder, file), { signal });
      if (Number(old.headers.get('content-length')) <= REPLACED_BYTES) return replacing(await old.text());
      await old.body?.cancel();
      return view;
    } catch (error) {
      return hasCode(error, 'not_found') ? replacing(null) : view;
    }
  }

  async #ask(call: CallState): Promise<void> {
    if (this.#state !== 'live' || !needsPerson(call) || this.#questions.has(call.call_id)) return;
    const question = new AbortController();
    this.#questions.set(call.call_id, question);
    try {
      await (call.phase === 'answer' ? this.#answer(call, question.signal) : this.#approve(call, question.signal));
    } catch (error) {
      this.#questions.delete(call.call_id);
      if (hasCode(error, 'tool_call_not_waiting'))
        this.#editor.say(`The call of ${call.name} was no longer waiting, so your answer had no effect.`);
      else if (!question.signal.aborted)
        this.#editor.say(`The call of ${call.name} still waits for ${call.phase}. ${messageOf(error)}`);
    }
  }

  async #approve(call: CallState, signal: AbortSignal): Promise<void> {
    const view = await this.#viewOf(call, signal);
    signal.throwIfAborted();
    const approved = await this.#editor.askPermission(permissionOf(call, view), signal);
    // Dismissing a question is no denial: the turn may be someone else's.
    if (approved === undefined) this.#questions.delete(call.call_id);
    else await this.#midturn.sendApproval(this.#editor.sessionId, call.call_id, { approved });
  }

  /** Options are never asked as a permission, which an editor may be set to grant by itself. */
  async #answer(call: CallState, signal: AbortSignal): Promise<void> {
    const question = questionOf(call);
    const text = await this.#editor.askInForm(call.call_id, question, signal).catch(() => undefined);
    if (text) {
      const sending = this.#midturn.sendResult(this.#editor.sessionId, call.call_id, { text });
      return void (await sending.catch((error) => {
        // The form has gone, and the words with it.
        this.#editor.say(`You answered: ${text}`);
        throw error;
      }));
    }
    if (signal.aborted) return;
    this.#editor.say([question.question, ...numberedOptions(question), `${howToAnswer(question)}.`].join('\n\n'));
    this.#letType();
  }
}
