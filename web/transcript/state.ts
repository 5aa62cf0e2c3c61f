import { isSettled } from '../../src/client/steers.ts';
import type { Message } from '../../src/protocol/content.ts';
import type { Event } from '../../src/protocol/events.ts';
import type { Steer } from '../../src/protocol/steers.ts';
import type { Outcome } from '../../src/protocol/tools.ts';
import type { Turn } from '../../src/protocol/turns.ts';
import { type Notice, noticeOf } from './notices.ts';

/** How much of a running command's output is kept: the end is what people watch. */
const OUTPUT_TAIL = 20_000;

const JOB_PHASES = {
  running: 'background',
  ok: 'ok',
  error: 'error',
  killed: 'interrupted',
  lost: 'interrupted',
} as const;

export interface Call {
  phase: 'approval' | 'result' | 'running' | Outcome;
  output: string;
  isJob?: boolean;
}

/** What is known of one session. Every change makes a new value. */
export interface Transcript {
  /** An unbroken run of the history, up to its end. */
  messages: readonly Message[];
  /** The reply that is being written. */
  draft: { id: string; text: string } | null;
  thinking: string;
  turns: ReadonlyMap<string, Turn>;
  steers: ReadonlyMap<string, Steer>;
  calls: ReadonlyMap<string, Call>;
  notices: readonly (Notice & { afterMessageId: string | undefined })[];
}

export const EMPTY: Transcript = {
  messages: [],
  draft: null,
  thinking: '',
  turns: new Map(),
  steers: new Map(),
  calls: new Map(),
  notices: [],
};

export function activeTurn({ turns }: Transcript): Turn | undefined {
  return [...turns.values()].findLast((turn) => turn.status !== 'queued' && !turn.ended_at);
}

/** Lists, responses and replayed events arrive in any order, so a turn never moves backwards. */
export function withTurns(state: Transcript, incoming: readonly Turn[]): Transcript {
  const turns = new Map(state.turns);
  const calls = new Map(state.calls);
  for (const turn of incoming) {
    const known = turns.get(turn.id);
    if (known?.ended_at || (known && turn.status === 'queued')) continue;
    turns.set(turn.id, turn);
    for (const call of turn.waiting_for) {
      if (!calls.has(call.call_id)) calls.set(call.call_id, { phase: call.for, output: '' });
    }
  }
  return { ...state, turns, calls };
}

/** A settled steer stays settled, and words seen once stay on screen after the server has forgotten them. */
export function withSteers(state: Transcript, incoming: readonly Steer[]): Transcript {
  const steers = new Map(state.steers);
  for (const steer of incoming) {
    const known = steers.get(steer.id);
    const newest = known && isSettled(known) ? known : steer;
    const worded = [newest, steer, known].find((version) => version?.content) ?? newest;
    steers.set(steer.id, { ...newest, text: worded.text, content: worded.content });
  }
  return { ...state, steers };
}

function withCall(state: Transcript, id: string, phase: Call['phase'], more = ''): Transcript {
  const known = state.calls.get(id);
  const output = ((known?.output ?? '') + more).slice(-OUTPUT_TAIL);
  return {
    ...state,
    calls: new Map(state.calls).set(id, { phase, output, isJob: known?.isJob || phase === 'background' }),
  };
}

function withMessage(state: Transcript, message: Message): Transcript {
  const next = message.role === 'assistant' ? { ...state, draft: null, thinking: '' } : state;
  if (state.messages.some(({ id }) => id === message.id)) return next;
  return { ...next, messages: [...state.messages, message] };
}

export function apply(state: Transcript, event: Event): Transcript {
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
      return { ...state, draft: null, thinking: '' };
    case 'tool.waiting':
      return withCall(state, event.call_id, event.for);
    case 'tool.started':
      return withCall(state, event.call_id, 'running');
    case 'tool.output':
      return withCall(state, event.call_id, state.calls.get(event.call_id)?.phase ?? 'running', event.text);
    case 'tool.finished':
      return state.calls.get(event.call_id)?.isJob ? state : withCall(state, event.call_id, event.outcome);
    case 'job.started':
    case 'job.ended':
      return withCall(state, event.job.call_id, JOB_PHASES[event.job.status]);
    case 'turn.ended':
      // A cancelled turn never ran, so the draft belongs to another.
      return withTurns(event.turn.started_at ? { ...state, draft: null, thinking: '' } : state, [event.turn]);
    default: {
      if ('steer' in event) return withSteers(state, [event.steer]);
      const next = 'turn' in event ? withTurns(state, [event.turn]) : state;
      const notice = noticeOf(event);
      if (!notice) return next;
      return { ...next, notices: [...next.notices, { ...notice, afterMessageId: next.messages.at(-1)?.id }] };
    }
  }
}
