import type { Event } from '../../src/protocol/events.ts';

/** Something that happened around the conversation and is worth one line. */
export interface Notice {
  text: string;
  warning: boolean;
}

export interface PlacedNotice extends Notice {
  eventId: string | undefined;
  /** The message that it follows, or its turn if that has none. */
  anchorId: string | undefined;
}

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
      return { text: `Context from ${event.source} for this turn (${size})`, warning: false };
    }
    case 'message.discarded': {
      const why = WHY_DISCARDED[event.reason] ?? 'it broke off';
      return { text: `A half-written reply was discarded: ${why}`, warning: true };
    }
    case 'history.compacted':
      return { text: 'Earlier messages were summarised for the model', warning: false };
    case 'turn.recovered':
      if (event.lost_steers.length === 0)
        return { text: 'The server was interrupted, and the turn went on', warning: false };
      return {
        text: 'A restart lost steers that were not kept, and paused the turn. Send them again, and resume',
        warning: true,
      };
    case 'history.omitted':
      return { text: `The model is no longer sent ${OMITTED[event.what]}`, warning: true };
    case 'plugin.failed':
      return { text: `The plugin ${event.plugin} ${PLUGIN_FAULTS[event.reason]} in ${event.hook}`, warning: true };
    case 'marker.defanged':
      return { text: `Text from ${event.source} imitated a steer, and was defanged`, warning: true };
    case 'model.retrying':
      return { text: `Retrying the model call: ${event.error.message}`, warning: true };
    default:
      return undefined;
  }
}
