import type { MidturnEvent } from '../../src/client/client.ts';
import { isSettled } from '../../src/client/steers.ts';
import type { Message } from '../../src/protocol/content.ts';
import type { Steer } from '../../src/protocol/steers.ts';
import type { Turn } from '../../src/protocol/turns.ts';
import type { Past } from '../session/past.ts';
import { type Calls, withCall, withJobs, withListedCalls } from './calls.ts';
import { noticeOf, type PlacedNotice } from './notices.ts';

/** What is known of one session. Every change makes a new value. */
export interface Transcript extends Calls {
  /** An unbroken run of the history, up to its end. */
  messages: readonly Message[];
  /** The reply that is being written. */
  draft: { id: string; text: string } | null;
  thinking: string;
  turns: ReadonlyMap<string, Turn>;
  steers: ReadonlyMap<string, Steer>;
  notices: readonly PlacedNotice[];
  /** How many times the stream has opened. Output that was printed before each has to be fetched. */
  connections: number;
}

export const EMPTY: Transcript = {
  messages: [],
  draft: null,
  thinking: '',
  turns: new Map(),
  steers: new Map(),
  calls: new Map(),
  jobs: new Map(),
  notices: [],
  connections: 0,
};

export function activeTurn({ turns }: Transcript): Turn | undefined {
  return [...turns.values()].findLast((turn) => turn.status !== 'queued' && !turn.ended_at);
}

/** Whether a turn's prompt has yet to enter the history, or never did. */
export const isPromptMissing = ({ messages }: Transcript, { id, kind, steps }: Turn): boolean =>
  kind === 'regular' && steps === 0 && !messages.some(({ turn_id }) => turn_id === id);

/** Lists, responses and replayed events arrive in any order, so a turn never moves backwards. */
export function withTurns(state: Transcript, incoming: readonly Turn[]): Transcript {
  const turns = new Map(state.turns);
  const calls = new Map(state.calls);
  for (const turn of incoming) {
    const known = turns.get(turn.id);
    if (known?.ended_at || (known && turn.status === 'queued')) continue;
    turns.set(turn.id, turn);
    for (const call of turn.waiting_for) {
      if (!calls.has(call.call_id))
        calls.set(call.call_id, { phase: call.for, reason: call.reason, canRemember: call.can_remember, output: '' });
    }
  }
  return { ...state, turns, calls };
}

export const isForgotten = ({ steers }: Transcript, steer: Steer): boolean =>
  !steer.persist && steers.get(steer.id)?.persist === true;

const progressOf = (steer: Steer) => (isSettled(steer) ? 2 : Number(steer.status === 'sending'));

/** A steer never moves backwards either, and words seen once stay on screen unless the user has had them erased. */
export function withSteers(state: Transcript, incoming: readonly Steer[]): Transcript {
  const steers = new Map(state.steers);
  for (const steer of incoming) {
    const known = isForgotten(state, steer) ? undefined : steers.get(steer.id);
    const newest = known && (isSettled(known) || progressOf(known) > progressOf(steer)) ? known : steer;
    const worded = [newest, steer, known].find((version) => version?.content) ?? newest;
    steers.set(steer.id, { ...newest, text: worded.text, content: worded.content });
  }
  return { ...state, steers };
}

/** What is already loaded is kept current by the stream, and a list that was read earlier must not undo that. */
export function withPast(state: Transcript, { messages, turns, steers, calls, jobs }: Past): Transcript {
  const isNew = ({ id }: { id: string }) => !state.turns.has(id) && !state.steers.has(id);
  const next = withJobs(withListedCalls(withTurns(state, turns.filter(isNew)), calls), jobs);
  return { ...withSteers(next, steers.filter(isNew)), messages: [...messages, ...state.messages] };
}

/** The request that carried them died with the server. */
function withSteersPendingAgain(state: Transcript): Transcript {
  const steers = new Map(state.steers);
  for (const [id, steer] of steers) if (steer.status === 'sending') steers.set(id, { ...steer, status: 'pending' });
  return { ...state, steers };
}

function withNotice(state: Transcript, event: MidturnEvent): Transcript {
  const notice = noticeOf(event);
  // After a reload, the stream may replay the event of a notice that was stored.
  if (!notice || state.notices.some(({ eventId }) => eventId === event.id)) return state;
  const last = state.messages.at(-1);
  const anchorId = event.turn_id && event.turn_id !== last?.turn_id ? event.turn_id : last?.id;
  return { ...state, notices: [...state.notices, { ...notice, eventId: event.id, anchorId }] };
}

function withMessage(state: Transcript, message: Message): Transcript {
  const next = message.role === 'assistant' ? { ...state, draft: null, thinking: '' } : state;
  if (state.messages.some(({ id }) => id === message.id)) return next;
  return { ...next, messages: [...state.messages, message] };
}

export function apply(state: Transcript, event: MidturnEvent): Transcript {
  switch (event.type) {
    case 'text.delta': {
      const before = state.draft?.id === event.message_id ? state.draft.text : '';
      return { ...state, draft: { id: event.message_id, text: before + event.text } };
    }
    case 'thinking.delta':
      return { ...state, thinking: state.thinking + event.text };
    case 'message.completed':
      return withMessage(state, event.message);
    case 'message.discarded':
      return { ...withNotice(state, event), draft: null, thinking: '' };
    case 'tool.waiting':
      return withCall(state, event.call_id, {
        phase: event.for,
        reason: event.reason,
        canRemember: event.can_remember,
      });
    case 'tool.approved':
      return withCall(state, event.call_id, { phase: 'approved', approvedBy: event.approved_by });
    case 'tool.started':
      return withCall(state, event.call_id, { phase: 'running' });
    case 'tool.output':
      return withCall(state, event.call_id, { output: (state.calls.get(event.call_id)?.output ?? '') + event.text });
    case 'tool.finished':
      return withCall(state, event.call_id, { phase: event.outcome, result: event.result });
    case 'job.started':
    case 'job.ended':
      return withJobs(state, [event.job]);
    case 'turn.recovered':
      return withNotice(withTurns(withSteersPendingAgain(state), [event.turn]), event);
    case 'turn.ended':
      // A cancelled turn never ran, so the draft belongs to another.
      return withTurns(event.turn.started_at ? { ...state, draft: null, thinking: '' } : state, [event.turn]);
    default:
      if ('steer' in event) return withSteers(state, [event.steer]);
      return withNotice('turn' in event ? withTurns(state, [event.turn]) : state, event);
  }
}
