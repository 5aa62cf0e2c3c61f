import { type Logger, pino } from 'pino';
import type { Settings } from './config.ts';
import type { Event } from './protocol/events.ts';

export type { Logger };

/** JSON lines on stderr. Log ids and counts only: no prompt, steer, context, token or URL query belongs here. */
export function createLogger(level: Settings['logLevel']): Logger {
  const destination = pino.destination({ fd: 2, sync: true, maxLength: 2 ** 20 });
  // A log on a full disk or a closed pipe must not take the server down with it.
  destination.on('error', () => undefined);
  return pino({ level, base: null, timestamp: pino.stdTimeFunctions.isoTime }, destination);
}

/** The events that an operator looks for in a log. An error's message stays out, since a provider may quote a request. */
export function logEvent(log: Logger, event: Event): void {
  const { session_id, turn_id } = event;
  if (event.type === 'turn.ended') {
    const { status, reason, steps, usage, error } = event.turn;
    const fields = { session_id, turn_id, status, reason, steps, usage, code: error?.code };
    log[error ? 'warn' : 'info'](fields, 'turn ended');
  } else if (event.type === 'model.retrying') {
    log.warn({ session_id, turn_id, attempt: event.attempt, code: event.error.code }, 'retrying the model');
  } else if (event.type === 'marker.defanged') log.warn({ session_id, turn_id }, 'defanged a look-alike marker');
}
