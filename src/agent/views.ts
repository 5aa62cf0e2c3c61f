import type { CallRow, MessageRow, SessionRows, SteerRow, TurnRow } from '../db/schema.ts';
import type { InputBlock, Message } from '../protocol/content.ts';
import type { Session } from '../protocol/sessions.ts';
import type { Steer } from '../protocol/steers.ts';
import { textOf } from '../protocol/text.ts';
import type { ToolCall } from '../protocol/tools.ts';
import type { Turn } from '../protocol/turns.ts';
import { workdirOf } from '../tools/workspace.ts';
import type { Runtime } from './runtime.ts';

// Rows as clients see them. Each field is named, so that nothing private, such as the marker key, can slip out.

export const sessionView = ({ settings: row, counters }: SessionRows, { settings, toolbox }: Runtime): Session => ({
  id: row.id,
  status: counters.status,
  active_turn_id: counters.active_turn_id,
  title: row.title,
  metadata: row.metadata,
  model: row.model,
  effort: row.effort,
  instructions: row.instructions,
  workdir: workdirOf(row, settings.dataDir),
  tools: row.tools,
  client_tools: row.client_tools,
  approval: row.approval,
  wait_timeout_seconds: row.wait_timeout_seconds,
  max_steps: row.max_steps,
  steer_placement: row.steer_placement,
  persist_steers: row.persist_steers,
  network: row.network,
  sandboxed: toolbox.sandboxed,
  usage: counters.usage,
  last_event_id: String(counters.last_event),
  created_at: row.created_at,
  updated_at: counters.updated_at,
});

export const turnView = (row: TurnRow): Turn => ({
  id: row.id,
  session_id: row.session_id,
  client_id: row.client_id,
  kind: row.kind,
  status: row.status,
  reason: row.reason,
  stop_reason: row.stop_reason,
  output: row.output,
  error: row.error,
  waiting_for: row.waiting_for,
  steps: row.steps,
  usage: row.usage,
  created_at: row.created_at,
  started_at: row.started_at,
  ended_at: row.ended_at,
});

export const wordsView = (content: InputBlock[] | null | undefined): Pick<Steer, 'text' | 'content'> =>
  content ? { text: textOf(content, '\n'), content } : { text: null, content: null };

export const steerView = (row: SteerRow, unstoredWords: InputBlock[] | undefined): Steer => ({
  id: row.id,
  session_id: row.session_id,
  turn_id: row.turn_id,
  client_id: row.client_id,
  intent: row.intent,
  persist: row.persist,
  status: row.status,
  ...wordsView(row.content ?? unstoredWords),
  via: row.via,
  step: row.step,
  after_message_id: row.after_message_id,
  message_id: row.message_id,
  reason: row.reason,
  promoted_turn_id: row.promoted_turn_id,
  created_at: row.created_at,
  settled_at: row.settled_at,
});

export const messageView = ({ id, turn_id, role, content, created_at }: MessageRow): Message => ({
  id,
  turn_id,
  role,
  content,
  created_at,
});

export const callView = ({ call_id, turn_id, name, outcome }: CallRow): ToolCall => ({
  call_id,
  turn_id,
  name,
  outcome,
});
