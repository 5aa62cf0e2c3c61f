import { Refusal } from '../../protocol/errors.ts';
import type { LiveSession } from '../session.ts';
import type { Feed, Frame } from './frame.ts';
import type { Entry, EventLog } from './log.ts';
import { StoredEvents } from './stored.ts';

/** A replay reads this many events at a time, and stops early at a large one, which a slow viewer would hold. */
const PAGE_EVENTS = 32;
const PAGE_CHARACTERS = 32 * 1024;

/** A viewer's place in a session's events. Replay and live are one path: the cursor reads until it has caught up. */
export class Cursor implements Feed {
  readonly #session: LiveSession;
  readonly #log: EventLog;
  /** The last event sent, and how many characters of text after it. */
  #position: number;
  #offset: number;
  #nextFlash: number;
  /** Set to follow one turn, and to stop at its end. */
  turnId: string | undefined;
  #finished = false;

  constructor(session: LiveSession, position: number, offset = 0) {
    this.#session = session;
    this.#log = session.events;
    this.#position = position;
    this.#offset = offset;
    this.#nextFlash = this.#log.flashes.end;
  }

  /** A cursor just after an id that this session issued, or at `now`. */
  static async after(session: LiveSession, id: string): Promise<Cursor> {
    const { events, journal, runtime, row } = session;
    await journal.committed();
    if (id === 'now') return new Cursor(session, events.committed, events.textAtHead);
    const [, position, offset = '0'] = /^(0|[1-9]\d{0,14})(?:\.([1-9]\d{0,14}))?$/.exec(id) ?? [];
    const cursor = new Cursor(session, Number(position), Number(offset));
    if (cursor.#position <= events.committed) {
      if (cursor.#offset === 0) return cursor;
      const [next] = await runtime.store.read.eventsBetween(row.id, cursor.#position + 1, cursor.#position + 1);
      // A crash loses the record of how much text went out.
      if (next?.type === 'message.discarded' && !next.span) return cursor;
      if (cursor.#offset <= (next ? (next.span?.to ?? 0) - (next.span?.from ?? 0) : events.textAtHead)) return cursor;
    }
    const detail = `This session has no event ${JSON.stringify(id.slice(0, 100))}. Resume from the id of one, or from "now".`;
    throw new Refusal('invalid_request', detail);
  }

  get done(): boolean {
    if (this.#finished) return true;
    const isAtHead = this.#position === this.#session.row.last_event;
    const turnIsOver = this.turnId !== undefined && isAtHead && !this.#session.queue.find(this.turnId);
    return turnIsOver || (this.#log.closed && this.#position === this.#log.committed);
  }

  watch(wake: () => void): () => void {
    return this.#log.watchers.add(wake);
  }

  read(): Frame[] | Promise<Frame[]> {
    const frames: Frame[] = [];
    while (this.#position < this.#log.committed && !this.#finished) {
      const entry = this.#log.fresh(this.#position + 1);
      if (!entry) return frames.length > 0 ? frames : this.#replay();
      this.#pass(entry, frames);
    }
    this.#passFlashes(frames);
    const delta = this.#log.deltaAtHead(this.#offset);
    if (delta) this.#offset = this.#log.textAtHead;
    this.#send(delta, frames);
    return frames;
  }

  async #replay(): Promise<Frame[]> {
    const { row, runtime } = this.#session;
    const last = Math.min(this.#position + PAGE_EVENTS, this.#log.committed);
    const rows = await runtime.store.read.eventsBetween(row.id, this.#position + 1, last);
    const stored = new StoredEvents(this.#session);
    const frames: Frame[] = [];
    // Only deleting the session removes its events.
    if (rows.length === 0) this.#finished = true;
    let characters = 0;
    for (const event of rows) {
      const entry = await stored.entry(event);
      this.#pass(entry, frames);
      characters += entry.frame.as('sse').length;
      if (characters > PAGE_CHARACTERS) break;
    }
    return frames;
  }

  #pass({ position, frame, streamed }: Entry, frames: Frame[]): void {
    this.#passFlashes(frames);
    const rest = streamed?.text?.slice(this.#offset);
    if (streamed && rest) this.#send(this.#log.delta(streamed, rest, `${position - 1}.${streamed.length}`), frames);
    this.#send(frame, frames);
    this.#position = position;
    this.#offset = 0;
  }

  #passFlashes(frames: Frame[]): void {
    const { flashes } = this.#log;
    for (this.#nextFlash = Math.max(this.#nextFlash, flashes.first); ; this.#nextFlash++) {
      const flash = flashes.at(this.#nextFlash);
      if (!flash || flash.after > this.#position) return;
      this.#send(flash.frame, frames);
    }
  }

  #send(frame: Frame | undefined, frames: Frame[]): void {
    if (!frame || this.#finished || (this.turnId !== undefined && frame.event.turn_id !== this.turnId)) return;
    frames.push(frame);
    if (this.turnId !== undefined && frame.event.type === 'turn.ended') this.#finished = true;
  }
}
