// An open SSE stream, as `app.stream()` and `session.events()` give it. `events` holds the data of each frame so far,
// with its `id:` as `$id` and its `event:` as `$event`. `await stream.next('turn.ended', 2)` waits for the second one.
import { Watch } from './gate.ts';

/** The text that a client shows: deltas joined, without those of discarded messages. */
export function shownText(events): string {
  const discarded = events.filter(({ type }) => type === 'message.discarded').map((event) => event.message_id);
  const deltas = events.filter(({ type, message_id }) => type === 'text.delta' && !discarded.includes(message_id));
  return deltas.map(({ text }) => text).join('');
}

export class EventStream {
  readonly events = [];
  readonly headers: Headers;
  /** Every byte so far, comments included. */
  raw = '';
  /** Resolves when the stream is over: `closed` if the server ended it cleanly. */
  readonly ended: Promise<'closed' | 'broken'>;
  readonly close: () => void;
  /** Called whenever bytes have arrived. */
  onChange?: () => void;
  readonly #watch = new Watch();
  #over = false;
  #frozen = false;

  constructor(response: Response, abort: AbortController) {
    this.headers = response.headers;
    this.close = () => abort.abort();
    this.ended = this.#read(response)
      .then(
        () => (this.#frozen ? 'broken' : 'closed'),
        () => 'broken' as const,
      )
      .finally(() => {
        this.#over = true;
        this.#watch.changed();
      });
  }

  get types(): string[] {
    return this.events.map(({ type }) => type);
  }

  of(type: string) {
    return this.events.filter((event) => event.type === type);
  }

  /** Waits for the nth event of a type since the stream opened, or for the first that passes a test. */
  next(type: string, which: number | ((event) => unknown) = 1) {
    const find = () => (typeof which === 'number' ? this.of(type)[which - 1] : this.of(type).find(which));
    return this.until(`${type} (${which})`, find);
  }

  /** Waits until `probe` gives something, trying it whenever bytes arrive. */
  until<Value>(what: string, probe: () => Value | undefined | false): Promise<Value> {
    return this.#watch.until(what, () => {
      const value = probe();
      if (!value && this.#over) throw new Error(`The stream ended before ${what}. It held: ${this.types.join(' ')}`);
      return value;
    });
  }

  /** Takes no more bytes, as if the server had died at this moment. */
  freeze(): void {
    this.#frozen = true;
  }

  async #read(response: Response): Promise<void> {
    const decoder = new TextDecoder();
    let unfinished = '';
    for await (const bytes of response.body) {
      if (this.#frozen) continue;
      const text = decoder.decode(bytes, { stream: true });
      this.raw += text;
      unfinished += text;
      // Searching all of a large frame at each of its pieces would take seconds.
      const frames = text.includes('\n') ? unfinished.split('\n\n') : [unfinished];
      unfinished = frames.pop();
      for (const frame of frames) this.#add(frame.split('\n'));
      this.#watch.changed();
      this.onChange?.();
    }
  }

  #add(lines: string[]): void {
    const [data, $id, $event] = ['data:', 'id:', 'event:'].map((field) => {
      const line = lines.find((each) => each.startsWith(field));
      return line?.slice(field.length).trim();
    });
    if (data) this.events.push({ ...JSON.parse(data), $id, $event });
  }
}
