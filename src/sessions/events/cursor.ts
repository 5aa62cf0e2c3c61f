import type { Reads } from '../../db/reads.ts';
import { Refusal } from '../../protocol/errors.ts';
import type { Frame, SessionFeed } from '../../protocol/frame.ts';
import type { Entry, EventLog } from './log.ts';
import { type Followed, Replay } from './replay.ts';

/** A replay reads this many events at a time, and stops early at a large one, which a slow viewer would keep in memory. */
const PAGE_EVENTS = 32;
const PAGE_CHARACTERS = 32 * 1024;

/** A viewer's place in a session's events. Replay and live are one path: the cursor reads until it has caught up. */
export class Cursor implements SessionFeed {
  readonly #session: Followed;
  readonly #read: Reads;
  readonly #log: EventLog;
  /** The last event sent, and how many characters of text after it. */
  #position: number;
  #offset: number;
  #nextLiveOnly: number;
  /** Set to follow one turn, and to stop at its end. */
  turnId: string | undefined;
  #finished = false;

  constructor(session: Followed, read: Reads, position: number, offset = 0) {
    this.#session = session;
    this.#read = read;
    this.#log = session.events;
    this.#position = position;
    this.#offset = offset;
    this.#nextLiveOnly = this.#log.liveOnly.end;
  }

  /** A cursor just after an id that this session issued, or at `now`. */
  static async after(session: Followed, read: Reads, id: string): Promise<Cursor> {
    const { events, journal } = session;
    await journal.committed();
    if (id === 'now') return new Cursor(session, read, events.committed, events.textAtHead);
    const [, position = Number.NaN, offset = 0] = /^(0|[1-9]\d{0,14})(?:\.([1-9]\d{0,14}))?$/.exec(id) ?? [];
    const cursor = new Cursor(session, read, Number(position), Number(offset));
    if (cursor.#position <= events.committed && (offset === 0 || cursor.#offset <= (await cursor.#textAhead())))
      return cursor;
    const detail = `This session has no event ${JSON.stringify(id.slice(0, 100))}. Resume from the id of one, or from "now".`;
    throw new Refusal('invalid_request', detail);
  }

  /** How much text was streamed between the cursor's event and the next. */
  async #textAhead(): Promise<number> {
    if (this.#position === this.#log.last) return this.#log.textAtHead;
    await this.#session.journal.committed();
    const [next] = await this.#read.eventsBetween(this.#session.id, this.#position + 1, this.#position + 1);
    if (next?.span) return next.span.to - next.span.from;
    // A crash loses the record of how much text went out.
    return next?.type === 'message.discarded' ? Number.POSITIVE_INFINITY : 0;
  }

  get lastId(): string {
    return this.#offset > 0 ? `${this.#position}.${this.#offset}` : String(this.#position);
  }

  get isFinished(): boolean {
    const isAtHead = this.#position === this.#log.last;
    return this.#finished || (this.turnId !== undefined && isAtHead && !this.#session.openTurn(this.turnId));
  }

  get done(): boolean {
    return this.isFinished || (this.#log.closed && this.#position === this.#log.committed);
  }

  watch(wake: () => void): () => void {
    return this.#log.watchers.add(wake);
  }

  read(): Frame[] | Promise<Frame[]> {
    const frames: Frame[] = [];
    while (this.#position < this.#log.committed && !this.#finished) {
      const entry = this.#log.recent(this.#position + 1);
      if (!entry) return frames.length > 0 ? frames : this.#replay();
      this.#pass(entry, frames);
    }
    this.#passLiveOnly(frames);
    const delta = this.#log.deltaAtHead(this.#offset);
    if (delta) this.#offset = this.#log.textAtHead;
    this.#send(delta, frames);
    return frames;
  }

  async #replay(): Promise<Frame[]> {
    const last = Math.min(this.#position + PAGE_EVENTS, this.#log.committed);
    const rows = await this.#read.eventsBetween(this.#session.id, this.#position + 1, last);
    const replay = new Replay(this.#session, this.#read);
    const frames: Frame[] = [];
    // Only deleting the session removes its events, and the viewer has still to be told of that.
    if (rows.length === 0) [this.#position, this.#offset] = [this.#log.committed, 0];
    let characters = 0;
    for (const event of rows) {
      const entry = await replay.entry(event);
      this.#pass(entry, frames);
      characters += entry.frame.as('sse').length;
      if (characters > PAGE_CHARACTERS) break;
    }
    return frames;
  }

  #pass({ position, frame, streamed }: Entry, frames: Frame[]): void {
    this.#passLiveOnly(frames);
    const rest = streamed?.text?.slice(this.#offset);
    const span = streamed?.span;
    if (span && rest) this.#send(this.#log.delta(span, rest, `${position - 1}.${span.to - span.from}`), frames);
    this.#send(frame, frames);
    this.#position = position;
    this.#offset = 0;
  }

  #passLiveOnly(frames: Frame[]): void {
    const { liveOnly } = this.#log;
    for (this.#nextLiveOnly = Math.max(this.#nextLiveOnly, liveOnly.first); ; this.#nextLiveOnly++) {
      const next = liveOnly.at(this.#nextLiveOnly);
      if (!next || next.after > this.#position) return;
      this.#send(next.frame, frames);
    }
  }

  #send(frame: Frame | undefined, frames: Frame[]): void {
    if (!frame || this.#finished || (this.turnId !== undefined && frame.event.turn_id !== this.turnId)) return;
    frames.push(frame);
    if (this.turnId !== undefined && frame.event.type === 'turn.ended') this.#finished = true;
  }
}
