// The one reducer from a session's events to what a front end shows. Lists, responses and replayed events can arrive
// in any order, so no turn, steer or call ever moves backwards.
import type { Message } from '../protocol/content.ts';
import type { Job } from '../protocol/jobs.ts';
import type { Session } from '../protocol/sessions.ts';
import type { Relay, Steer } from '../protocol/steers.ts';
import type { ToolCall } from '../protocol/tools.ts';
import type { Turn } from '../protocol/turns.ts';
import { applyCallEvent, type Calls, callUpdatesIn, listedCall, listedChild, listedJob, withCalls } from './calls.ts';
import type { MidturnEvent } from './events.ts';
import { type Notice, noticeOf } from './notices.ts';
import { isSettled } from './steers.ts';

interface PlacedNotice extends Notice {
  eventId: string | undefined;
  /** The message that the notice follows, or its turn if that has no message yet. */
  anchorId: string | undefined;
  /** It came when no turn was active, and so after the end of that message's turn. */
  isBetweenTurns?: true;
}

/** What is known of one session. A change makes a new value, which shares every part that did not change. */
export interface Transcript extends Calls {
  /** An unbroken run of the history, up to its end. */
  messages: readonly Message[];
  /** The reply that is being written. */
  draft: { id: string; text: string } | null;
  /** The model's thinking for that reply. */
  thinking: string;
  turns: ReadonlyMap<string, Turn>;
  steers: ReadonlyMap<string, Steer>;
  notices: readonly PlacedNotice[];
}

/** What the API's lists gave, each oldest first. The messages come directly before any that are already loaded. */
interface History {
  messages?: readonly Message[];
  turns?: readonly Turn[];
  steers?: readonly Steer[];
  calls?: readonly ToolCall[];
  jobs?: readonly Job[];
  children?: readonly Session[];
}

export const EMPTY_TRANSCRIPT: Transcript = {
  messages: [],
  draft: null,
  thinking: '',
  turns: new Map(),
  steers: new Map(),
  calls: new Map(),
  liveOutput: new Map(),
  notices: [],
};

const NO_REPLY = { draft: null, thinking: '' };

/** Returns the transcript after an event. A delta costs the same however long the session is. */
export function applyEvent(state: Transcript, event: MidturnEvent): Transcript {
  switch (event.type) {
    case 'text.delta':
      return withText(state, event.message_id, event.text);
    case 'thinking.delta':
      return { ...state, thinking: state.thinking + event.text };
    case 'message.completed':
      return withMessage(state, event.message);
    case 'message.discarded':
    case 'model.retrying':
      return withNotice({ ...state, ...NO_REPLY }, event);
    case 'relay.updated':
      return withRelay(state, event);
    case 'turn.recovered':
      return withNotice(withTurns(withSteersRecovered(state, event.lost_steers), [event.turn]), event);
    case 'turn.ended':
      // A cancelled turn never ran, so the draft belongs to another.
      return withTurns(event.turn.started_at ? { ...state, ...NO_REPLY } : state, [event.turn]);
    default:
      if ('turn' in event) return withTurns(state, [event.turn]);
      if ('steer' in event) return withSteers(state, [event.steer]);
      return withNotice(applyCallEvent(state, event), event);
  }
}

/** Adds what lists gave. Events keep the loaded turns and steers current, and an older list must not undo that. */
export function applyHistory(state: Transcript, history: History): Transcript {
  const { messages: older = [], turns = [], steers = [], calls = [], jobs = [], children = [] } = history;
  const isNew = ({ id }: { id: string }) => !state.turns.has(id) && !state.steers.has(id);
  const messages = [...older, ...state.messages];
  const next = withSteers(withTurns({ ...state, messages }, turns.filter(isNew)), steers.filter(isNew));
  // A message does not say how a call failed, so the listed outcomes go first.
  const listed = [...calls.map(listedCall), ...jobs.map(listedJob)];
  return withCalls(next, [...listed, ...messages.flatMap(callUpdatesIn), ...children.flatMap(listedChild)]);
}

export const activeTurn = ({ turns }: Transcript): Turn | undefined =>
  [...turns.values()].findLast((turn) => turn.status !== 'queued' && !turn.ended_at);

