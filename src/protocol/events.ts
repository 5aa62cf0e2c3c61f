import * as z from 'zod';
import { InputBlock, Message } from './content.ts';
import { Job } from './jobs.ts';
import { Plan } from './plan.ts';
import { Session } from './sessions.ts';
import { Relay, Steer } from './steers.ts';
import { child_id, Outcome, ToolCall, WaitingCall } from './tools.ts';
import { Turn } from './turns.ts';

const origin = { session_id: z.string(), turn_id: z.string().optional() };

const owner = z.string().optional().describe("The session's, if it has one");

/** The schema of `turn.ended` is named `TurnEndedEvent`. */
const nameOf = (type: string) => `${type.replace(/(?:^|[._])(\w)/g, (_, letter) => letter.toUpperCase())}Event`;

const delta = <Type extends string, Shape extends z.ZodRawShape>(type: Type, meaning: string, shape: Shape) =>
  z.object({ type: z.literal(type), ...origin, ...shape }).meta({ id: nameOf(type), description: meaning });

const event = <Type extends string, Shape extends z.ZodRawShape>(type: Type, meaning: string, shape: Shape) =>
  delta(type, meaning, { owner, created_at: z.iso.datetime(), ...shape });

const [turn, steer, session] = [{ turn: Turn }, { steer: Steer }, { session: Session }];
const call = { call_id: z.string(), name: z.string() };

export const PluginFailure = z.enum(['threw', 'timeout', 'invalid_result']);

export const Event = z
  .discriminatedUnion('type', [
    event('turn.queued', 'The turn has to wait for another.', turn),
    event('turn.started', 'The turn became the active one.', turn),
    event('turn.paused', 'No tool or model call will start until the turn is resumed.', turn),
    event('turn.resumed', 'The pause is over.', turn),
    event('turn.recovered', 'The turn goes on after a crash, a shutdown or a failed commit.', {
      ...turn,
      lost_steers: z
        .array(z.string())
        .describe('Steers whose words were only in memory. If there are any, it is paused'),
    }),
    event('turn.ended', "A turn's last event, sent exactly once whatever the cause.", turn),
    delta('text.delta', "More of a reply's text. A replay may join neighbours.", {
      message_id: z.string(),
      text: z.string(),
    }),
    event('message.completed', "A message was stored, the user's or the model's.", { message: Message }),
    event('message.discarded', "Forget this message's deltas: it will never be stored.", {
      message_id: z.string(),
      reason: z.string(),
    }),
    event('tool.started', 'A call began to run.', { ...call, input: WaitingCall.shape.input }),
    event('tool.waiting', "A call waits for an approval, the client's result or a person's answer.", WaitingCall.shape),
    event('tool.approved', 'A call may run. It starts after the calls before it, and not during a pause.', {
      ...call,
      child_id,
      approved_by: ToolCall.shape.approved_by,
    }),
    event(
      'tool.finished',
      'A call has its result, which a replay may cut further. One that never ran has no `tool.started`.',
      {
        ...call,
        child_id,
        outcome: Outcome,
        result: z.array(InputBlock),
      },
    ),
    event('plan.updated', 'The model has replaced its plan.', { plan: Plan }),
    event('job.started', 'A call goes on in the background.', { job: Job }),
    event('job.ended', "A job's last event. It has no `turn_id` if the job has outlived its turn.", { job: Job }),
    event('steer.pending', 'A steer is in the slot.', steer),
    event('steer.edited', 'A pending steer has new words, or a new `max_wait_ms`.', steer),
    event('steer.delivered', 'The model began to answer a request that contains the steer.', steer),
    event('steer.promoted', 'No turn could take the steer, so it became the prompt of a new one.', steer),
    event('steer.dropped', 'The steer will never reach the model.', steer),
    event('steer.retracted', 'The steer was taken back.', steer),
    event('task.started', 'A call of `task` has made a child session.', { call_id: z.string(), child_id: z.string() }),
    event('relay.updated', 'A steer has gone to a child, or has settled there.', {
      steer_id: z.string(),
      relay: Relay,
    }),
    event(
      'context.added',
      'The caller, a plugin or the project notes gave this turn context. The text is never shown.',
      {
        source: z.string(),
        characters: z.int(),
        truncated: z.boolean(),
      },
    ),
    event('plugin.failed', 'A hook threw, took too long, or returned what it may not.', {
      plugin: z.string(),
      hook: z.enum(['pre_turn', 'pre_llm_call', 'pre_tool_call', 'post_tool_call']),
      reason: PluginFailure,
    }),
    event('marker.defanged', "A tool's or a plugin's text contained a look-alike of the steer marker.", {
      source: z.string(),
    }),
    event('model.retrying', 'A model call failed, and will be made again. `attempt` counts from 1.', {
      attempt: z.int(),
      delay_ms: z.int(),
      error: Turn.shape.error.unwrap(),
    }),
    event('history.compacted', 'In requests, a summary now stands in for the messages through this one.', {
      through_message_id: z.string(),
    }),
    event('history.omitted', 'Requests now leave out something that the provider rejects. It is still stored.', {
      what: z.enum(['thinking', 'images', 'refused_messages']),
    }),
    event('files.rewound', 'A rewind has ended. It counts the paths, which only the scope `files` may read.', {
      rewind_id: z.string(),
      restored: z.int(),
      conflicts: z.int(),
      error: z.string().nullable().describe('Why it could not be made, or finished'),
    }),
    event(
      'checkpoint.failed',
      'What a call changes is not recorded, or is recorded as uncertain. The call still runs.',
      {
        call_id: z.string(),
        error: z.string(),
      },
    ),
    // The events below have no id, and are in no replay.
    delta('thinking.delta', "Live only. More of the model's summary of its thinking.", { text: z.string() }),
    event('tool.output', "Live only. More of a running call's or job's output.", {
      call_id: z.string(),
      text: z.string(),
      omitted: z.int().optional().describe('Characters of a flood that were left out here. `text` begins by saying so'),
    }),
    event('steer.sending', 'Live only. The steer is in a request, and can no longer change.', steer),
    event('steer.forgotten', "Live only. A persisted steer's words were erased.", steer),
    event('session.created', 'Live only. A session was made or forked.', session),
    event('session.updated', "Live only. A session's status or settings changed.", session),
    event('session.deleted', "Live only. The session's streams end after this.", session),
  ])
  .meta({ id: 'Event' });
export type Event = z.infer<typeof Event>;
export type EventOf<Type extends Event['type']> = Extract<Event, { type: Type }>;

/** An event before the log has added its session, turn, owner and time. */
export type EventData<Whole = Event> = Whole extends Event
  ? Omit<Whole, 'session_id' | 'turn_id' | 'owner' | 'created_at'>
  : never;
