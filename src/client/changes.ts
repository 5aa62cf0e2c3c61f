// The terminal and editors cannot redraw what they have printed, so they draw what each event changes in a transcript.
import { type CallState, hasEnded } from './calls.ts';
import type { Message, MidturnEvent } from './client.ts';
import type { Notice } from './notices.ts';
import { applyEvent, type Transcript } from './transcript.ts';

export interface Change {
  event: MidturnEvent;
  before: Transcript;
  after: Transcript;
  /** The message that the event added. */
  message: Message | undefined;
  /** The notice that the event added, unless it is only a detail. */
  notice: Notice | undefined;
  calls: { call: CallState; was: CallState | undefined }[];
}

/** Older messages and notices have been printed. Forgetting them bounds memory, and the work for each event. */
const KEPT = 50;

export function changeOf(shown: Transcript, event: MidturnEvent): Change {
  const before = shown.messages.length > KEPT || shown.notices.length > KEPT ? withoutOldest(shown) : shown;
  const after = applyEvent(before, event);
  const notice = after.notices[before.notices.length];
  const calls = after.calls === before.calls ? [] : [...after.calls.values()];
  return {
    event,
    before,
    after,
    message: after.messages[before.messages.length],
    notice: notice?.level === 'detail' ? undefined : notice,
    calls: calls.map((call) => ({ call, was: before.calls.get(call.call_id) })).filter(({ call, was }) => call !== was),
  };
}

function withoutOldest(state: Transcript): Transcript {
  const messages = state.messages.slice(-KEPT);
  const uses = messages.flatMap(({ content }) => content.filter((block) => block.type === 'tool_use'));
  const recent = new Set(uses.map(({ id }) => id));
  const calls = new Map([...state.calls].filter(([id, call]) => recent.has(id) || !hasEnded(call)));
  return { ...state, messages, calls, notices: state.notices.slice(-KEPT) };
}
