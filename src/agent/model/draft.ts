import { newId } from '../../ids.ts';
import type { LiveTurn } from '../turn.ts';
import { type Fault, transient } from './faults.ts';
import type { ModelRequest } from './models.ts';
import { type Reply, ReplyReader } from './reply.ts';

/** How a draft closed. A cancelled call is `cut` if it had any text, and otherwise `nothing`. */
type Verdict = 'calls' | 'final' | 'continue' | 'cut' | 'nothing';

const CANCELLED = new DOMException('The model call was cancelled.', 'AbortError');

/** One model call, from its request until its reply is kept or discarded. Viewers see its text as it comes. */
export class Draft {
  readonly #turn: LiveTurn;
  readonly #keep: (id: string, reply: Reply) => void;
  readonly #id = newId('msg');
  readonly #call = new AbortController();
  #reader = new ReplyReader();
  #allowsCalls = true;

  constructor(turn: LiveTurn, keep: (id: string, reply: Reply) => void) {
    this.#turn = turn;
    this.#keep = keep;
    turn.draft = this;
    turn.row.draft_id = this.#id;
    turn.save();
  }

  /** Streams the reply. `onBegin` is called when the model has begun to answer. A cancelled call is no fault. */
  async write(request: ModelRequest, onBegin: () => void): Promise<Fault | undefined> {
    const { session, row } = this.#turn;
    const { events } = session;
    this.#allowsCalls = !request.forbidTools;
    this.#reader = new ReplyReader({
      begin: () => {
        onBegin();
        events.openText(this.#id, row.id);
        // No text goes out before the draft's id is committed, or a crash could leave viewers with text to keep.
        return session.journal.committed();
      },
      text: (text) => events.addText(text),
      thinking: (text) => events.flash({ type: 'thinking.delta', text }, row.id),
    });
    const fault = await session.runtime.models.call(session.row, request, this.#reader, this.#call.signal);
    if (this.#reader.stopReason !== 'schema_enforcement_failed') return fault;
    return transient('schema_enforcement_failed', "The model's reply did not match a tool's schema.");
  }

  cancel(): void {
    this.#call.abort(CANCELLED);
  }

  /** Keeps the reply, or as much of it as there is. */
  close(): Verdict {
    const { row, session } = this.#turn;
    const { complete, stopReason } = this.#reader;
    const reply = this.#reader.reply((id) => session.history.hasCall(id), this.#allowsCalls);
    if (reply.content.length === 0) this.discard(stopReason ?? 'cancelled');
    else this.#release();
    if (!complete && reply.content.length === 0) return 'nothing';
    row.stop_reason = stopReason;
    this.#keep(this.#id, reply);
    if (!complete) return 'cut';
    if (reply.content.some((block) => block.type === 'tool_use')) return 'calls';
    return stopReason === 'pause_turn' ? 'continue' : 'final';
  }

  discard(reason: string): void {
    this.#release();
    const turn = this.#turn;
    if (turn.session.events.hasText) turn.emit({ type: 'message.discarded', message_id: this.#id, reason });
  }

  #release(): void {
    const turn = this.#turn;
    turn.draft = undefined;
    turn.row.draft_id = null;
    turn.charge(this.#reader.usage);
  }
}
