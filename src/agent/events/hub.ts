import type { Event } from '../../protocol/events.ts';
import { type Feed, Frame } from '../../protocol/frame.ts';
import { Ring } from './ring.ts';
import { Watchers } from './watchers.ts';

/** A viewer of the server-wide feed that falls this many characters behind is cut off. */
const FEED_CAPACITY = 32 * 2 ** 20;

const isServerWide = ({ type }: Event) => /^(session|turn|steer|job)\./.test(type) || type === 'tool.waiting';

/** Where every session's committed events meet: for plugins, metrics, logs and the server-wide feed. */
export class Hub {
  readonly watchers = new Watchers();
  readonly #listener: (event: Event) => void;
  readonly #frames = new Ring<{ frame: Frame; isOwn: boolean }>(FEED_CAPACITY);
  /** The number of each viewer's next frame. The ring keeps nothing that all of them have read. */
  readonly #viewers = new Set<{ next: number }>();
  #closed = false;

  constructor(listener: (event: Event) => void) {
    this.#listener = listener;
  }

  publish(event: Event): void {
    this.#listener(event);
    if (isServerWide(event)) this.#show(event, true);
  }

  /** Shows another node's event to viewers. That node's plugins, metrics and log have had it. */
  relay(event: Event): void {
    this.#show(event, false);
  }

  /** Another node follows only this one's own events. */
  follow(ownOnly = false): Feed {
    const frames = this.#frames;
    const viewer = { next: frames.end };
    const isDone = () => viewer.next < frames.first || (this.#closed && viewer.next === frames.end);
    return {
      get done() {
        return isDone();
      },
      read: () => {
        for (let next = frames.at(viewer.next); next; next = frames.at(viewer.next)) {
          viewer.next++;
          if (next.isOwn || !ownOnly) return [next.frame];
        }
        this.#trim();
        return [];
      },
      watch: (wake) => {
        this.#viewers.add(viewer);
        const unwatch = this.watchers.add(wake);
        return () => {
          unwatch();
          this.#viewers.delete(viewer);
          this.#trim();
        };
      },
    };
  }

  close(): void {
    this.#closed = true;
    this.watchers.wake();
  }

  #show(event: Event, isOwn: boolean): void {
    if (this.#viewers.size > 0) {
      const frame = new Frame(event);
      // One huge event must not push out what viewers who keep up have yet to read.
      this.#frames.push({ frame, isOwn }, Math.min(frame.as('sse').length, FEED_CAPACITY / 8));
    }
    this.watchers.wake();
  }

  #trim(): void {
    for (const { next } of this.#viewers) if (next < this.#frames.end) return;
    this.#frames.clear();
  }
}
