import type { Frame, SessionFeed } from '../protocol/frame.ts';
import { RemoteFeed } from './remote-feed.ts';

/** Opens a feed again after an id. `missed` is to be shown first. */
type Reopen = (after: string) => Promise<{ feed: SessionFeed; missed: Frame[] }>;

/** A viewer's feed that follows its session from node to node, so that the viewer keeps one connection. */
export class FailOverFeed implements SessionFeed {
  isFinished = false;
  readonly #closing: AbortSignal;
  readonly #reopen: Reopen;
  #feed: SessionFeed;
  #wake: () => void = () => undefined;
  #unwatch: () => void = () => undefined;

  /** Once `closing` aborts, the feed has only what this node has left to say. */
  constructor(feed: SessionFeed, closing: AbortSignal, reopen: Reopen) {
    this.#closing = closing;
    this.#feed = feed;
    this.#reopen = reopen;
  }

  get lastId(): string {
    return this.#feed.lastId;
  }

  get done(): boolean {
    return this.isFinished;
  }

  watch(wake: () => void): () => void {
    this.#wake = wake;
    this.#unwatch = this.#feed.watch(wake);
    this.#closing.addEventListener('abort', wake);
    return () => {
      this.#closing.removeEventListener('abort', wake);
      this.isFinished = true;
      this.#unwatch();
    };
  }

  read(): Frame[] | Promise<Frame[]> {
    if (this.#closing.aborted && this.#feed instanceof RemoteFeed) this.isFinished = true;
    if (this.isFinished) return [];
    const frames = this.#feed.read();
    if (frames instanceof Promise) return frames;
    if (frames.some(({ event }) => event.type === 'session.deleted')) this.isFinished = true;
    if (frames.length > 0 || !this.#feed.done) return frames;
    this.isFinished = this.#feed.isFinished || this.#closing.aborted;
    return this.isFinished ? [] : this.#moveOn();
  }

  /** If the session cannot be found, the stream ends. The viewer resumes from its last id, and is told what is wrong. */
  async #moveOn(): Promise<Frame[]> {
    this.#unwatch();
    const next = await this.#reopen(this.lastId).catch(() => undefined);
    if (!next) {
      this.isFinished = true;
      return [];
    }
    this.#feed = next.feed;
    this.#unwatch = next.feed.watch(this.#wake);
    if (this.isFinished) this.#unwatch();
    return next.missed;
  }
}
