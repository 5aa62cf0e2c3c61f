import { type Frame, PIECE_BYTES } from '../../protocol/frame.ts';

/** A session's large replayed events, by position, for as long as any viewer is being sent them. */
export class SharedFrames {
  readonly #frames = new Map<number, Promise<Frame> | WeakRef<Frame>>();

  async get(position: number, make: () => Promise<Frame>): Promise<Frame> {
    const known = this.#frames.get(position);
    const shared = known instanceof WeakRef ? known.deref() : known;
    if (shared) return shared;
    const making = make();
    this.#frames.set(position, making);
    const frame = await making.finally(() => this.#frames.delete(position));
    if (frame.as('sse').length <= PIECE_BYTES) return frame;
    for (const [at, kept] of this.#frames) if (kept instanceof WeakRef && !kept.deref()) this.#frames.delete(at);
    this.#frames.set(position, new WeakRef(frame));
    return frame;
  }
}