export function withTurns(state: Transcript, incoming: readonly Turn[]): Transcript {
  const turns = new Map(state.turns);
  for (const turn of incoming) {
    const known = turns.get(turn.id);
    if (!known || (!known.ended_at && turn.status !== 'queued')) turns.set(turn.id, turn);
  }
  const waiting = incoming.flatMap(({ id }) => turns.get(id)?.waiting_for ?? []);
  const updates = waiting.map((call) => ({ ...call, phase: call.for }));
  return withCalls({ ...state, turns }, updates);
}

/** Whether a steer that is known as persisted has since had its words erased. */
export const isForgotten = ({ steers }: Transcript, steer: Steer): boolean =>
  !steer.persist && steers.get(steer.id)?.persist === true;

const progressOf = (steer: Steer) => (isSettled(steer) ? 2 : Number(steer.status === 'sending'));

/** A receipt loses its words when its turn ends. Words that were seen stay, unless the user has had them erased. */
export function withSteers(state: Transcript, incoming: readonly Steer[]): Transcript {
  const steers = new Map(state.steers);
  for (const steer of incoming) {
    const known = isForgotten(state, steer) ? undefined : steers.get(steer.id);
    const newest = known && (isSettled(known) || progressOf(known) > progressOf(steer)) ? known : steer;
    const { text, content } = [newest, steer, known].find((version) => version?.content) ?? newest;
    steers.set(steer.id, { ...newest, text, content, relays: mergeRelays(known?.relays ?? [], steer.relays) });
  }
  return { ...state, steers };
}

/** A relay that has settled stays so, whatever older news of it comes later. */
function mergeRelays(known: Relay[], incoming: Relay[]): Relay[] {
  const byChild = new Map(known.map((relay) => [relay.session_id, relay]));
  for (const relay of incoming)
    if (!isSettled(byChild.get(relay.session_id) ?? { status: 'pending' })) byChild.set(relay.session_id, relay);
  return [...byChild.values()];
}

function withRelay(state: Transcript, { steer_id, relay }: { steer_id: string; relay: Relay }): Transcript {
  const steer = state.steers.get(steer_id);
  return steer ? withSteers(state, [{ ...steer, relays: [relay] }]) : state;
}

/** The request that carried the `sending` steers died with the server. No other event tells of a delivered one's loss. */
function withSteersRecovered(state: Transcript, lostIds: readonly string[]): Transcript {
  const steers = new Map(state.steers);
  for (const [id, steer] of steers) {
    if (lostIds.includes(id)) steers.set(id, { ...steer, reason: steer.reason ?? 'server_restart' });
    else if (steer.status === 'sending') steers.set(id, { ...steer, status: 'pending' });
  }
  return { ...state, steers };
}

/** A stream can begin a little before the end of a listed history, and repeat the text of one of its last messages. */
const LAST_MESSAGES = 50;

function withText(state: Transcript, id: string, text: string): Transcript {
  if (state.draft?.id === id) return { ...state, draft: { id, text: state.draft.text + text } };
  const isStored = state.messages.slice(-LAST_MESSAGES).some((message) => message.id === id);
  return isStored ? state : { ...state, draft: { id, text } };
}

function withMessage(state: Transcript, message: Message): Transcript {
  const next = message.role === 'assistant' ? { ...state, ...NO_REPLY } : state;
  const messages = state.messages.some(({ id }) => id === message.id) ? state.messages : [...state.messages, message];
  return withCalls({ ...next, messages }, callUpdatesIn(message));
}

function withNotice(state: Transcript, event: MidturnEvent): Transcript {
  const notice = noticeOf(event);
  if (!notice || (event.id && state.notices.some(({ eventId }) => eventId === event.id))) return state;
  const last = state.messages.at(-1);
  const anchorId = event.turn_id && event.turn_id !== last?.turn_id ? event.turn_id : last?.id;
  const placed = { ...notice, eventId: event.id, anchorId, ...(!event.turn_id && { isBetweenTurns: true as const }) };
  return { ...state, notices: [...state.notices, placed] };
}
