import { wordsView } from '../../agent/views.ts';
import type { EventRow, Span } from '../../db/schema.ts';
import type { EventData } from '../../protocol/events.ts';
import type { Frame } from '../../protocol/frame.ts';

/** A stored event, and the text that was streamed since the one before it. */
export interface Entry {
  position: number;
  frame: Frame;
  /** `text` is missing once its reply has been discarded. */
  streamed?: { span: Span; text: string | undefined } | undefined;
}

/**
 * A stored event leaves out whatever another row has, and `Replay` puts it back. So a reply is on disk once, and no
 * stored event ever has a steer's words, persisted or not.
 */
export function dataToStore({ type: _, ...data }: EventData): EventRow['data'] {
  if ('message' in data) return {};
  if ('turn' in data) return { ...data, turn: { ...data.turn, input: null, output: null } };
  if ('steer' in data) return { steer: { ...data.steer, ...wordsView(null) } };
  if ('job' in data) return { job: { ...data.job, input: null } };
  if ('input' in data) return { ...data, input: null };
  if ('result' in data) return { ...data, result: null };
  return data;
}
