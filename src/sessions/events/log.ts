import type { Announcement, EventOutput } from '../../agent/state.ts';
import type { Journal } from '../../db/journal.ts';
import type { EventRow, SessionRows, Span } from '../../db/schema.ts';
import { wordsView } from '../../db/views.ts';
import type { Event, EventData } from '../../protocol/events.ts';
import { Frame } from '../../protocol/frame.ts';
import { now } from '../../time.ts';
import type { Hub } from './hub.ts';
import { RingBuffer } from './ring-buffer.ts';
import { SharedFrames } from './shared-frames.ts';
import { StreamedText } from './streamed-text.ts';
import { Watchers } from './watchers.ts';

/** Characters of live-only events that are kept for viewers who lag. Beyond that, they miss some. */
const LIVE_ONLY_CAPACITY = 256 * 1024;

/**
 * A session's events. Event N has the id "N", and the Kth character of text after it has the id "N.K". No delta is
 * stored: each event notes which range of which reply came before it, and a replay cuts that from the message.
 */
export class EventLog {
  readonly watchers = new Watchers();
  /** Live-only events, each with the position of the stored event that it follows. */
  readonly liveOnly = new RingBuffer<{ after: number; frame: Frame }>(LIVE_ONLY_CAPACITY);
  /** The positions of the last event, of the last that viewers may see, and of the last before any open text. */
  last: number;
  committed: number;
  quiet: number;
  closed = false;
  readonly #sessionId: string;
  readonly #owner: string | null;
  readonly #journal: Journal;
  readonly #hub: Hub;
  #streamed: StreamedText | undefined;
  #replayed: SharedFrames | undefined;
  #pending: { commit: Promise<void>; entries: Entry[] } | undefined;
  /** The entries of the latest commit, for as long as it takes viewers who keep up to read them. */
  #lastCommitted: Entry[] = [];
  #latestDelta: { id: string; offset: number; frame: Frame } | undefined;

  constructor({ settings, counters: { last_event, quiet_event } }: SessionRows, journal: Journal, hub: Hub) {
    this.#sessionId = settings.id;
    this.#owner = settings.owner;
    this.#journal = journal;
    this.#hub = hub;
    this.last = this.committed = last_event;
    this.quiet = quiet_event;
  }

  /** How much text lies between the last committed event and the next, as far as viewers may see it. */
  get textAtHead(): number {
    return this.#streamed && this.committed === this.last ? this.#streamed.length - this.#streamed.logged : 0;
  }

  get replayed(): SharedFrames {
    this.#replayed ??= new SharedFrames();
    return this.#replayed;
  }

  take(input: EventOutput): void {
    if (input.type === 'stored') this.#append(input);
    else if (input.type === 'reply') this.#streamed = new StreamedText(input.reply);
    else if (input.type === 'text') this.#addText(input.text);
    else if (input.type === 'announced') this.#journal.afterCommit(() => this.announce(input.data));
    else if (this.watchers.anyViewer) {
      const { data, turn_id } = input;
      const latest = 'text' in data && { text: data.text.slice(-LIVE_ONLY_CAPACITY / 2).toWellFormed() };
      const time = data.type === 'thinking.delta' ? undefined : now();
      this.#show(this.complete({ ...data, ...latest }, turn_id, time), this.last);
    }
  }

  /** Shows a committed change that has no stored event, to the whole server. */
  announce(data: Announcement): void {
    const event = this.complete(data, null, now());
    this.tell(event);
    this.#hub.publish(event);
  }

  /** Shows an event to this session's viewers alone. */
  tell(event: Event): void {
    if (this.watchers.any) this.#show(event, this.committed);
  }

  /** The text at the head, from an offset on. Viewers who keep up all ask for the same, and share one frame. */
  deltaAtHead(offset: number): Frame | undefined {
    const open = this.#streamed;
    if (!open || offset >= this.textAtHead) return undefined;
    const id = `${this.committed}.${this.textAtHead}`;
    if (this.#latestDelta?.id !== id || this.#latestDelta.offset !== offset) {
      this.#latestDelta = { id, offset, frame: this.delta(open.reply, open.from(open.logged + offset), id) };
    }
    return this.#latestDelta.frame;
  }

