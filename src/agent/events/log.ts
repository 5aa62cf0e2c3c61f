import type { Span } from '../../db/schema.ts';
import type { Event, EventData } from '../../protocol/events.ts';
import { now } from '../../time.ts';
import type { LiveSession } from '../session.ts';
import { Frame } from './frame.ts';
import { OpenText } from './open-text.ts';
import { Ring } from './ring.ts';
import { dataToStore } from './stored.ts';
import { Watchers } from './watchers.ts';

/** Characters of live-only events held for viewers who lag. Beyond that, they miss some. */
const FLASH_CAPACITY = 256 * 1024;

/** A stored event, and the text that was streamed since the one before it. */
export interface Entry {
  position: number;
  frame: Frame;
  /** `text` is missing once its reply has been discarded. */
  streamed?: { messageId: string; turnId: string; length: number; text: string | undefined } | undefined;
}

/**
 * A session's events. Event N has the id "N", and the Kth character of text after it has the id "N.K". No delta is
 * stored: each event notes which stretch of which reply came before it, and a replay cuts that from the message.
 */
export class EventLog {
  readonly watchers = new Watchers();
  /** Live-only events, each with the position of the stored event that it follows. */
  readonly flashes = new Ring<{ after: number; frame: Frame }>(FLASH_CAPACITY);
  /** The last event that viewers may see. */
  committed: number;
  closed = false;
  #openText: OpenText | undefined;
  readonly #session: LiveSession;
  #pending: { commit: Promise<void>; entries: Entry[] } | undefined;
  /** The entries of the latest commit, for as long as it takes viewers who keep up to read them. */
  #fresh: Entry[] = [];
  #latestDelta: { id: string; offset: number; frame: Frame } | undefined;

  constructor(session: LiveSession) {
    this.#session = session;
    this.committed = session.row.last_event;
  }

  get hasText(): boolean {
    return Boolean(this.#openText?.length);
  }

  /** How much text lies between the last committed event and the next, as far as viewers may see it. */
  get textAtHead(): number {
    return this.#openText && this.committed === this.#session.row.last_event
      ? this.#openText.length - this.#openText.logged
      : 0;
  }

  /** Stores an event, and shows it once it is committed. `message` is the position of one that holds its bulk. */
  append(data: EventData, turn_id: string | null, message: number | null = null): void {
    const { row, journal } = this.#session;
    const created_at = now();
    const position = ++row.last_event;
    const { span, streamed } = this.#takeText(data);
    if (!this.hasText) row.quiet_event = position;
    journal.save('event', {
      session_id: row.id,
      position,
      type: data.type,
      turn_id,
      created_at,
      span,
      message,
      data: dataToStore(data),
    });
    this.#session.save(created_at);
    const frame = new Frame(this.#complete(data, turn_id, created_at), String(position));
    this.#awaitingCommit().push({ position, frame, streamed });
  }

  /** Shows a delta of thinking or of a tool's output to whoever is watching now. */
  flash(data: EventData & { type: 'thinking.delta' | 'tool.output' }, turn_id: string): void {
    if (!this.watchers.any) return;
    const text = data.text.slice(-FLASH_CAPACITY / 2).toWellFormed();
    const event = this.#complete({ ...data, text }, turn_id, data.type === 'tool.output' ? now() : undefined);
    this.#flash(event, this.#session.row.last_event, text.length);
  }

  /** Shows a committed change to the session itself. */
  announce(data: EventData & { type: `session.${string}` }): void {
    const event = this.#complete(data, null, now());
    if (this.watchers.any) this.#flash(event, this.committed, 1000);
    this.#session.runtime.hub.publish(event);
  }

  openText(messageId: string, turnId: string): void {
    this.#openText = new OpenText(messageId, turnId, this.#session.row.history.length + 1);
  }

  addText(text: string): void {
    this.#openText?.add(text);
    this.watchers.wake();
  }

  /** The text at the head, from an offset on. Viewers who keep up all ask for the same, and share one frame. */
  deltaAtHead(offset: number): Frame | undefined {
    const open = this.#openText;
    if (!open || offset >= this.textAtHead) return undefined;
    const id = `${this.committed}.${this.textAtHead}`;
    if (this.#latestDelta?.id !== id || this.#latestDelta.offset !== offset) {
      this.#latestDelta = { id, offset, frame: this.delta(open, open.from(open.logged + offset), id) };
    }
    return this.#latestDelta.frame;
  }

  delta({ messageId, turnId }: { messageId: string; turnId: string }, text: string, id: string): Frame {
    return new Frame(
      { type: 'text.delta', session_id: this.#session.row.id, turn_id: turnId, message_id: messageId, text },
      id,
    );
  }

  fresh(position: number): Entry | undefined {
    return this.#fresh[position - (this.#fresh[0]?.position ?? 0)];
  }

  /** The text of a reply that is not in the store yet. */
  unstoredText(messageId: string): string | undefined {
    return this.#openText?.messageId === messageId ? this.#openText.from(0) : undefined;
  }

  /** Ends the session's streams, once they have sent what they have. */
  close(): void {
    this.closed = true;
    this.watchers.wake();
  }

  #complete(data: EventData, turn_id: string | null, created_at: string | undefined): Event {
    const origin = {
      type: data.type,
      session_id: this.#session.row.id,
      ...(turn_id && { turn_id }),
      ...(created_at && { created_at }),
    };
    return Object.assign(origin, data) as Event;
  }

  /** Takes the text written since the last event. The event that completes or discards a reply takes the last of it. */
  #takeText({ type }: EventData): { span: Span | null; streamed?: Entry['streamed'] } {
    const open = this.#openText;
    if (type === 'message.completed' || type === 'message.discarded') this.#openText = this.#latestDelta = undefined;
    if (!open || open.logged === open.length) return { span: null };
    const { messageId, turnId, position, logged: from, length: to } = open;
    open.logged = to;
    return {
      span: { message_id: messageId, turn_id: turnId, position, from, to },
      streamed: { messageId, turnId, length: to - from, text: open.from(from) },
    };
  }

  #flash(event: Event, after: number, size: number): void {
    this.flashes.push({ after, frame: new Frame(event) }, size + 200);
    this.watchers.wake();
  }

  #awaitingCommit(): Entry[] {
    const commit = this.#session.journal.committed();
    if (this.#pending?.commit === commit) return this.#pending.entries;
    const entries: Entry[] = [];
    this.#pending = { commit, entries };
    this.#session.afterCommit(() => this.#release(entries));
    return entries;
  }

  #release(entries: Entry[]): void {
    if (this.#pending?.entries === entries) this.#pending = undefined;
    this.committed += entries.length;
    this.#fresh = entries;
    // They may hold a steer's words, which a later replay must not.
    setImmediate(() => {
      if (this.#fresh === entries) this.#fresh = [];
    });
    for (const { frame } of entries) this.#session.runtime.hub.publish(frame.event);
    this.watchers.wake();
  }
}
