import type * as z from 'zod';
import type { CallRow, MessageRow, SessionRows, SteerRow, TurnRow } from '../db/schema.ts';
import { type InputBlock, Message } from '../protocol/content.ts';
import { Session } from '../protocol/sessions.ts';
import { Steer } from '../protocol/steers.ts';
import { textOf } from '../protocol/text.ts';
import { ToolCall } from '../protocol/tools.ts';
import { Turn } from '../protocol/turns.ts';
import { workdirOf } from '../tools/workspace.ts';
import type { Runtime } from './runtime.ts';

/** A row as clients see it: only the fields of its wire type, so that nothing private, such as the marker key, slips out. */
function view<Wire>({ shape }: z.ZodType<Wire> & z.ZodObject, row: NoInfer<Wire>): Wire {
  const fields: Partial<Wire> = {};
  for (const name in shape) fields[name as keyof Wire] = row[name as keyof Wire];
  return fields as Wire;
}

export function sessionView({ settings, counters }: SessionRows, server: Runtime): Session {
  const [workdir, { sandboxed }] = [workdirOf(settings, server.settings.dataDir), server.toolbox];
  return view(Session, { ...settings, ...counters, workdir, sandboxed, last_event_id: String(counters.last_event) });
}

export const wordsView = (content: InputBlock[] | null | undefined): Pick<Steer, 'text' | 'content'> =>
  content ? { text: textOf(content, '\n'), content } : { text: null, content: null };

export const steerView = (row: SteerRow, words: InputBlock[] | undefined): Steer =>
  view(Steer, { ...row, ...wordsView(row.content ?? words) });

export const turnView = (row: TurnRow): Turn => view(Turn, row);
export const messageView = (row: MessageRow): Message => view(Message, row);
export const callView = (row: CallRow): ToolCall => view(ToolCall, row);
