import type { Journal } from '../../db/journal.ts';
import type { Reads } from '../../db/reads.ts';
import type { EventRow, MessageRow, SteerRow, TurnRow } from '../../db/schema.ts';
import { inputIn, messageView, readResult, resultIn, wordsView } from '../../db/views.ts';
import { largeJson } from '../../large-json.ts';
import type { InputBlock } from '../../protocol/content.ts';
import type { Event, EventData } from '../../protocol/events.ts';
import { Frame } from '../../protocol/frame.ts';
import { outputJsonOf } from '../../protocol/output.ts';
import { inputBlocks, textBlock, textOf } from '../../protocol/text.ts';
import type { Turn } from '../../protocol/turns.ts';
import { completeEvent, type Entry, type EventLog } from './log.ts';

/** What a viewer needs of a session in memory. */
export interface Followed {
  readonly id: string;
  readonly events: EventLog;
  readonly journal: Pick<Journal, 'committed'>;
  openTurn(id: string): TurnRow | undefined;
  wordsOf(steer: SteerRow): InputBlock[] | undefined;
}

type Source = Pick<Followed, 'id' | 'wordsOf'> & { events: Pick<EventLog, 'complete'> };

/** Reads stored events back. Only the last message needed is kept, as neighbours tend to share one. */
class EventReader {
  readonly #session: Source;
  readonly #read: Reads;
  #message: MessageRow | undefined;

  constructor(session: Source, read: Reads) {
    this.#session = session;
    this.#read = read;
  }

  async event({ type, session_id, turn_id, created_at, data, message: position }: EventRow): Promise<Event> {
    const event = this.#session.events.complete({ type, ...data } as EventData, turn_id, created_at);
    const ofChild =
      'child_id' in event && event.type !== 'task.started' && (await this.#read.call(session_id, event.call_id));
    const own = position === null ? undefined : await this.messageAt(position);
    const message = ofChild ? await this.#read.message(ofChild.session_id, ofChild.reply) : own;
    if (event.type === 'message.completed' && message) event.message = messageView(message);
    if ('turn' in event) await this.#completeTurn(event.turn, message);
    const call = 'job' in event ? event.job : event;
    if ('job' in event) event.job.child_id ??= null;
    if ('input' in call) call.input = inputIn(message, call.call_id);
    if (event.type === 'tool.finished') {
      const { call_id } = event;
      const job =
        ofChild && event.outcome !== 'background' && (await this.#read.jobOfCall(ofChild.session_id, call_id));
      event.result = job
        ? [textBlock(job.output)]
        : (resultIn(message, call_id) ?? (await readResult(this.#read, await this.#read.call(session_id, call_id))));
    }
    if ('steer' in event) {
      const row = await this.#read.steer(session_id, event.steer.id);
      Object.assign(event.steer, wordsView(row && this.#session.wordsOf(row)), {
        relays: event.steer.relays ?? [],
        relay_of: row?.relay_of ?? null,
        sender_id: row?.sender_id ?? null,
        rewind_id: row?.rewind_id ?? null,
      });
    }
    return event;
  }

  async #completeTurn(turn: Turn, reply: MessageRow | undefined): Promise<void> {
    turn.input = turn.status === 'queued' && turn.kind === 'regular' ? await this.#promptOf(turn.id) : null;
    if (turn.steps > 0) turn.output = textOf(reply?.content ?? []);
    turn.cost ??= null;
    turn.output_schema ??= null;
    turn.output_json = outputJsonOf(turn);
  }

  /** A turn that ended before its prompt entered the history has none any more. */
  async #promptOf(turnId: string): Promise<InputBlock[] | null> {
    const row = await this.#read.turn(this.#session.id, turnId);
    if (!row?.prompt) return row?.input?.content ?? null;
    return inputBlocks((await this.messageAt(row.prompt))?.content);
  }

  async messageAt(position: number): Promise<MessageRow | undefined> {
    if (this.#message?.position !== position) this.#message = await this.#read.message(this.#session.id, position);
    return this.#message;
  }
}

/** Reads a viewer's events back, each with the text that was streamed before it. */
export class Replay {
  readonly #session: Followed;
  readonly #reader: EventReader;

  constructor(session: Followed, read: Reads) {
    this.#session = session;
    this.#reader = new EventReader(session, read);
  }

  async entry(row: EventRow): Promise<Entry> {
    const streamed = await this.#streamed(row);
    const { position, type } = row;
    const make = async () => {
      const event = await this.#reader.event(row);
      return new Frame(event, String(position), await largeJson(event));
    };
    // A steer's words may be gone by the next replay.
    const frame = await (type.startsWith('steer.') ? make() : this.#session.events.replayed.get(position, make));
    return { position, frame, streamed };
  }

  async #streamed({ span }: EventRow): Promise<Entry['streamed']> {
    if (!span) return undefined;
    const { message_id: messageId, position, from, to } = span;
    let whole = this.#session.events.streamedText(messageId);
    if (whole === undefined) {
      // The reply may have been completed a moment ago. If another has its position, it was discarded.
      await this.#session.journal.committed();
      const message = await this.#reader.messageAt(position);
      if (message?.id === messageId) whole = textOf(message.content);
    }
    return { span, text: whole?.slice(from, to) };
  }
}

/** Reads one event from the store alone, so a steer has its words only if it is persisted. */
export async function readStoredEvent(read: Reads, id: string, position: number): Promise<Event | undefined> {
  const [rows, [row]] = [await read.session(id), await read.eventsBetween(id, position, position)];
  if (!rows || !row) return undefined;
  const events = { complete: completeEvent.bind(undefined, rows.settings) };
  return new EventReader({ id, events, wordsOf: ({ content }) => content ?? undefined }, read).event(row);
}
