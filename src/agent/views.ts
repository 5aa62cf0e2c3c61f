import type * as z from 'zod';
import type { CallRow, MessageRow, SessionRows, SettingsRow, SteerRow, TurnRow } from '../db/schema.ts';
import { type InputBlock, Message } from '../protocol/content.ts';
import type { SteerDefaults } from '../protocol/intents.ts';
import { Job } from '../protocol/jobs.ts';
import { Session } from '../protocol/sessions.ts';
import { Steer } from '../protocol/steers.ts';
import { textOf } from '../protocol/text.ts';
import { ToolCall } from '../protocol/tools.ts';
import { Turn } from '../protocol/turns.ts';
import type { Runtime } from '../sessions/runtime.ts';
import { workdirOf } from '../workspace/workspace.ts';
import { inputIn, withReruns } from './stored-calls.ts';
import { promptIsUnchecked } from './turn/state.ts';

/**
 * Rows as clients see them: only the fields of the wire type, so that nothing private, such as the marker key, slips
 * out. A field of `second` wins. The two are not spread into one, which would cost more than all the rest.
 */
function view<Wire extends object, First extends object, Second extends object>(
  { shape }: z.ZodType<Wire> & z.ZodObject,
  first: First,
  second: Second & NoInfer<Omit<Wire, keyof First>>,
): Wire {
  const fields: Record<string, unknown> = {};
  for (const name in shape) fields[name] = Reflect.get(name in second ? second : first, name);
  return fields as Wire;
}

export function steerDefaultsOf(session: SettingsRow, server: Pick<Runtime, 'settings'>): SteerDefaults {
  const { steer_intent, persist_steers, steer_max_wait_ms } = session;
  return { steer_intent: steer_intent ?? server.settings.steerIntent, persist_steers, steer_max_wait_ms };
}

export function sessionView({ settings, counters }: SessionRows, server: Runtime): Session {
  const { status, active_turn_id, usage, updated_at, last_event, node } = counters;
  const [workdir, { sandboxed }] = [workdirOf(settings, server.settings), server.toolbox];
  const last_event_id = String(last_event);
  return view(Session, settings, {
    status,
    active_turn_id,
    usage,
    updated_at,
    workdir,
    sandboxed,
    last_event_id,
    node,
    ...steerDefaultsOf(settings, server),
  });
}

export const wordsView = (content: InputBlock[] | null | undefined): Pick<Steer, 'text' | 'content'> =>
  content ? { text: textOf(content, '\n'), content } : { text: null, content: null };

export const steerView = (row: SteerRow, words: InputBlock[] | undefined): Steer =>
  view(Steer, row, wordsView(row.content ?? words));

export const turnView = (row: TurnRow): Turn =>
  view(Turn, row, { input: promptIsUnchecked({ row }) ? (row.input?.content ?? null) : null });

/** An active turn's prompt comes in an event of its own, if the plugins let it through. */
export const turnInEvent = (row: TurnRow): Turn => (row.started_at ? view(Turn, row, { input: null }) : turnView(row));

export const callView = (row: CallRow, reply: MessageRow | undefined): ToolCall =>
  view(ToolCall, row, { input: inputIn(reply, row.call_id) });

export const messageView = (row: MessageRow): Message => view(Message, row, { content: withReruns(row) });
export const jobView = (row: Job): Job => view(Job, row, {});
