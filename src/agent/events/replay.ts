import type { Journal } from '../../db/journal.ts';
import type { Reads } from '../../db/reads.ts';
import type { EventRow, MessageRow, SteerRow, TurnRow } from '../../db/schema.ts';
import type { InputBlock } from '../../protocol/content.ts';
import type { Event } from '../../protocol/events.ts';
import { Frame } from '../../protocol/frame.ts';
import { textOf } from '../../protocol/text.ts';
import { messageView, wordsView } from '../views.ts';
import type { EventLog } from './log.ts';
import type { Entry } from './stored.ts';

/** What a viewer needs of a session in memory. */
export interface Followed {
  readonly id: string;
  readonly events: EventLog;
  readonly journal: Pick<Journal, 'committed'>;
  openTurn(id: string): TurnRow | undefined;
  wordsOf(steer: SteerRow): InputBlock[] | undefined;
}

/** Reads stored events back. It keeps only the message that it last needed, as neighbours tend to share one. */
export class Replay {
  readonly #session: Followed;
  readonly #read: Reads;
  #message: MessageRow | undefined;

  constructor(session: Followed, read: Reads) {
    this.#session = session;
    this.#read = read;
  }

  async entry(row: EventRow): Promise<Entry> {
    const streamed = await this.#streamed(row);
    return { position: row.position, frame: new Frame(await this.#event(row), String(row.position)), streamed };
  }

  async #event({ type, session_id, turn_id, created_at, data, message: position }: EventRow): Promise<Event> {
    const event = { type, session_id, ...(turn_id && { turn_id }), created_at, ...data } as Event;
    const message = position === null ? undefined : await this.#messageAt(position);
    if (event.type === 'message.completed' && message) event.message = messageView(message);
    // Earlier releases stored no such field.
    if ('turn' in event) event.turn.stop_details ??= null;
    if ('turn' in event && event.turn.steps > 0) event.turn.output = textOf(message?.content ?? []);
    const call = 'job' in event ? event.job : event;
    if ('input' in call) {
      const calls = message?.content.filter((block) => block.type === 'tool_use');
      call.input = calls?.find(({ id }) => id === call.call_id)?.input ?? {};
    }
    if ('steer' in event) {
      const row = await this.#read.steer(session_id, event.steer.id);
      Object.assign(event.steer, wordsView(row && this.#session.wordsOf(row)));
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
    return { span, text: whole?.slice(from, to) };
  }

  async #messageAt(position: number): Promise<MessageRow | undefined> {
    if (this.#message?.position !== position) this.#message = await this.#read.message(this.#session.id, position);
    return this.#message;
  }
}
