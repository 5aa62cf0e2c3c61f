// What the terminal and editors say of events that are neither messages nor calls.
import type { MidturnEvent, Turn } from './client.ts';

type Notice = [text: string, colour: 'dim' | 'yellow' | 'red'];

export function noticeOf(event: MidturnEvent): Notice | undefined {
  switch (event.type) {
    case 'turn.paused':
      return ['Paused. What is in flight will finish.', 'yellow'];
    case 'turn.resumed':
      return ['Resumed.', 'dim'];
    case 'turn.ended':
      return endingOf(event.turn);
    case 'message.discarded':
      return [`The unfinished reply was discarded (${event.reason}).`, 'yellow'];
    case 'model.retrying':
      return [`Trying the model again: ${event.error.message}`, 'yellow'];
    case 'plugin.failed':
      return [`The plugin ${event.plugin} failed in ${event.hook} (${event.reason}).`, 'yellow'];
    case 'marker.defanged':
      return [`Text from ${event.source} imitated a steer, and was defanged.`, 'yellow'];
    case 'turn.recovered':
      if (event.lost_steers.length === 0) return ['The server was interrupted, and the turn goes on.', 'dim'];
      return [
        'A restart lost steers that were not persisted, so the turn is paused. Send them again, and /resume.',
        'yellow',
      ];
    case 'history.omitted':
      return [`Requests now leave out ${event.what.replace('_', ' ')}, which the provider would not take.`, 'yellow'];
    case 'steer.forgotten':
      return ['A persisted steer was forgotten.', 'dim'];
    case 'history.compacted':
      return ['The history was compacted.', 'dim'];
    default:
      return undefined;
  }
}

function endingOf({ status, reason, error, stop_reason, stop_details }: Turn): Notice | undefined {
  if (status === 'failed') return [`The turn failed: ${error?.message ?? reason}`, 'red'];
  if (status === 'cancelled') return ['A queued turn was cancelled.', 'dim'];
  if (reason === 'max_tokens') return ['The reply was cut off at its length limit.', 'yellow'];
  if (reason === 'no_answer') return ['The model gave no answer.', 'yellow'];
  if (stop_reason === 'refusal') return [`The model refused. ${stop_details?.explanation ?? ''}`.trim(), 'yellow'];
  if (reason === 'answered') return undefined;
  const why = reason === 'user' ? '' : ` (${reason})`;
  return [`The turn ${status === 'completed' ? 'ended' : `was ${status}`}${why}.`, 'yellow'];
}
