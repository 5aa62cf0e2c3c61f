import { type CallPhase, type CallState, isWaiting } from '../../src/client/calls.ts';
import type { Notice } from '../../src/client/notices.ts';
import { isLost, isSettled } from '../../src/client/steers.ts';
import { activeTurn, type Transcript } from '../../src/client/transcript.ts';
import type { InputBlock, Message } from '../../src/protocol/content.ts';
import type { Steer } from '../../src/protocol/steers.ts';
import { inputBlocks, isBlank, textOf } from '../../src/protocol/text.ts';
import type { Turn } from '../../src/protocol/turns.ts';
import type { Point } from '../files/undo.tsx';
import type { Reused } from '../session/draft.ts';
import type { SessionFeed } from '../session/feed.ts';

export interface Step {
  point: Point;
  callIds: string[];
}

type RowContent =
  | { kind: 'prompt'; content: InputBlock[]; at: string; promoted: boolean; injected: boolean }
  | { kind: 'reply'; text: string; stopReason?: string | null }
  | { kind: 'thinking'; text: string }
  /** The last call of a reply has its `step`. */
  | { kind: 'call'; callId: string; step?: Step }
  | { kind: 'steer'; steer: Steer; content: InputBlock[] | null }
  | { kind: 'notice'; notice: Notice }
  | { kind: 'upcoming' | 'end' | 'queued'; turn: Turn };

/** A key stays with its row as it moves or completes, so that the row keeps its element and what is open in it. */
type Keyed = RowContent & { key: string };

/** `steered` is set from a turn's first delivered steer to its end. */
export type Row = Keyed & { steered: boolean };
export type RowOf<Kind extends Row['kind']> = Row & { kind: Kind };

/** What the page gives every row. */
export interface RowProps {
  feed: SessionFeed;
  onEdit(steer: Steer): void;
  /** Puts words that were never delivered back in the input box. */
  onReuse(content: InputBlock[], more?: Reused): void;
}

function groupBy<Item>(items: Iterable<Item>, keyOf: (item: Item) => string | null | undefined) {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (key) groups.set(key, [...(groups.get(key) ?? []), item]);
  }
  return (key: string | null): Item[] => groups.get(key ?? '') ?? [];
}

const byAge = (a: { created_at: string }, b: { created_at: string }) => a.created_at.localeCompare(b.created_at);
const steerRow = (steer: Steer, content = steer.content): Keyed => ({ kind: 'steer', key: steer.id, steer, content });

/** Everything that attaches to a message or a turn, by the id that it attaches to. */
function indexOf(state: Transcript) {
  // An answer shows as its question's result.
  const steers = [...state.steers.values()].filter(({ via }) => via !== 'answer').sort(byAge);
  const loaded = new Set(state.messages.map(({ id }) => id));
  const isMessage = (steer: Steer) => loaded.has(steer.message_id ?? '');
  const steerRewinds = new Set<unknown>(steers.map((steer) => steer.rewind_id));
  return {
    steersIn: groupBy(steers, (steer) => steer.message_id),
    steersAfter: groupBy(steers, (steer) => (isDelivered(steer) && !isMessage(steer) ? steer.after_message_id : null)),
    steersLeftBy: groupBy(steers, (steer) =>
      isDelivered(steer) || steer.status === 'promoted' ? null : steer.turn_id,
    ),
    steersPromotedTo: groupBy(steers, (steer) => steer.promoted_turn_id),
    // A steer's row tells of its own rewind.
    noticesAt: groupBy(state.notices, (notice) => (steerRewinds.has(notice.rewindId) ? null : notice.anchorId)),
  };
}
type Index = ReturnType<typeof indexOf>;

const isDelivered = (steer: Steer) => steer.status === 'delivered';

const noticeRows = (anchorId: string, index: Index, betweenTurns = false): Keyed[] =>
  index
    .noticesAt(anchorId)
    .flatMap((notice, n) =>
      !!notice.isBetweenTurns === betweenTurns ? { kind: 'notice', key: `${anchorId} ${n}`, notice } : [],
    );

function userRows(message: Message, index: Index): Keyed[] {
  const content = inputBlocks(message.content);
  const steers = index.steersIn(message.id);
  if (steers.every((steer) => steer.content) && steers.length) return steers.map((steer) => steerRow(steer));
  // The receipts have lost their words, but the message that they became contains them.
  if (steers[0]) return [steerRow(steers[0], content)];
  if (!content.length) return [];
  const promoted = index.steersPromotedTo(message.turn_id).length > 0;
  return [{ kind: 'prompt', key: message.id, content, at: message.created_at, promoted, injected: !message.turn_id }];
}

function replyRows({ id, content, turn_id, step, stop_reason }: Message): Keyed[] {
  const rows: Keyed[] = [];
  const thinking = content.map((block) => (block.type === 'thinking' ? block.thinking : '')).join('');
  if (!isBlank(thinking)) rows.push({ kind: 'thinking', key: `${id} thinking`, text: thinking });
  if (!isBlank(textOf(content))) rows.push({ kind: 'reply', key: id, text: textOf(content), stopReason: stop_reason });
  const callIds = content.filter((block) => block.type === 'tool_use').map((use) => use.id);
  const whole = turn_id && step ? { point: { turn_id, step }, callIds } : undefined;
  for (const callId of callIds) {
    rows.push({ kind: 'call', key: `${id} ${callId}`, callId, step: callId === callIds.at(-1) ? whole : undefined });
  }
  return rows;
}

