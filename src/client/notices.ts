// The words for events that are neither messages nor calls.
import type { Event, EventOf } from '../protocol/events.ts';
import type { Turn } from '../protocol/turns.ts';

/** Something that happened around the conversation and is worth one line. */
export interface Notice {
  text: string;
  level: 'detail' | 'info' | 'warning' | 'error';
  /** The rewind that it tells of. */
  rewindId?: string;
}

export const CUT_OFF = 'The reply was cut off here.';

const info = (text: string): Notice => ({ text, level: 'info' });
const warning = (text: string): Notice => ({ text, level: 'warning' });

const PLUGIN_FAULTS = { threw: 'threw an error', timeout: 'timed out', invalid_result: 'gave an invalid result' };

const OMITTED = {
  thinking: 'the thinking that its provider rejected',
  images: 'the images that it could not take',
  refused_messages: 'what its provider refused',
};

const WHY_DISCARDED: Record<string, string> = {
  server_restart: 'the server stopped before it was stored',
  refusal: 'the model refused to go on',
};

export function noticeOf(event: Event): Notice | undefined {
  switch (event.type) {
    case 'context.added': {
      const size = `${event.characters.toLocaleString('en')} characters${event.truncated ? ', cut short' : ''}`;
      return { text: `Context from ${event.source} for this turn (${size}).`, level: 'detail' };
    }
    case 'message.discarded':
      return warning(`The unfinished reply was discarded: ${WHY_DISCARDED[event.reason] ?? 'it broke off'}.`);
    case 'model.retrying':
      return warning(`Trying the model again: ${event.error.message}`);
    case 'plugin.failed':
      return warning(`The plugin ${event.plugin} ${PLUGIN_FAULTS[event.reason]} in ${event.hook}.`);
    case 'marker.defanged':
      return warning(`Text from ${event.source} imitated a steer, and was defanged.`);
    case 'turn.recovered':
      if (event.turn.status === 'paused') return undefined;
      return info('The server was interrupted, and the turn goes on.');
    case 'history.omitted':
      return warning(`The model is no longer sent ${OMITTED[event.what]}.`);
    case 'history.compacted':
      return info('Earlier messages were summarised for the model.');
    case 'files.rewound':
      return { ...rewindNoticeOf(event), rewindId: event.rewind_id };
    case 'checkpoint.failed':
      return warning(`A checkpoint failed, so a rewind may miss what a call changed: ${event.error}`);
    default:
      return undefined;
  }
}

function rewindNoticeOf({ restored, conflicts, error }: EventOf<'files.rewound'>): Notice {
  const paths = (count: number) => `${count} ${count === 1 ? 'path' : 'paths'}`;
  const counts = `put back ${paths(restored)}${conflicts ? `, and left ${paths(conflicts)} in conflict` : ''}`;
  if (error) return warning(`A rewind failed${restored ? ` after it ${counts}` : ''}: ${error}`);
  return (conflicts ? warning : info)(`A rewind ${counts}.`);
}

/** Why a turn is `paused_by_restart`, given how many of its own steers were lost. */
export function lossOf(count: number): string {
  const lost = count === 0 ? "a sub-agent's steer" : `${count} ${count === 1 ? 'steer' : 'steers'} of this turn`;
  return `A restart lost ${lost}. Say again what still matters, then resume.`;
}

/** A line for each change that the dashboard shows by redrawing a turn or a steer. */
export function statusNoticeOf(event: Event): Notice | undefined {
  if (event.type === 'turn.paused' && !event.turn.paused_by_restart)
    return warning('Paused. What is in flight will finish.');
  if (event.type === 'turn.recovered' && event.turn.paused_by_restart) return warning(lossOf(event.lost_steers.length));
  if (event.type === 'turn.resumed') return info('Resumed.');
  if (event.type === 'steer.forgotten') return info('A persisted steer was forgotten.');
  return event.type === 'turn.ended' ? endingOf(event.turn) : undefined;
}

/** Nothing is said of a turn whose price is unknown. */
export function costNoticeOf(event: Event): string | undefined {
  const cost = event.type === 'turn.ended' && event.turn.cost;
  return cost ? `The turn cost ${formatCost(cost)}.` : undefined;
}

/** Prices are in the operator's own currency, which the server is not told. */
export const formatCost = (cost: number): string =>
  cost.toLocaleString(
    'en',
    cost < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 },
  );

function endingOf({ status, reason, error, stop_reason, stop_details }: Turn): Notice | undefined {
  if (status === 'failed') return { text: `The turn failed: ${error?.message ?? reason}`, level: 'error' };
  if (status === 'cancelled') return info('A queued turn was cancelled.');
  if (reason === 'max_tokens') return warning('The reply was cut off at its length limit.');
  if (reason === 'no_answer') return warning('The model gave no answer.');
  if (stop_reason === 'refusal') return warning(`The model refused. ${stop_details?.explanation ?? ''}`.trim());
  if (reason === 'answered') return undefined;
  const why = reason === 'user' ? '' : ` (${reason})`;
  return warning(`The turn ${status === 'completed' ? 'ended' : `was ${status}`}${why}.`);
}
