import { type Logger, pino } from 'pino';
import type { Settings } from './config.ts';
import type { Event } from './protocol/events.ts';
import type { ModelEvent } from './providers/provider.ts';
import { RecentMap } from './recent-map.ts';

export type { Logger };

/** Turns that end on another node are never forgotten here, so the oldest entries are evicted. */
const MAX_TURN_REQUESTS = 10_000;

/** Which request made each open turn, so that every log line about a turn can carry its `request_id`. */
export class TurnRequests {
  readonly #requestIds = new RecentMap<unknown, string>(MAX_TURN_REQUESTS);

  /** A repeated request does not replace the first. */
  add(turnId: string, requestId: string): void {
    if (!this.#requestIds.has(turnId)) this.#requestIds.set(turnId, requestId);
  }

  observe(event: Event): void {
    if (event.type === 'turn.ended') this.#requestIds.delete(event.turn_id);
  }

  readonly fieldsFor = (line: { turn_id?: unknown }): object => ({ request_id: this.#requestIds.get(line.turn_id) });
}

/** JSON lines on stderr. Log ids and counts only: no prompt, steer, context, token or URL query belongs here. */
export function createLogger(level: Settings['logLevel'], mixin?: (line: object) => object): Logger {
  const destination = pino.destination({ fd: 2, sync: true, maxLength: 2 ** 20 });
  // A log on a full disk or a closed pipe must not take the server down with it.
  destination.on('error', () => undefined);
  return pino({ level, mixin, base: null, timestamp: pino.stdTimeFunctions.isoTime }, destination);
}

/** The events that an operator looks for in a log. An error's message stays out, since a provider may quote a request. */
export function logEvent(log: Logger, event: Event): void {
  const { session_id, turn_id } = event;
  if (event.type === 'turn.ended') {
    const { status, reason, steps, usage, error } = event.turn;
    const fields = { session_id, turn_id, status, reason, steps, usage, code: error?.code };
    log[error ? 'warn' : 'info'](fields, 'turn ended');
  } else if (event.type === 'turn.recovered') {
    const lost_steers = event.lost_steers.length;
    log[lost_steers > 0 ? 'warn' : 'debug']({ session_id, turn_id, lost_steers }, 'turn recovered');
  } else if (event.type === 'model.retrying') {
    log.warn({ session_id, turn_id, attempt: event.attempt, code: event.error.code }, 'retrying the model');
  } else if (event.type === 'history.omitted') {
    log.warn({ session_id, turn_id, what: event.what }, 'left out what the provider rejects');
  } else if (event.type === 'marker.defanged') log.warn({ session_id, turn_id }, 'defanged a look-alike marker');
}

/** A provider's support asks for the id of the request. */
export function logModelEvent(log: Logger, ids: object, event: ModelEvent): void {
  if (event.type === 'begin') log.debug({ ...ids, provider_request_id: event.requestId }, 'the model began to answer');
  if (event.type !== 'fault') return;
  log.warn({ ...ids, provider_request_id: event.fault.requestId, code: event.fault.error.code }, 'a model call failed');
}