function messageRows(message: Message, index: Index): Keyed[] {
  const { id } = message;
  return [
    ...(message.role === 'user' ? userRows(message, index) : replyRows(message)),
    ...noticeRows(id, index),
    ...index.steersAfter(id).map((steer) => steerRow(steer)),
  ];
}

function endRows(turn: Turn, index: Index): Keyed[] {
  return [...index.steersLeftBy(turn.id).map((steer) => steerRow(steer)), { kind: 'end', key: turn.id, turn }];
}

/** A steer that became this turn is in no message, so its own row is the only place for its words. */
function emptyTurnRows(turn: Turn, index: Index): Keyed[] {
  const steers = index.steersPromotedTo(turn.id).map((steer) => steerRow(steer));
  return [...steers, ...noticeRows(turn.id, index), ...endRows(turn, index)];
}

/** The stored messages, with each turn's end after its last. A turn that stored none is placed by its time. */
function pastRows({ messages, turns }: Transcript, index: Index): Keyed[] {
  const withMessages = new Set(messages.map((message) => message.turn_id));
  const since = messages[0]?.created_at ?? '';
  const empty = [...turns.values()]
    .filter((turn) => !withMessages.has(turn.id) && turn.status !== 'cancelled' && (turn.ended_at ?? '') > since)
    .sort(byAge);
  const rows: Keyed[] = [];
  const endEmptyTurns = (until?: string) => {
    while (empty[0] && (!until || (empty[0].ended_at ?? '') <= until)) {
      rows.push(...empty.splice(0, 1).flatMap((turn) => emptyTurnRows(turn, index)));
    }
  };
  messages.forEach((message, n) => {
    if (messages[n - 1]?.turn_id !== message.turn_id) {
      endEmptyTurns(message.created_at);
      if (message.turn_id) rows.push(...noticeRows(message.turn_id, index));
    }
    rows.push(...messageRows(message, index));
    const turn = turns.get(message.turn_id ?? '');
    if (turn?.ended_at && messages[n + 1]?.turn_id !== turn.id) rows.push(...endRows(turn, index));
    rows.push(...noticeRows(message.id, index, true));
  });
  endEmptyTurns();
  return rows;
}

/** A child's call is in no message, so it has a row only while it waits. */
export const waitingInChildren = (state: Transcript, { session_id }: Turn): CallState[] =>
  [...state.calls.values()].filter((call) => isWaiting(call) && call.child_id && call.child_id !== session_id);

function liveRows(state: Transcript, index: Index): Keyed[] {
  const rows: Keyed[] = [];
  const turn = activeTurn(state);
  if (turn && turn.id !== state.messages.at(-1)?.turn_id) rows.push(...noticeRows(turn.id, index));
  if (state.thinking) rows.push({ kind: 'thinking', key: 'thinking', text: state.thinking });
  if (state.draft) rows.push({ kind: 'reply', key: state.draft.id, text: state.draft.text });
  if (turn) {
    for (const { call_id } of waitingInChildren(state, turn))
      rows.push({ kind: 'call', key: call_id, callId: call_id });
    const steers = index.steersLeftBy(turn.id);
    const ordered = [...steers.filter(isSettled), ...steers.filter((steer) => !isSettled(steer))];
    rows.push(...ordered.map((steer) => steerRow(steer)), { kind: 'upcoming', key: turn.id, turn });
  }
  const queue = [...state.turns.values()].filter(({ status }) => status === 'queued').sort(byAge);
  const isPromoted = (queued: Turn) => Number(index.steersPromotedTo(queued.id).length > 0);
  for (const queued of queue.sort((a, b) => isPromoted(b) - isPromoted(a))) {
    rows.push({ kind: 'queued', key: queued.id, turn: queued });
  }
  return rows;
}

const WRITES_NOTHING = ['read', 'grep', 'glob', 'plan', 'ask_user'];
const NEVER_RAN: CallPhase[] = ['planned', 'approval', 'approved', 'skipped', 'denied'];

export const mayHaveWritten = ({ callIds }: Step, { calls }: Transcript): boolean =>
  callIds
    .flatMap((id) => calls.get(id) ?? [])
    .some(({ name, phase }) => !WRITES_NOTHING.includes(name) && !NEVER_RAN.includes(phase));

/** Whether a turn's prompt has yet to enter the history, or never did. */
export const isPromptMissing = ({ messages }: Transcript, { id, kind, steps }: Turn): boolean =>
  kind === 'regular' && steps === 0 && !messages.some(({ turn_id }) => turn_id === id);

/** The transcript in the order in which the model met it, followed by what is yet to come. */
export function rowsOf(state: Transcript): Row[] {
  const index = indexOf(state);
  let steered = false;
  return [...pastRows(state, index), ...liveRows(state, index)].map((keyed) => {
    if (keyed.kind === 'prompt' || keyed.kind === 'queued') steered = false;
    const row = { ...keyed, steered };
    if (keyed.kind === 'steer' && isDelivered(keyed.steer) && !isLost(keyed.steer)) steered = true;
    if (keyed.kind === 'end') steered = false;
    return row;
  });
}
