import { createParser, type EventSourceMessage } from 'eventsource-parser';
import type { Event } from '../protocol/events.ts';
import { backoff, delay } from './backoff.ts';
import { isTransient, type MidturnError } from './error.ts';
import { type ApiRequest, type Endpoint, EVENT_STREAM, exchange } from './http.ts';

/** An event, with the id to resume after it. Live-only events, and all those of the server-wide feed, have none. */
export type MidturnEvent = Event & { id?: string };

export type ConnectionState = 'connecting' | 'open' | 'reconnecting' | 'closed';

export interface StreamOptions {
  /** Aborting ends the iteration, with no error. */
  signal?: AbortSignal;
  /** Called when the state changes, and on each failed attempt. `reconnecting` comes with any cause. */
  onState?: (state: ConnectionState, cause?: MidturnError) => void;
}

/** Returns the request that opens a stream, or reopens it after the last id that was yielded. */
type Opener = (lastId: string | undefined) => ApiRequest | Promise<ApiRequest>;

/** Follows a stream across connections, until the reader leaves, the signal aborts, or the server refuses for good. */
export async function* follow(
  endpoint: Endpoint,
  open: Opener,
  { signal, onState }: StreamOptions,
): AsyncGenerator<MidturnEvent, void> {
  let lastId: string | undefined;
  let failures = 0;
  const opened = () => {
    failures = 0;
    onState?.('open');
  };
  onState?.('connecting');
  try {
    while (!signal?.aborted) {
      let cause: MidturnError | undefined;
      try {
        const text = exchange(endpoint, { ...(await open(lastId)), accept: EVENT_STREAM, signal });
        for await (const event of eventsIn(text, opened)) {
          if (signal?.aborted) return;
          lastId = event.id ?? lastId;
          yield event;
        }
      } catch (error) {
        if (signal?.aborted) return;
        if (!isTransient(error)) throw error;
        cause = error;
      }
      onState?.('reconnecting', cause);
      await delay(backoff(failures++, cause?.retryAfterMs), signal);
    }
  } finally {
    onState?.('closed');
  }
}

/** A parser lasts for one connection, so a frame that was cut short is forgotten, and comes again whole. */
async function* eventsIn(text: AsyncIterable<string>, opened: () => void): AsyncGenerator<MidturnEvent, void> {
  const frames: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (frame) => frames.push(frame) });
  let first = true;
  for await (const piece of text) {
    if (first) opened();
    first = false;
    parser.feed(piece);
    for (const { id, data } of frames.splice(0)) {
      const event: MidturnEvent = JSON.parse(data);
      if (id) event.id = id;
      yield event;
    }
  }
}
