import type { EventRow, MessageRow } from '../../db/schema.ts';
import type { Event, EventData } from '../../protocol/events.ts';
import { textOf } from '../../protocol/text.ts';
import type { LiveSession } from '../session.ts';
import { wordsOf } from '../steer/receipts.ts';
import { messageView, wordsView } from '../views.ts';
import { Frame } from './frame.ts';
import type { Entry } from './log.ts';

// A stored event leaves out whatever another row holds, and gets it back when it is read. So a reply is on disk once,
// and no stored event ever has a steer's words, persisted or not.

export function dataToStore({ type: _, ...data }: EventData): EventRow['data'] {
  if ('message' in data) return {};
  if ('turn' in data) return { turn: { ...data.turn, output: null } };
  if ('steer' in data) return { steer: { ...data.steer, ...wordsView(null) } };
  if ('input' in data) return { ...data, input: null };
  return data;
}

/** Reads stored events back. It holds only the message that it last needed, as neighbours tend to share one. */
export class StoredEvents {
  readonly #session: LiveSession;
  #message: MessageRow | undefined;

  constructor(session: LiveSession) {
    this.#session = session;
  }

  async entry(row: EventRow): Promise<Entry> {
    const streamed = await this.#streamed(row);
    return { position: row.position, frame: new Frame(await this.#event(row), String(row.position)), streamed };
  }

  async #event({ type, session_id, turn_id, created_at, data, message: position }: EventRow): Promise<Event> {
    const event = { type, session_id, ...(turn_id && { turn_id }), created_at, ...data } as Event;
    const message = position === null ? undefined : await this.#messageAt(position);
    if (event.type === 'message.completed' && message) event.message = messageView(message);
    if ('turn' in event && event.turn.steps > 0) event.turn.output = textOf(message?.content ?? []);
    if ('input' in event) {
      const calls = message?.content.filter((block) => block.type === 'tool_use');
      event.input = calls?.find(({ id }) => id === event.call_id)?.input ?? {};
    }
    if ('steer' in event) {
      const row = await this.#session.runtime.store.read.steer(session_id, event.steer.id);
      Object.assign(event.steer, wordsView(row && wordsOf(this.#session, row)));
    }
    return event;
  }

  async #streamed({ span }: EventRow): Promise<Entry['streamed']> {
    if (!span) return undefined;
    const { message_id: messageId, position, from, to } = span;
    let whole = this.#session.events.unstoredText(messageId);
    if (whole === undefined) {
      // The reply may have been completed a moment ago. If another has its position, it was discarded.
      await this.#session.journal.committed();
      const message = await this.#messageAt(position);
      if (message?.id === messageId) whole = textOf(message.content);
    }
    return { messageId, turnId: span.turn_id, length: to - from, text: whole?.slice(from, to) };
  }

  async #messageAt(position: number): Promise<MessageRow | undefined> {
    const { row, runtime } = this.#session;
    if (this.#message?.position !== position) this.#message = await runtime.store.read.message(row.id, position);
    return this.#message;
  }
}
