import type { Readable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { Frame, type SessionFeed } from '../protocol/frame.ts';
import { FINISHED, MAX_BYTES } from './protocol.ts';

/** A feed that another node serves. It is read only as fast as its viewer reads, so a stalled one costs no memory. */
export class RemoteFeed implements SessionFeed {
  lastId: string;
  isFinished = false;
  readonly #body: Readable;
  readonly #decoder = new StringDecoder();
  #partialLine = '';

  constructor(body: Readable, lastId: string) {
    this.#body = body.on('error', () => undefined);
    this.lastId = lastId;
  }

  get done(): boolean {
    return this.isFinished || this.#body.destroyed;
  }

  watch(wake: () => void): () => void {
    this.#body.on('readable', wake).on('close', wake);
    return () => this.#body.off('close', wake).destroy();
  }

  read(): Frame[] {
    const frames: Frame[] = [];
    while (frames.length === 0 && !this.done) {
      const bytes: Buffer | null = this.#body.read();
      if (bytes === null) break;
      const lines = this.#decoder.write(bytes).split('\n');
      lines[0] = this.#partialLine + lines[0];
      this.#partialLine = lines.pop() ?? '';
      if (this.#partialLine.length > MAX_BYTES) this.#body.destroy();
      for (const line of lines) this.#take(line, frames);
    }
    return frames;
  }

  #take(line: string, frames: Frame[]): void {
    if (line === FINISHED) this.isFinished = true;
    if (line === FINISHED || line === '') return;
    const { id, ...event } = JSON.parse(line);
    this.lastId = id ?? this.lastId;
    frames.push(new Frame(event, id));
  }
}
