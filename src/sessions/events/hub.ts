import { isChildId } from '../../ids.ts';
import type { Event, EventData } from '../../protocol/events.ts';
import { type Feed, Frame } from '../../protocol/frame.ts';
import { RingBuffer } from './ring-buffer.ts';
import { Watchers } from './watchers.ts';

/** A viewer of the server-wide feed that falls this many characters behind is cut off. */
const FEED_CAPACITY = 32 * 2 ** 20;

const isServerWide = ({ type }: Event) => /^(session|turn|steer|job)\./.test(type) || type === 'tool.waiting';

// Nothing may be counted twice. A root's turn has its children's usage, and their calls that wait.
const isToldByRoot = ({ type }: EventData) => type.startsWith('turn.') || type === 'tool.waiting';
const isToldByChild = (event: EventData) =>
  (event.type === 'tool.approved' || event.type === 'tool.finished') && !!event.child_id;

/** Whether another session of the same family tells the server of what this event does. */
export const isToldElsewhere = (sessionId: string, event: EventData): boolean =>
  isChildId(sessionId) ? isToldByRoot(event) : isToldByChild(event);

/** Whose events a viewer follows: everyone's, one owner's, or for another node those of this node alone. */
type Audience = 'all' | `owner ${string}` | 'nodes';

interface Viewers {
  /** What each viewer has yet to read. The frames are shared. */
  readonly backlogs: Set<RingBuffer<Frame>>;
  readonly watchers: Watchers;
}

/** Where every session's committed events meet: for plugins, metrics, logs and the server-wide feed. */
export class Hub {
  readonly watchers = new Watchers();
  readonly #listener: (event: Event) => void;
  /** Viewers are kept by audience, so that an event costs nothing for the viewers of other owners. */
  readonly #viewers = new Map<Audience, Viewers>();
  #closed = false;

  constructor(listener: (event: Event) => void) {
    this.#listener = listener;
  }

  publish(event: Event): void {
    if (isToldElsewhere(event.session_id, event)) return;
    this.#listener(event);
    if (isServerWide(event) && !isChildId(event.session_id)) this.#show(event, ['all', 'nodes']);
  }

  /** Shows another node's event to viewers. That node's plugins, metrics and log have had it. */
  relay(event: Event): void {
    this.#show(event, ['all']);
  }

  follow(audience: Audience = 'all'): Feed {
    const frames = new RingBuffer<Frame>(FEED_CAPACITY);
    let next = 0;
    const isDone = () => next < frames.first || (this.#closed && next === frames.end);
    return {
      get done() {
        return isDone();
      },
      read() {
        const frame = frames.at(next);
        if (frame && ++next === frames.end) frames.clear();
        return frame ? [frame] : [];
      },
      watch: (wake) => this.#add(audience, frames, wake),
    };
  }

  close(): void {
    this.#closed = true;
    for (const { watchers } of [this, ...this.#viewers.values()]) watchers.wake();
  }

  #add(audience: Audience, backlog: RingBuffer<Frame>, wake: () => void): () => void {
    const { backlogs, watchers } = this.#viewers.get(audience) ?? { backlogs: new Set(), watchers: new Watchers() };
    this.#viewers.set(audience, { backlogs: backlogs.add(backlog), watchers });
    const unwatch = watchers.add(wake);
    return () => {
      unwatch();
      if (backlogs.delete(backlog) && backlogs.size === 0) this.#viewers.delete(audience);
    };
  }

  #show(event: Event, audiences: Audience[]): void {
    if ('owner' in event) audiences.push(`owner ${event.owner}`);
    const frame = new Frame(event);
    for (const { backlogs, watchers } of audiences.flatMap((audience) => this.#viewers.get(audience) ?? [])) {
      // One huge event must not push out what viewers who keep up have yet to read.
      for (const backlog of backlogs) backlog.push(frame, Math.min(frame.as('sse').length, FEED_CAPACITY / 8));
      watchers.wake();
    }
    this.watchers.wake();
  }
}