  delta({ message_id, turn_id }: Pick<Span, 'message_id' | 'turn_id'>, text: string, id: string): Frame {
    return new Frame({ type: 'text.delta', session_id: this.#sessionId, turn_id, message_id, text }, id);
  }

  complete(data: EventData, turn_id: string | null, created_at: string | undefined): Event {
    return completeEvent({ id: this.#sessionId, owner: this.#owner }, data, turn_id, created_at);
  }

  recent(position: number): Entry | undefined {
    return this.#lastCommitted[position - (this.#lastCommitted[0]?.position ?? 0)];
  }

  /** The text of a reply that is not in the store yet. */
  streamedText(messageId: string): string | undefined {
    return this.#streamed?.reply.message_id === messageId ? this.#streamed.from(0) : undefined;
  }

  /** Ends the session's streams, once they have sent what they have. */
  close(): void {
    this.closed = true;
    this.watchers.wake();
  }

  #addText(text: string): void {
    if (this.#streamed?.length) this.watchers.wakeForText();
    else this.watchers.wake();
    this.#streamed?.add(text);
  }

  /** Stores an event, and shows it once it is committed. */
  #append({ data, turn_id, message }: EventOutput & { type: 'stored' }): void {
    const [session_id, position, created_at] = [this.#sessionId, ++this.last, now()];
    const streamed = this.#takeText(data);
    const span = streamed?.span ?? null;
    if (!this.#streamed?.length) this.quiet = position;
    const row = { session_id, position, type: data.type, turn_id, created_at, span, message, data: dataToStore(data) };
    this.#journal.add({ type: 'event', row });
    const frame = new Frame(this.complete(data, turn_id, created_at), String(position));
    this.#awaitingCommit().push({ position, frame, streamed });
  }

  /** Takes the text written since the last event. The event that completes or discards a reply takes the last of it. */
  #takeText({ type }: EventData): Entry['streamed'] {
    const open = this.#streamed;
    if (type === 'message.completed' || type === 'message.discarded') this.#streamed = this.#latestDelta = undefined;
    if (!open || open.logged === open.length) return undefined;
    const { logged: from, length: to } = open;
    open.logged = to;
    return { span: { ...open.reply, from, to }, text: open.from(from) };
  }

  #show(event: Event, after: number): void {
    const frame = new Frame(event);
    this.liveOnly.push({ after, frame }, frame.as('sse').length);
    this.watchers.wake();
  }

  #awaitingCommit(): Entry[] {
    const commit = this.#journal.committed();
    if (this.#pending?.commit === commit) return this.#pending.entries;
    const entries: Entry[] = [];
    this.#pending = { commit, entries };
    this.#journal.afterCommit(() => this.#publish(entries));
    return entries;
  }

  #publish(entries: Entry[]): void {
    if (this.#pending?.entries === entries) this.#pending = undefined;
    this.committed += entries.length;
    this.#lastCommitted = entries;
    // The entries may contain a steer's words, which a later replay must not.
    setImmediate(() => {
      if (this.#lastCommitted === entries) this.#lastCommitted = [];
    });
    for (const { frame } of entries) this.#hub.publish(frame.event);
    this.watchers.wake();
  }
}

/** Adds where and when an event happened. A delta has no time, and no owner either. */
export function completeEvent(
  { id, owner }: { id: string; owner: string | null },
  data: EventData,
  turn_id: string | null,
  created_at: string | undefined,
): Event {
  const origin = { type: data.type, session_id: id, ...(turn_id && { turn_id }) };
  return Object.assign(origin, created_at && (owner ? { owner, created_at } : { created_at }), data) as Event;
}

/** A stored event, and the text that was streamed since the one before it. */
export interface Entry {
  position: number;
  frame: Frame;
  /** `text` is missing once its reply has been discarded. */
  streamed?: { span: Span; text: string | undefined } | undefined;
}

/**
 * A stored event leaves out whatever another row has, and `Replay` puts it back. So a reply is on disk once, and no
 * stored event ever has a steer's words, persisted or not.
 */
function dataToStore({ type: _, ...data }: EventData): EventRow['data'] {
  if ('message' in data) return {};
  if ('turn' in data) return { ...data, turn: { ...data.turn, input: null, output: null, output_json: null } };
  if ('steer' in data) return { steer: { ...data.steer, ...wordsView(null) } };
  if ('job' in data) return { job: { ...data.job, input: null } };
  if ('input' in data) return { ...data, input: null };
  if ('result' in data) return { ...data, result: null };
  return data;
}
