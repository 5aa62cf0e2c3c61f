import * as z from 'zod';
import { Message } from './content.ts';
import { Session } from './sessions.ts';
import { Steer } from './steers.ts';
import { Outcome, WaitingCall } from './tools.ts';
import { Turn } from './turns.ts';

const origin = { session_id: z.string(), turn_id: z.string().optional() };

const delta = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.object({ type: z.literal(type), ...origin, ...shape });

const event = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  delta(type, { created_at: z.iso.datetime(), ...shape });

const call = { call_id: z.string(), name: z.string() };

export const Event = z
  .discriminatedUnion('type', [
    event('turn.queued', { turn: Turn }),
    event('turn.started', { turn: Turn }),
    event('turn.paused', { turn: Turn }),
    event('turn.resumed', { turn: Turn }),
    event('turn.ended', { turn: Turn }),
    delta('text.delta', { message_id: z.string(), text: z.string() }),
    event('message.completed', { message: Message }),
    event('message.discarded', { message_id: z.string(), reason: z.string() }),
    event('tool.started', { ...call, input: WaitingCall.shape.input }),
    event('tool.waiting', WaitingCall.shape),
    event('tool.finished', { ...call, outcome: Outcome }),
    event('steer.pending', { steer: Steer }),
    event('steer.edited', { steer: Steer }),
    event('steer.delivered', { steer: Steer }),
    event('steer.promoted', { steer: Steer }),
    event('steer.dropped', { steer: Steer }),
    event('steer.retracted', { steer: Steer }),
    event('context.added', { source: z.string(), characters: z.int(), truncated: z.boolean() }),
    event('plugin.failed', {
      plugin: z.string(),
      hook: z.enum(['pre_llm_call', 'pre_tool_call']),
      reason: z.enum(['threw', 'timeout', 'invalid_result']),
    }),
    event('marker.defanged', { source: z.string() }),
    event('model.retrying', { attempt: z.int(), delay_ms: z.int(), error: Turn.shape.error.unwrap() }),
    event('history.compacted', { through_message_id: z.string() }),
    // The rest are live only: they have no id, and no replay holds them.
    delta('thinking.delta', { text: z.string() }),
    event('tool.output', { call_id: z.string(), text: z.string() }),
    event('session.created', { session: Session }),
    event('session.updated', { session: Session }),
    event('session.deleted', { session: Session }),
  ])
  .meta({ id: 'Event' });
export type Event = z.infer<typeof Event>;
export type EventOf<Type extends Event['type']> = Extract<Event, { type: Type }>;

/** An event as its maker gives it: the log adds where and when. */
export type EventData<Whole = Event> = Whole extends Event
  ? Omit<Whole, 'session_id' | 'turn_id' | 'created_at'>
  : never;
