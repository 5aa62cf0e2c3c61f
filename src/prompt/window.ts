import type { MessageRow, SummaryRow } from '../db/schema.ts';
import type { Notice } from './additions.ts';

/** The part of a history that goes into requests. */
export interface Window {
  summary?: SummaryRow | undefined;
  /** The prompt that the summary repeats word for word. */
  task?: MessageRow | undefined;
  /** The messages after the summary. */
  messages: MessageRow[];
  notices: Notice[];
  /** The history's last message, which the summary may cover. */
  last?: MessageRow | undefined;
  /** The ids of all the session's calls, those that the summary covers included. */
  readonly callIds: Set<string>;
}

export function promptIn({ task, messages }: Window, position: number | null): MessageRow | undefined {
  return task?.position === position ? task : messages.findLast((message) => message.position === position);
}

export const withSummary = (window: Window, summary: SummaryRow): Window => ({
  ...window,
  summary,
  task: promptIn(window, summary.task),
  messages: window.messages.filter(({ position }) => position > summary.through),
});

/** The position of the last reply, up to `before` if that is given. It is 0 if there is none. */
export const lastReply = ({ messages, summary }: Window, before = Number.POSITIVE_INFINITY): number =>
  messages.findLast(({ role, position }) => role === 'assistant' && position <= before)?.position ??
  summary?.last_reply ??
  0;

export const callIdsIn = (messages: MessageRow[]): string[] =>
  messages.flatMap(({ content }) => content.flatMap((block) => (block.type === 'tool_use' ? block.id : [])));
