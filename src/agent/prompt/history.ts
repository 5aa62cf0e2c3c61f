import { tokensIn, tokensInText } from '../../content/size.ts';
import type { MessageRow, SteerRow, SummaryRow } from '../../db/schema.ts';
import { newId } from '../../ids.ts';
import type { Block, Message } from '../../protocol/content.ts';
import { now } from '../../time.ts';
import type { LiveSession } from '../session.ts';
import { messageView } from '../views.ts';

/** The part of a history that requests are made from. */
export interface Window {
  summary: SummaryRow | undefined;
  /** The prompt that the summary names as its task. */
  task: MessageRow | undefined;
  /** Every message after the summary. */
  messages: MessageRow[];
  /** The newest message, summarised or not. */
  last: MessageRow | undefined;
}

type NewMessage = Pick<MessageRow, 'role' | 'content' | 'turn_id'> & { id?: string | undefined };

/** A session's append-only history. Its window is only brought into memory when a turn needs it. */
export class History {
  readonly #session: LiveSession;
  window: Window | undefined;
  #standing: SteerRow[] | undefined;

  constructor(session: LiveSession) {
    this.#session = session;
    if (session.row.history.length > 0) return;
    this.window = { summary: undefined, task: undefined, messages: [], last: undefined };
    this.#standing = [];
  }

  append({ role, content, turn_id, id = newId('msg') }: NewMessage): MessageRow {
    const { row: owner, journal, events } = this.#session;
    const state = owner.history;
    const position = ++state.length;
    const row: MessageRow = {
      session_id: owner.id,
      position,
      id,
      turn_id,
      role,
      content,
      cut_short: state.cut_short,
      created_at: now(),
    };
    state.cut_short = null;
    state.tokens += tokensIn(content);
    if (this.window) {
      this.window.messages.push(row);
      this.window.last = row;
    }
    journal.save('message', row);
    events.append({ type: 'message.completed', message: messageView(row) }, turn_id, position);
    return row;
  }

  /** Gives the window, and the persisted steers of earlier turns. */
  async load(): Promise<{ window: Window; standing: SteerRow[] }> {
    const { row, journal, runtime } = this.#session;
    while (!this.window || !this.#standing) {
      await journal.committed();
      const seen = `${row.last_event} ${row.forget_count}`;
      const window = this.window ?? (await this.#readWindow());
      const standing = this.#standing ?? (await runtime.store.read.standingSteers(row.id));
      // If the session moved on meanwhile, what was read may lack its newest rows.
      if (seen !== `${row.last_event} ${row.forget_count}`) continue;
      this.window = window;
      this.#standing = standing;
    }
    return { window: this.window, standing: this.#standing };
  }

  standingChanged(): void {
    this.#standing = undefined;
  }

  unload(): void {
    this.window = undefined;
    this.#standing = undefined;
  }

  /** The API refuses a request in which two calls share an id. */
  hasCall(id: string): boolean {
    const isIt = (block: Block) => block.type === 'tool_use' && block.id === id;
    return this.window?.messages.some((message) => message.content.some(isIt)) ?? false;
  }

  /** Every message before a position, summarised or not. */
  before(window: Window, position: number): Message[] {
    const { row, runtime } = this.#session;
    const older = runtime.store.read.messagesBetweenNow(row.id, 1, window.summary?.through ?? 0);
    return [...older, ...window.messages].filter((message) => message.position < position).map(messageView);
  }

  /** Leaves all thinking so far out of every later request. */
  dropThinking(): void {
    const { history } = this.#session.row;
    history.thinking_from = history.length + 1;
    this.#session.save();
  }

  /** Lets a summary stand in for the older messages. They stay in the store. */
  summarise(window: Window, summary: SummaryRow, task: MessageRow | undefined): void {
    const state = this.#session.row.history;
    window.summary = summary;
    window.task = task;
    window.messages = window.messages.filter((message) => message.position > summary.through);
    const kept = task ? [task, ...window.messages] : window.messages;
    state.summarised = summary.through;
    state.tokens = tokensInText(summary.text) + tokensIn(kept.flatMap((message) => message.content));
    state.cached_at = null;
    this.dropThinking();
    this.#session.journal.save('summary', summary);
  }

  async #readWindow(): Promise<Window> {
    const { read } = this.#session.runtime.store;
    const { id, history } = this.#session.row;
    const summary = history.summarised > 0 ? await read.summary(id, history.summarised) : undefined;
    const task = summary?.task ? await read.message(id, summary.task) : undefined;
    const messages = await read.messagesBetween(id, history.summarised + 1, history.length);
    return { summary, task, messages, last: messages.at(-1) ?? (await read.message(id, history.length)) };
  }
}
