// Rows as clients see them.

import type * as z from 'zod';
import type { Settings } from '../config.ts';
import type { NetworkSettings } from '../exec/network/policy.ts';
import { isChildId, rootIdOf } from '../ids.ts';
import { type Block, type InputBlock, Message, type ToolUseBlock } from '../protocol/content.ts';
import type { SteerDefaults } from '../protocol/intents.ts';
import { Job } from '../protocol/jobs.ts';
import { outputJsonOf } from '../protocol/output.ts';
import { type Relay, Steer } from '../protocol/steers.ts';
import { textOf } from '../protocol/text.ts';
import { ToolCall } from '../protocol/tools.ts';
import { Turn } from '../protocol/turns.ts';
import type { Reads } from './reads.ts';
import type { CallRow, MessageRow, SettingsRow, SteerRow, TurnRow } from './schema.ts';

/**
 * Copies only the fields of the wire type, so that nothing private, such as the marker key, slips
 * out. A field of `second` wins. The two are not spread into one, which would cost more than all the rest.
 */
export function view<Wire extends object, First extends object, Second extends object>(
  { shape }: z.ZodType<Wire> & z.ZodObject,
  first: First,
  second: Second & NoInfer<Omit<Wire, keyof First>>,
): Wire {
  const fields: Record<string, unknown> = {};
  for (const name in shape) fields[name] = Reflect.get(name in second ? second : first, name);
  return fields as Wire;
}

export function steerDefaultsOf(session: SettingsRow, { steerIntent }: Settings): SteerDefaults {
  const { steer_intent, persist_steers, steer_max_wait_ms } = session;
  return { steer_intent: steer_intent ?? steerIntent, persist_steers, steer_max_wait_ms };
}

export function networkSettingsOf(session: SettingsRow, server: Settings): NetworkSettings {
  return {
    network: session.network && (session.host_network || server.network === 'host' ? 'host' : true),
    allowed_hosts: session.allowed_hosts ?? server.allowedHosts,
    ask_for_hosts: session.ask_for_hosts ?? session.owner === null,
  };
}

/** The key of the network in which a session's commands run, which is its root's, or null if that is the machine's. */
export const networkKeyOf = (session: SettingsRow, server: Settings): string | null =>
  networkSettingsOf(session, server).network === 'host' ? null : rootIdOf(session.id);

export const wordsView = (content: InputBlock[] | null | undefined): Pick<Steer, 'text' | 'content'> =>
  content ? { text: textOf(content, '\n'), content } : { text: null, content: null };

export const steerView = (row: SteerRow, words: InputBlock[] | undefined, relays: Relay[] = []): Steer =>
  view(Steer, row, { relays, ...wordsView(row.content ?? words) });

/** Whether a turn's prompt has yet to enter the history. A compaction has none. */
export const promptIsUnchecked = ({ kind, prompt }: TurnRow): boolean => kind === 'regular' && prompt === null;

export const turnView = (row: TurnRow, hasInput = promptIsUnchecked(row)): Turn =>
  view(Turn, row, {
    input: hasInput ? (row.input?.content ?? null) : null,
    output_json: outputJsonOf(row),
    paused_by_restart: row.recovery?.awaits_resume || undefined,
  });

/** An active turn's prompt comes in an event of its own, if the plugins let it through. Until then its schema may be on the disk alone. */
export const turnInEvent = (row: TurnRow): Turn =>
  promptIsUnchecked(row) ? turnView({ ...row, output_schema: null }, !row.started_at) : turnView(row);

export const callView = (row: CallRow, reply: MessageRow | undefined): ToolCall =>
  view(ToolCall, row, {
    input: inputIn(reply, row.call_id),
    child_id: isChildId(row.session_id) ? row.session_id : undefined,
  });

export const messageView = (row: MessageRow): Message => view(Message, row, { content: withReruns(row) });
export const jobView = (row: Job): Job => view(Job, row, {});

// A call's input is stored in its reply. Its result is in its own row, and then in the message after the reply.

/** A message's content, with each call of `run_skipped` as the call that it runs. */
function withReruns({ content, reruns }: MessageRow): Block[] {
  if (!reruns) return content;
  const byId = new Map(reruns.map((rerun) => [rerun.id, rerun]));
  return content.map((block) => (block.type === 'tool_use' ? { ...block, ...byId.get(block.id) } : block));
}

export const callsIn = (reply: MessageRow): ToolUseBlock[] =>
  withReruns(reply).filter((block) => block.type === 'tool_use');

export const inputIn = (reply: MessageRow | undefined, callId: string): ToolUseBlock['input'] =>
  (reply && callsIn(reply).find(({ id }) => id === callId)?.input) ?? {};

export const resultIn = (message: MessageRow | undefined, callId: string): InputBlock[] | undefined =>
  message?.content.filter((block) => block.type === 'tool_result').find((block) => block.tool_use_id === callId)
    ?.content;

export async function readResult(read: Reads, row: CallRow | undefined): Promise<InputBlock[]> {
  if (!row?.outcome) return [];
  return row.result?.content ?? resultIn(await read.message(row.session_id, row.reply + 1), row.call_id) ?? [];
}
